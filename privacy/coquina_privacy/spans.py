"""Stretches of text that hold personal data, their kinds, and how they combine."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# Values of these kinds have no harmless parts, so a kept word inside one stays hidden.
INDIVISIBLE_KINDS = frozenset(
    {"EMAIL", "PHONE", "CARD", "IBAN", "IP", "NATIONAL_ID", "BIRTH_DATE", "SECRET"}
)
BUILT_IN_KINDS = INDIVISIBLE_KINDS | {"PERSON", "ADDRESS", "ACCOUNT"}

# Stands among a masker's kinds when a user's detector may give kinds that nobody declared.
ANY_KIND = "*"

# The kind given to input that spells a placeholder already in use.
LITERAL = "LITERAL"
PREFIXES = ("EXAMPLE", "VAR")


class Span(NamedTuple):
    """`text[start:end]` is personal data of this kind. It holds offsets, and not the value."""

    start: int
    end: int
    kind: str


def kind_name(kind: str) -> str:
    """The kind as placeholders spell it: "order id" gives ORDER_ID."""
    if not isinstance(kind, str):
        raise TypeError(f'A kind is a string such as "PERSON", not {type(kind).__name__}.')
    name = re.sub(r"[ _-]+", "_", kind.strip().upper())
    if not re.fullmatch(r"[A-Z](?:[A-Z0-9_]{0,30}[A-Z0-9])?", name):
        # Not quoted: a mapping written the wrong way round has a real value here.
        raise ValueError(
            "A kind has at most 32 ASCII letters, digits and underscores, and starts with a "
            'letter, for example "ACCOUNT".'
        )
    if name == LITERAL or name.partition("_")[0] in PREFIXES:
        raise ValueError(
            f"The kind {name} is reserved, as are LITERAL and all that start with VAR_ or "
            "EXAMPLE_. Choose another name."
        )
    return name


def unite(spans: list[Span]) -> list[Span]:
    """Sort spans and join those that overlap; those that only touch stay distinct.

    A union takes the kind of its longest part, and of the one listed first in a tie.
    """
    if len(spans) < 2:
        return spans
    united: list[Span] = []
    longest = 0
    for span in _in_order(spans):
        length = span.end - span.start
        if united and span.start < united[-1].end:
            last = united[-1]
            kind = span.kind if length > longest else last.kind
            united[-1] = Span(last.start, max(last.end, span.end), kind)
            longest = max(longest, length)
        else:
            united.append(span)
            longest = length
    return united


def outermost(spans: Iterable[Span]) -> Iterator[Span]:
    """The spans that lie within no other."""
    reach = 0
    for span in _in_order(spans):
        if span.end > reach:
            reach = span.end
            yield span


def outside(span: Span, holes: list[Span], text: str) -> list[Span]:
    """The parts of a span that lie outside sorted, disjoint holes, and hold a letter or digit."""
    start, end, kind = span
    parts, index = [], bisect_right(holes, start, key=lambda hole: hole.end)
    while index < len(holes) and holes[index].start < end:
        parts.append(Span(start, holes[index].start, kind))
        start, index = holes[index].end, index + 1
    parts.append(Span(start, end, kind))
    return [part for part in parts if any(map(str.isalnum, text[part.start : part.end]))]


def gaps(text: str, spans: Iterable[Span]) -> list[str]:
    """The text before, between and after sorted, disjoint spans."""
    pieces = []
    position = 0
    for start, end, _ in spans:
        pieces.append(text[position:start])
        position = end
    pieces.append(text[position:])
    return pieces


def _in_order(spans: Iterable[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: (span.start, -span.end))
