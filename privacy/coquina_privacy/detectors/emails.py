"""Email addresses."""

import re
from collections.abc import Iterator

from coquina_privacy.patterns import LETTER, UNSPACED, LazyPattern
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
