"""Email addresses, as usually written or spelled out."""

import re
from collections.abc import Iterator

from coquina_privacy.detectors.cues import Reading
from coquina_privacy.everyday import EVERYDAY_WORDS
from coquina_privacy.patterns import LETTER, UNSPACED, LazyPattern, any_of, word_set
from coquina_privacy.spans import Span

_DOT = r"(?:\.|\ ?[\[(]dot[\])]\ ?)"
_BACKWARD_DOT = r" ?[\])]tod[\[(] ?"
_PROVIDER = r"(?:gmail|hotmail|yahoo|outlook|icloud)"
_URL_USER = LazyPattern(r"://[^\s:/]{0,128}:(?!\d{1,5}[/?#])[^\s\"]*\Z")


class _Address:
    """The patterns for the two halves, given what counts as a letter."""

    def __init__(self, letter: str, unspaced: str) -> None:
        self.domain = LazyPattern(
            rf"""(?:@|\[at\]\ ?|\(at\)\ ?)
            (?!\dx\.(?:png|jpe?g|webp|gif|svg)\b)
            (?: (?:(?:{letter}|[\d_-])++{_DOT})+
                (?:xn--[a-z0-9-]++|{letter}{{2,}}+)
              | (?:(?:{unspaced}|[a-z0-9-])++\.)+(?:[a-z]{{2,}}+|{unspaced}{{2}})
              | \ {_PROVIDER}\.[a-z.]*[a-z] | {_PROVIDER}\b )""",
            re.VERBOSE | re.IGNORECASE,
        )
        # Read backwards from the @, so that text without one is never scanned.
        self.backward_mailbox = LazyPattern(
            rf' ?(?:"[^"\n]{{1,64}}"'
            rf"|(?:{_BACKWARD_DOT}|{letter}|[\d._%+'*#$&~-])++|{unspaced}{{1,16}})",
            re.IGNORECASE,
        )


# The wide character classes are slow to compile, and most text does not need them.
_ASCII = _Address("[a-z]", "[a-z]")
_ANY_SCRIPT = _Address(f"(?-i:{LETTER})", f"(?-i:[{UNSPACED}])")


def find_emails(text: str) -> Iterator[Span]:
    if "@" not in text and "at]" not in text and "at)" not in text:
        return
    address = _ASCII if text.isascii() else _ANY_SCRIPT
    previous = 0
    for domain in address.domain.regex.finditer(text):
        at = domain.start()
        mailbox = address.backward_mailbox.regex.match(text[previous:at][::-1])
        previous = at
        if mailbox is None:
            continue
        if mailbox[0][0] == " " and text[at] == "@" and text[at + 1] != " ":
            continue  # "ask @team.lead" is a mention.
        if _URL_USER.precedes(text, at - len(mailbox[0]), within=140):
            continue  # A password and a host.
        if length := len(mailbox[0].rstrip(".'*#$&~-")):
            yield Span(at - length, domain.end(), "EMAIL")


_DOTS = word_set("dot punkt punto punt prik ponto")
_PROVIDERS = word_set("gmail hotmail yahoo outlook icloud protonmail gmx aol")
_CUE_WORDS = _DOTS | _PROVIDERS | {"arroba", "arobase", "chiocciola"}
_SPELLED_DOT = (
    rf"(?:\.|[ _-]{any_of(_DOTS | {'point'})}[ _-]|\ ?[\[({{<]{any_of(_DOTS)}[\])}}>]\ ?)"
)
_AT = any_of("at ät arroba arobase chiocciola apenstaartje snabel-a")
_PART = r"[^\W_][\w+-]{0,39}"
_DOMAIN = LazyPattern(
    rf"""(?P<at>[ _-]{_AT}[ _-]|\ ?@\ ?|\ ?[\[({{<]\ ?(?:{_AT}|@)\ ?[\])}}>]\ ?)
    (?P<host>(?:{_PART}?{_SPELLED_DOT}){{1,4}})
    (?:com|org|net|edu|gov|info|biz|example|(?!(?:to|is|in|on|of|so|my|or|an|as|we|if))[a-z]{{2}})
    (?![\w/])""",
    re.VERBOSE,
)
_MAILBOX = LazyPattern(
    rf"(?<!\w){_PART}(?:(?:{_SPELLED_DOT}|\ (?:underscore|dash)\ ){_PART}){{0,3}}\Z"
)
_MAIL_TALK = LazyPattern(r"mail|contact|reach|write|address")


def find_spelled_emails(reading: Reading) -> Iterator[Span]:
    lower = reading.lower
    if _CUE_WORDS.isdisjoint(reading.words) and not (
        ("@" in lower and " @ " in lower) or "email" in reading.words or "{at}" in lower
    ):
        return
    if "at" not in reading.words and "@" not in lower and _CUE_WORDS.isdisjoint(reading.words):
        return
    for domain in _DOMAIN.regex.finditer(lower):
        at = domain.start()
        mailbox = _MAILBOX.regex.search(lower, max(0, at - 64), at)
        if mailbox and _is_address(lower, mailbox, domain):
            yield Span(mailbox.start(), domain.end(), "EMAIL")


def _is_address(lower: str, mailbox: re.Match[str], domain: re.Match[str]) -> bool:
    sign, host = domain["at"], domain["host"]
    is_spelled = not host.endswith(".") or " " in host
    if sign.strip() == "@":
        return is_spelled or sign == " @ "
    if not sign.strip().isalpha():
        return True
    # "I shop at example.com" names a site.
    is_word = mailbox[0] in EVERYDAY_WORDS
    is_announced = _MAIL_TALK.precedes(lower, mailbox.start(), within=24)
    if is_spelled:
        return not is_word or (is_announced and len(mailbox[0]) > 2)
    is_verb = mailbox[0].endswith(("ed", "ing"))
    return not (is_word or is_verb) and (is_announced or host[:-1] in _PROVIDERS)
