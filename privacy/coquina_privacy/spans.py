"""Stretches of text that hold personal data, and how they combine."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Span(NamedTuple):
    """`text[start:end]` is personal data of this kind."""

    start: int
    end: int
    kind: str


def _in_order(spans: Iterable[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: (span.start, -span.end))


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


def gaps(text: str, spans: Iterable[Span]) -> list[str]:
    """The text before, between and after sorted, disjoint spans."""
    pieces = []
    position = 0
    for start, end, _ in spans:
        pieces.append(text[position:start])
        position = end
    pieces.append(text[position:])
    return pieces
