"""Reading delimited text: which separator it has, and where its table starts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

from coquina.tables.errors import TableError
from coquina.tables.header import SAMPLE_ROWS, Header, find_header, is_blank, no_header
from coquina.tables.records import ONE_COLUMN, Dialect, read_lines, read_records
from coquina.tables.source import Source, Text
from coquina.tables.table import Contents

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}
_SEPARATOR_NAMES = {**_SEPARATORS, "\\t": "\t", "none": ONE_COLUMN}
_SEPARATOR_LINE = re.compile(r'\ufeff?"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', re.IGNORECASE)
_SAMPLE_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class _Reading:
    """The first rows of a file as one dialect splits them."""

    dialect: Dialect
    rows: list[list[str]]
    header: Header | None

    @property
    def names(self) -> list[str]:
        """The header, or else the first row with anything in it."""
        if self.header:
            return self.rows[self.header.index]
        return next((row for row in self.rows if not is_blank(row)), [])

    @property
    def recognised(self) -> bool:
        return self.header is not None and self.header.recognised

    @property
    def fit(self) -> float:
        """The share of rows that are as wide as the header."""
        below = self.rows[self.header.index + 1 :] if self.header else self.rows
        fits = [len(row) == len(self.names) for row in below if not is_blank(row)]
        return sum(fits) / len(fits) if fits else 0

    @property
    def rank(self) -> tuple[float, int]:
        return self.fit + self.recognised, len(self.names)


def read_delimited(
    source: Source, text: Text, expected: Sequence[str], separator: str | None
) -> Contents:
    declared = _SEPARATOR_LINE.fullmatch(text.stream.readline(100))
    if separator is not None:
        separator = _parse_separator(separator, source.name)
    elif declared:
        separator = declared[1]
    skipped = 1 if declared else 0

    def sample(separator: str) -> _Reading:
        return _sample(text.stream, Dialect(separator), skipped, expected)

    may_be_lines = source.suffix not in (".csv", ".tsv") and separator in (None, ONE_COLUMN)
    if separator:
        reading = sample(separator)
    else:
        tables = [sample(separator) for separator in _SEPARATORS.values()]
        if may_be_lines:
            tables = [table for table in tables if _is_plainly_a_table(table)]
        reading = _choose(sample(ONE_COLUMN), tables, source)
    one_column = reading.dialect.separator == ONE_COLUMN
    if may_be_lines and one_column and not reading.recognised:
        return Contents(["text"], read_lines(text.stream, source.name), text.encoding)

    width = 0 if one_column else len(reading.names)
    rows = islice(read_records(text.stream, reading.dialect, source.name, width), skipped, None)
    if reading.header is None:
        if all(map(is_blank, rows)):
            raise TableError(f"{source.name} is empty. It needs a header row and data rows.")
        raise no_header(source.name)
    return Contents(
        header=next(islice(rows, reading.header.index, None)),
        rows=rows,
        encoding=text.encoding,
        separator=None if one_column else reading.dialect.separator,
        keeps_empty_cell=one_column,
        is_delimited=True,
        has_title=not all(map(is_blank, reading.rows[: reading.header.index])),
    )


def read_grid(text: Text, name: str) -> list[list[str]]:
    """All rows of a small file that may have no header, split by the separator that fits best."""
    skipped = 1 if _SEPARATOR_LINE.fullmatch(text.stream.readline(100)) else 0
    readings = [_sample(text.stream, Dialect(mark), skipped, ()) for mark in _SEPARATORS.values()]
    best = max(readings, key=lambda one: (one.recognised, sum(len(row) > 1 for row in one.rows)))
    return list(
        islice(read_records(text.stream, best.dialect, name, len(best.names)), skipped, None)
    )


def _is_plainly_a_table(reading: _Reading) -> bool:
    """Where a file may be one item a line, commas in its sentences must not make it a table."""
    if reading.header is None or reading.recognised:
        return reading.recognised
    spaced = reading.dialect.spaced or any(name.startswith(" ") for name in reading.names)
    return not spaced and reading.fit > 0.5 and not _may_be_one_column(reading)


def _parse_separator(value: str, name: str) -> str:
    separator = _SEPARATOR_NAMES.get(value.lower(), value)
    if len(separator) != 1 or separator in '"\r\n':
        raise TableError(
            f"Cannot read {name}: --separator takes one character, or one of "
            f"{', '.join(_SEPARATORS)} and none."
        )
    return separator


def _sample(stream: TextIO, dialect: Dialect, skipped: int, expected: Sequence[str]) -> _Reading:
    rows: list[list[str]] = []
    size = 0
    # A wrong separator can trip over quotes. The full pass reports faults under the right one.
    with suppress(TableError):
        for row in islice(read_records(stream, dialect, ""), skipped, SAMPLE_ROWS):
            rows.append(row)
            size += len(row) + sum(map(len, row))
            if size > _SAMPLE_CHARACTERS:
                break
    reading = _Reading(dialect, rows, find_header(rows, expected))
    later_names = [name for name in reading.names[1:] if name]
    if later_names and all(name.startswith(" ") for name in later_names) and not dialect.spaced:
        return _sample(stream, Dialect(dialect.separator, spaced=True), skipped, expected)
    return reading


def _choose(lines: _Reading, readings: list[_Reading], source: Source) -> _Reading:
    tables = [reading for reading in readings if _is_table(reading, lines)]
    if not tables:
        return lines
    top_rank = max(table.rank for table in tables)
    best = {table.dialect.separator: table for table in tables if table.rank == top_rank}
    if source.suffix == ".tsv" and "\t" in best:
        return best["\t"]
    if len(best) > 1:
        choices = " and by ".join(name for name, mark in _SEPARATORS.items() if mark in best)
        raise TableError(
            f"{source.name} splits equally well by {choices}. Choose one with --separator."
        )
    (table,) = best.values()
    if _may_be_one_column(table):
        raise TableError(
            f"{source.name} is either two columns under a title, or one column of texts. "
            "Name the separator with --separator, or pass --separator none."
        )
    return table


def _may_be_one_column(table: _Reading) -> bool:
    """Whether the "title" may be the header of texts that each happen to hold one separator."""
    return (
        table.header == Header(index=1, recognised=False)
        and len(table.rows[0]) == 1
        and not is_blank(table.rows[0])
        and len(table.names) == 2
    )


def _is_table(reading: _Reading, lines: _Reading) -> bool:
    """Tell a table, perhaps under a title, from one column of texts that contain the separator."""
    if len(reading.names) < 2:
        return False
    if reading.header is None:
        return lines.header is None or (reading.fit > 0.8 and not lines.recognised)
    if all(map(is_blank, reading.rows[: reading.header.index])):
        return reading.recognised or not lines.recognised
    if lines.recognised or reading.dialect.spaced:
        return reading.recognised and reading.fit > 0.5
    return reading.recognised or reading.fit > 0.8
