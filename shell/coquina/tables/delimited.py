"""CSV and TSV, read and written."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, TextIO

from coquina.tables.cells import MAX_ROW_CHARACTERS
from coquina.tables.columns import SAMPLE_ROWS, Header, find_header, is_blank, no_header
from coquina.tables.errors import TableError, printable
from coquina.tables.escapes import escaped_rows, is_escaped
from coquina.tables.margins import Margins
from coquina.tables.source import ReadOptions, Source
from coquina.tables.table import Contents, Table
from coquina.tables.target import STANDARD_OUTPUT, Sink

# Decoded text never holds a lone surrogate, so this "separator" keeps each line whole.
_ONE_COLUMN = "\udfff"

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}
_SEPARATOR_NAMES = {**_SEPARATORS, "\\t": "\t", "none": _ONE_COLUMN}
_SEPARATOR_LINE = re.compile(r'\ufeff?"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', re.IGNORECASE)
_SAMPLE_CHARACTERS = 1_000_000

# A plain negative number is no formula, and is a common label.
_FORMULA_START = re.compile(r"(?!-\d+(?:\.\d+)?\Z)(?:[\t\r\n]|[\s\x00]*[-=+@－＝＋＠])")
# Narrower, since it alters the user's own cells: "+44 20 7946" and "- a point" can do nothing.
_ACTIVE_FORMULA = re.compile(r"[\s\x00]*+(?:[=＝]|[-+@－＋＠].*?(?:[A-Za-z]\s*+\(|\|))", re.DOTALL)


@dataclass(frozen=True)
class _Dialect:
    """`spaced` says that a space follows each separator and is no part of the cell."""

    separator: str
    spaced: bool = False


@dataclass(frozen=True)
class _Reading:
    """The first rows of a file as one dialect splits them."""

    dialect: _Dialect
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


def read(source: Source, options: ReadOptions) -> Contents:
    separator = options.separator
    declared = _SEPARATOR_LINE.fullmatch(source.text.readline(100))
    if separator is not None:
        separator = _parse_separator(separator, source.name)
    elif declared:
        separator = declared[1]
    skipped = 1 if declared else 0

    def sample(separator: str) -> _Reading:
        return _sample(source.text, _Dialect(separator), skipped, options.columns)

    may_be_lines = source.suffix not in (".csv", ".tsv", ".xls") and separator in (
        None,
        _ONE_COLUMN,
    )
    if separator:
        reading = sample(separator)
    else:
        tables = [sample(separator) for separator in _SEPARATORS.values()]
        if may_be_lines:
            tables = [table for table in tables if _is_plainly_a_table(table)]
        reading = _choose(sample(_ONE_COLUMN), tables, source)
    one_column = reading.dialect.separator == _ONE_COLUMN
    if may_be_lines and one_column and not reading.recognised:
        return Contents(["text"], _one_item_a_line(source))

    width = 0 if one_column else len(reading.names)
    rows = islice(_split_rows(source.text, reading.dialect, source.name, width), skipped, None)
    if is_escaped(source, mark := reading.dialect.separator, len(reading.names)):
        top = list(islice(escaped_rows(source, mark), skipped, SAMPLE_ROWS))
        reading = _Reading(reading.dialect, top, find_header(top, options.columns))
        rows = islice(escaped_rows(source, mark), skipped, None)
    if reading.header is None:
        if all(map(is_blank, rows)):
            raise TableError(f"{source.name} is empty. It needs a header row and data rows.")
        raise no_header(source.name)
    header, margins = next(islice(rows, reading.header.index, None)), Margins()
    return Contents(
        header=header,
        rows=rows if one_column else margins.take_from(header, rows, options.columns),
        margins=margins,
        separator=None if one_column else reading.dialect.separator,
        keeps_empty_cell=one_column,
        is_delimited=True,
        has_title=not all(map(is_blank, reading.rows[: reading.header.index])),
    )


def read_grid(text: TextIO, name: str) -> list[list[str]]:
    """All rows of a small file that may have no header, split by the separator that fits best."""
    skipped = 1 if _SEPARATOR_LINE.fullmatch(text.readline(100)) else 0
    readings = [_sample(text, _Dialect(mark), skipped, ()) for mark in _SEPARATORS.values()]
    best = max(readings, key=lambda one: (one.recognised, sum(len(row) > 1 for row in one.rows)))
    return list(islice(_split_rows(text, best.dialect, name, len(best.names)), skipped, None))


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
            f"Cannot read {name}: `separator` takes one character, or one of "
            f"{', '.join(_SEPARATORS)} and none."
        )
    return separator


def _sample(stream: TextIO, dialect: _Dialect, skipped: int, expected: Sequence[str]) -> _Reading:
    rows: list[list[str]] = []
    size = 0
    # A wrong separator can trip over quotes. The full pass reports faults under the right one.
    with suppress(TableError):
        for row in islice(_split_rows(stream, dialect, ""), skipped, SAMPLE_ROWS):
            rows.append(row)
            size += len(row) + sum(map(len, row))
            if size > _SAMPLE_CHARACTERS:
                break
    reading = _Reading(dialect, rows, find_header(rows, expected))
    later_names = [name for name in reading.names[1:] if name]
    if later_names and all(name.startswith(" ") for name in later_names) and not dialect.spaced:
        return _sample(stream, _Dialect(dialect.separator, spaced=True), skipped, expected)
    return reading


def _choose(lines: _Reading, readings: list[_Reading], source: Source) -> _Reading:
    tables = [reading for reading in readings if _is_table(reading, lines)]
    if not tables:
        return lines
    top_rank = max(table.rank for table in tables)
    best = {table.dialect.separator: table for table in tables if table.rank == top_rank}
    if source.suffix in (".tsv", ".xls") and "\t" in best:
        return best["\t"]
    if len(best) > 1:
        choices = " and by ".join(name for name, mark in _SEPARATORS.items() if mark in best)
        raise TableError(
            f"{source.name} splits equally well by {choices}. Choose one with `separator`."
        )
    (table,) = best.values()
    if _may_be_one_column(table):
        raise TableError(
            f"{source.name} is either two columns under a title, or one column of texts. "
            'Name the separator with `separator`, or pass `separator="none"`.'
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


def _split_rows(
    stream: TextIO, dialect: _Dialect, name: str, width: int = 0
) -> Iterator[list[str]]:
    """Every row from the start of `stream`, blank ones too.

    Given the table's `width`, it ends in an error if stray quotes seem to have joined rows.
    """
    # The limit is shared by the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    row_lines: list[str] = []
    first_line = 1
    # A program that quotes cells leaves no stray quotes, so a sign of one ends the suspicion.
    may_be_unquoted, joined_at = width > 1, 0

    def lines() -> Iterator[str]:
        size = 0
        for line in iter(partial(stream.readline, MAX_ROW_CHARACTERS + 1), ""):
            size = size + len(line) if row_lines else len(line)
            if size > MAX_ROW_CHARACTERS:
                raise TableError(
                    f"{name}, line {first_line}: the row is over the limit of "
                    f"{MAX_ROW_CHARACTERS:,} characters. Shorten it, or close its open quote."
                )
            if first_line == 1:
                line = line.lstrip("\ufeff")
            row_lines.append(line)
            yield line

    stream.seek(0)
    reader = csv.reader(
        lines(), delimiter=dialect.separator, skipinitialspace=dialect.spaced, strict=True
    )
    while True:
        try:
            row = next(reader, None)
        except csv.Error:
            row = _split_loosely_quoted("".join(row_lines).rstrip("\r\n"), dialect)
            if row is None or (len(row_lines) > 1 and _fit_tabs(row_lines, dialect, width)):
                unclosed = TableError(
                    f"{name}, line {first_line}: a quote in this row is not closed where its cell "
                    'ends, and could swallow later rows. Close it, and write "" for a quote '
                    "inside a quoted cell."
                )
                if not (may_be_unquoted and dialect.separator == "\t"):
                    raise unclosed from None
                # Many programs write tabs and quote nothing. Then each line is a whole row.
                for line in chain(row_lines.copy(), lines()):
                    row_lines.clear()
                    if not _fit_tabs([line], dialect, width):
                        raise unclosed from None
                    yield line.rstrip("\r\n").split("\t")
                break
        if row is None:
            break
        if may_be_unquoted and '"' in row_lines[0]:
            if _are_whole_rows(row_lines, row, dialect, width):
                joined_at = joined_at or first_line
            elif _needed_quotes(row_lines, row, dialect):
                may_be_unquoted = False
        first_line += len(row_lines)
        row_lines.clear()
        yield row
    if may_be_unquoted and joined_at:
        raise TableError(
            f"{name}, line {joined_at}: a quote opens a cell and takes in what look like further "
            "cells or rows, up to a later quote. If the quote belongs to the text, put a space "
            "before it. If this is one cell, save the file as .xlsx."
        )


def _fit_tabs(lines: list[str], dialect: _Dialect, width: int) -> bool:
    return dialect.separator == "\t" and all(
        line.count("\t") == width - 1 for line in lines if line.strip()
    )


def _are_whole_rows(lines: list[str], row: list[str], dialect: _Dialect, width: int) -> bool:
    """Whether a row that one pair of quotes holds together fits the table as well without them."""
    if (len(lines) == 1 and len(row) >= width) or sum(line.count('"') for line in lines) > 3:
        return False
    # In a sentence, a space follows the mark.
    in_prose = dialect.separator + " "
    has_spaces = dialect.spaced or dialect.separator == "\t"
    fits = [
        line.count(dialect.separator) - (0 if has_spaces else line.count(in_prose)) == width - 1
        for line in lines
        if line.strip()
    ]
    return fits[0] and fits[-1] and 2 * sum(fits) > len(fits)


def _needed_quotes(lines: list[str], row: list[str], dialect: _Dialect) -> bool:
    has_escape = '""' in lines[0] and any('"' in cell and cell not in lines[0] for cell in row)
    return len(lines) > 1 or has_escape or any(dialect.separator in cell for cell in row)


def _split_loosely_quoted(text: str, dialect: _Dialect) -> list[str] | None:
    """Split a row with a cell such as `"Express" was slow`, whose quotes are part of its text.

    The csv module either refuses such a row or drops the quotes. `None` if quotes do not pair up.
    """
    separator = re.escape(dialect.separator)
    plain = rf'[^"\r\n{separator}]*+'
    cell = re.compile(
        (" *+" if dialect.spaced else "")
        + rf'(?:"(?P<quoted>(?:[^"]++|"")*+)" *|(?P<bare>{plain}(?:"{plain}"{plain})*+))'
        + rf"(?P<end>{separator}|\Z)"
    )
    row: list[str] = []
    position = 0
    while match := cell.match(text, position):
        quoted = match["quoted"]
        row.append(match["bare"] if quoted is None else quoted.replace('""', '"'))
        if not match["end"]:
            return row
        position = match.end()
    return None


def _one_item_a_line(source: Source) -> Iterator[list[str]]:
    """Each line as a row of one cell. Quotes and separators mean nothing."""
    empty = True
    for _, line in source.lines():
        line = line.lstrip("\ufeff").rstrip("\r\n")
        empty = empty and not line.strip()
        yield [line]
    if empty:
        raise TableError(f"{source.name} is empty. It needs a table, or one item a line.")


def without_formulas(cells: Sequence[str]) -> list[str]:
    return ["'" + cell if _FORMULA_START.match(cell) else cell for cell in cells]


class _Utf8Stream:
    """Unlike `io.TextIOWrapper`, this never closes the stream, which may be standard output."""

    def __init__(self, stream: BinaryIO, *, bom: bool) -> None:
        self._stream = stream
        self._prefix = "\ufeff" if bom else ""

    def write(self, text: str) -> None:
        self._stream.write((self._prefix + text).encode(errors="backslashreplace"))
        self._prefix = ""


class Writer(Sink):
    has_margins = True

    def __init__(self, stream: BinaryIO, name: str, header: Sequence[str], like: Table) -> None:
        suffix = Path(name).suffix.lower()
        separator = "\t" if suffix == ".tsv" else ";" if like.separator == ";" else ","
        # Without the mark, Excel reads UTF-8 as the local code page.
        if like.is_delimited:
            bom = like.encoding not in ("utf-8", "ascii")
        else:
            bom = name != STANDARD_OUTPUT
        self._to_terminal = stream.isatty()
        # In any other format such a cell was text, and here a spreadsheet would run it.
        self._was_text = not like.is_delimited
        self._csv = csv.writer(_Utf8Stream(stream, bom=bom), delimiter=separator)
        self.write(list(header))

    def write(self, row: list[str]) -> None:
        if self._was_text:
            row = ["'" + cell if _ACTIVE_FORMULA.match(cell) else cell for cell in row]
        self._csv.writerow(map(printable, row) if self._to_terminal else row)

    def as_text(self, cells: Sequence[str]) -> Sequence[str]:
        return without_formulas(cells)
