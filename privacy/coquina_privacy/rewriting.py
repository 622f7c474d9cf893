"""A text with some stretches replaced, and the way back from its offsets to the original's."""

from bisect import bisect_right
from collections.abc import Iterable

from coquina_privacy.spans import Span

Edit = tuple[int, int, str]  # A stretch of the original, and what takes its place.


class Rewritten:
    """`text` is `original` after edits, which are given in order and do not overlap."""

    __slots__ = ("_edits", "_starts", "original", "text")

    def __init__(self, original: str, edits: Iterable[Edit]) -> None:
        self.original = original
        # For each edit: where it starts in `text`; where it ends there and lies in `original`.
        self._starts: list[int] = []
        self._edits: list[tuple[int, int, int]] = []
        pieces: list[str] = []
        position = shrunk = 0
        for start, end, replacement in edits:
            pieces += (original[position:start], replacement)
            self._starts.append(start - shrunk)
            self._edits.append((start - shrunk + len(replacement), start, end))
            shrunk += end - start - len(replacement)
            position = end
        self.text = "".join(pieces) + original[position:] if pieces else original

    def to_original(self, spans: list[Span]) -> list[Span]:
        """Move spans of `text` onto `original`, never cutting a replaced stretch in two."""
        if not self._edits:
            return spans
        return [
            Span(self._source(start)[0], self._source(end - 1)[1], kind)
            for start, end, kind in spans
        ]

    def _source(self, position: int) -> tuple[int, int]:
        index = bisect_right(self._starts, position) - 1
        if index >= 0:
            end, original_start, original_end = self._edits[index]
            if position < end:
                return original_start, original_end
            position += original_end - end
        return position, position + 1
