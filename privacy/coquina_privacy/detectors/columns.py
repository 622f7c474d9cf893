"""Tables pasted into a text, whose header says what a column holds."""

import re
from collections.abc import Iterator

from coquina_privacy.detectors.keys import Cue, cue_of
from coquina_privacy.patterns import LazyPattern
from coquina_privacy.spans import Span

_LINE = LazyPattern(r"[^\n]+")
_CELLS = {mark: LazyPattern(rf'(?<![^{mark}])( *"[^"]*"|[^{mark}]*)') for mark in "\t|;,"}
_NOT_A_HEADER = LazyPattern(r"[?!@:]|\d\d|\. ")
_LONGEST_HEADER = 1000
_MOST_WORDS_IN_A_NAME = 4


def find_in_columns(text: str) -> Iterator[Span]:
    mark = ""
    cues: list[Cue | None] = []
    for line in _LINE.regex.finditer(text):
        cells = _cells(line[0], mark) if cues else []
        if not cues or len(cells) != len(cues):
            mark, cues = _header(line[0])
            continue
        for cell, cue in zip(cells, cues, strict=True):
            if cue and (value := cell[1].strip(' "\r')) and cue[1](value):
                start = line.start() + cell.start(1) + cell[1].index(value)
                yield Span(start, start + len(value), cue[0])


def _cells(line: str, mark: str) -> list[re.Match[str]]:
    return list(_CELLS[mark].regex.finditer(line))


def _header(line: str) -> tuple[str, list[Cue | None]]:
    """Return the line's separator and each column's cue, if it names a personal column."""
    mark = next((mark for mark in _CELLS if mark in line), "")
    if not mark or len(line) > _LONGEST_HEADER or _NOT_A_HEADER.regex.search(line):
        return "", []
    names = [cell[1] for cell in _cells(line, mark)]
    is_prose = mark == "," and ", " in line
    if is_prose or any(len(name.split()) > _MOST_WORDS_IN_A_NAME for name in names):
        return "", []
    cues = [cue_of("acct" if name.strip().lower() == "account" else name) for name in names]
    return mark, cues if any(cues) else []
