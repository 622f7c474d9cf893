"""Delimited text as databases such as MySQL write it, with backslashes where CSV has quotes."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import partial

from coquina.tables.cells import MAX_ROW_CHARACTERS, NULL
from coquina.tables.errors import TableError
from coquina.tables.source import Source

_BLOCK_BYTES = 1 << 20
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "0": "\0", "b": "\b", "Z": "\x1a"}
_ESCAPE = re.compile(r"\\(\r\n|.)", re.DOTALL)
_DRIVE = re.compile(r':\\(?<=\b[A-Za-z]:\\)(?![\\"])')
# While csv splits a row, lone surrogates stand for what was escaped. Decoded text has none.
_NULL, _SEPARATOR, _FIRST_STAND_IN = "\ud900", "\ud901", 0xD800
_HIDDEN = {mark: chr(_FIRST_STAND_IN + ord(mark)) for mark in "\\\"'\n\r\t\0\b\x1a"}


def is_escaped(source: Source, separator: str, width: int) -> bool:
    """Whether every backslash is an escape, and the file shows that they are meant so.

    It does by a null, or by rows that only fit the header that way. Paths and JSON show neither.
    """
    source.stream.seek(0)
    if not any(b"\\" in block for block in iter(partial(source.stream.read, _BLOCK_BYTES), b"")):
        return False
    mark, seen = re.escape(separator), set[str]()
    null = re.compile(rf"(?<![^{mark}])\\N(?![^{mark}\r\n])")
    for _, line in source.lines():
        if "\\" in line:
            escaped = set(_ESCAPE.findall(rest := null.sub("", line)))
            if _DRIVE.search(line) or escaped - {*_LETTERS, *_HIDDEN, separator, "\r\n"}:
                return False
            seen |= escaped if rest == line else {*escaped, _NULL}
    # A spreadsheet that was saved with such a null has a byte-order mark, and a dump has none.
    has_null = _NULL in seen and source.encoding != "utf-8-sig"
    if not (has_null or seen & {'"', separator, "\n", "\r", "\r\n"}):
        return False
    lines = (line for _, line in source.lines())
    plain = _misfits(csv.reader(lines, delimiter=separator, strict=True), width)
    if not (plain or has_null):
        return False
    misfits = _misfits(escaped_rows(source, separator), width)
    return misfits < plain or (has_null and misfits == plain != float("inf"))


def _misfits(rows: Iterable[list[str]], width: int) -> float:
    try:
        return sum(len(row) not in (0, width) for row in rows)
    except (csv.Error, TableError):
        return float("inf")


def escaped_rows(source: Source, separator: str) -> Iterator[list[str]]:
    """Every row from the start, blank ones too. A null is an empty cell."""
    _, first = next(source.lines(), (0, ""))
    # With tabs, cells are seldom quoted, and a quote that starts one then belongs to its text.
    is_quoted = separator != "\t" or '"' in first
    is_quoted = is_quoted or any('\\"' in line for _, line in source.lines())
    shown = str.maketrans({new: old for old, new in _HIDDEN.items()} | {_SEPARATOR: separator})
    for row in csv.reader(
        _whole_lines(source, separator, ends_in_return=first.endswith("\r")),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        strict=True,
    ):
        yield [NULL if cell == _NULL else cell.translate(shown) for cell in row]


def _whole_lines(source: Source, separator: str, *, ends_in_return: bool) -> Iterator[str]:
    hidden = {letter: _HIDDEN[mark] for letter, mark in _LETTERS.items()} | _HIDDEN
    hidden |= {"N": _NULL, separator: _SEPARATOR, "\r\n": _HIDDEN["\r"] + _HIDDEN["\n"]}
    parts, size = list[str](), 0
    for number, line in source.lines():
        line = _ESCAPE.sub(lambda escape: hidden[escape[1]], line)
        if line.endswith("\r") and not ends_in_return:  # MySQL escapes only the LF of a CRLF.
            line = line[:-1] + _HIDDEN["\r"]
        parts.append(line.lstrip("\ufeff") if number == 1 else line)
        if (size := size + len(line)) > MAX_ROW_CHARACTERS:
            raise TableError(f"{source.name}, line {number}: the row is over the limit.")
        if line.endswith(("\n", "\r")):
            yield "".join(parts)
            parts, size = [], 0
    if parts:
        yield "".join(parts)
