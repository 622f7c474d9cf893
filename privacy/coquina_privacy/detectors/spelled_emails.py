"""Email addresses that are spelled out to get past filters: "kim at example dot com"."""

import re
from collections.abc import Iterator

from coquina_privacy.detectors.reading import Reading
from coquina_privacy.everyday import EVERYDAY_WORDS
from coquina_privacy.patterns import LazyPattern, any_of, word_set
from coquina_privacy.spans import Span

_DOTS = word_set("dot punkt punto punt prik ponto")
_PROVIDERS = word_set("gmail hotmail yahoo outlook icloud protonmail gmx aol")
_CUE_WORDS = _DOTS | _PROVIDERS | {"arroba", "arobase", "chiocciola"}
_DOT = rf"(?:\.|[ _-]{any_of(_DOTS | {'point'})}[ _-]|\ ?[\[({{<]{any_of(_DOTS)}[\])}}>]\ ?)"
_AT = any_of("at ät arroba arobase chiocciola apenstaartje snabel-a")
_PART = r"[^\W_][\w+-]{0,39}"
_DOMAIN = LazyPattern(
    rf"""(?P<at>[ _-]{_AT}[ _-]|\ ?@\ ?|\ ?[\[({{<]\ ?(?:{_AT}|@)\ ?[\])}}>]\ ?)
    (?P<host>(?:{_PART}?{_DOT}){{1,4}})
    (?:com|org|net|edu|gov|info|biz|example|(?!(?:to|is|in|on|of|so|my|or|an|as|we|if))[a-z]{{2}})
    (?![\w/])""",
    re.VERBOSE,
)
_MAILBOX = LazyPattern(rf"(?<!\w){_PART}(?:(?:{_DOT}|\ (?:underscore|dash)\ ){_PART}){{0,3}}\Z")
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
