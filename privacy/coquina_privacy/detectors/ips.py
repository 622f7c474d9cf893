"""IP addresses, versions 4 and 6."""

import re
from collections.abc import Iterator

from coquina_privacy.patterns import LazyPattern
from coquina_privacy.spans import Span

_V4_HINT = LazyPattern(r"\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]")
_V4 = LazyPattern(r"(?<![0-9])(?<![0-9]\.)[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?!\.?[0-9])")
_V6_HINT = LazyPattern(r":(?:[0-9A-Fa-f]{1,4}:){6}")
_GROUP = r"[0-9a-f]{1,4}"
_GROUPS = rf"{_GROUP}(?::{_GROUP}){{0,6}}"
_V6 = LazyPattern(
    rf"(?<![a-z0-9_])(?:{_GROUP}(?::{_GROUP}){{7}}|(?:{_GROUPS})?::(?:{_GROUPS})?)"
    r"(?:(?:\.[0-9]{1,3}){3})?(?![a-z0-9_])",
    re.IGNORECASE,
)

_VERSION_LABEL = LazyPattern(
    r"(?:\b(?:v|ver\.?|versi[oó]n[es]?|build|release|firmware|fw|rev|revision|section|clause)"
    r"""(?: is| number)?["' :=]{0,4}|==|\b(?:chrome|safari|firefox|edg|opr)/)\Z""",
    re.IGNORECASE,
)
_VERSION_TALK = LazyPattern(
    r"(?i:version|upgrad|downgrad|updat|install|driver|firmware|release|patch)"
    r"|[a-z,] [A-Z][A-Za-z]+ \Z"  # A product's name.
)
_ADDRESS_TALK = LazyPattern(
    r"\b(?:ips?|ipv4|addr|address|host|dns|gateway|ping)\b|://|@", re.IGNORECASE
)


def find_ips(text: str) -> Iterator[Span]:
    if _V4_HINT.regex.search(text):
        for match in _V4.regex.finditer(text):
            octets = [int(octet) for octet in match[0].split(".")]
            if max(octets) < 256 and not _is_version(text, match.start(), octets):
                yield Span(*match.span(), "IP")
    if "::" in text or (":" in text and _V6_HINT.regex.search(text)):
        for match in _V6.regex.finditer(text):
            # Without a digit it is more likely code, such as Face::add.
            if len(match[0]) > 2 and any(map(str.isdigit, match[0])):
                yield Span(*match.span(), "IP")


def _is_version(text: str, start: int, octets: list[int]) -> bool:
    if _VERSION_LABEL.precedes(text, start):
        return True
    return (
        octets[0] < 30
        and octets[0] != 10
        and max(octets[1:3]) < 30
        and _VERSION_TALK.precedes(text, start)
        and not _ADDRESS_TALK.precedes(text, start)
    )
