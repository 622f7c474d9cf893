"""Gathering a page's words into lines, and a line's words into phrases."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from more_itertools import split_when

from coquina.tables.documents.document import Box, Word

_PHRASE_GAP = 0.8  # line heights: wider than a space in any font
_STOP_TOLERANCE = 0.4  # line heights


class Line(NamedTuple):
    """Words at one height. Wide gaps divide them into phrases, each given as one `Word`."""

    words: Sequence[Word]
    phrases: list[Word]
    box: Box


def to_lines(words: Sequence[Word]) -> list[Line]:
    levels: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.box.middle):
        if levels and word.box.middle - levels[-1][0].box.middle < 0.45 * word.box.height:
            levels[-1].append(word)
        else:
            levels.append([word])
    return [to_line(sorted(level, key=lambda word: word.box.left)) for level in levels]


def text_of(lines: Iterable[Line]) -> str:
    return " ".join(phrase.text for line in lines for phrase in line.phrases)


def to_line(words: Sequence[Word], stops: Sequence[float] = ()) -> Line:
    """A word that starts at one of the `stops` starts a phrase, however narrow the gap."""
    height = min(word.box.height for word in words)

    def divides(left: Word, right: Word) -> bool:
        at_stop = any(abs(right.box.left - stop) < _STOP_TOLERANCE * height for stop in stops)
        return at_stop or right.box.left - left.box.right > _PHRASE_GAP * height

    phrases = [
        Word(" ".join(word.text for word in group), Box.around(word.box for word in group))
        for group in split_when(words, divides)
    ]
    return Line(words, phrases, Box.around(word.box for word in words))
