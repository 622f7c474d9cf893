"""Splitting delimited text into rows of cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TextIO

from coquina.tables.errors import TableError

MAX_ROW_CHARACTERS = 10_000_000

# Decoded text never holds a lone surrogate, so this "separator" keeps each line whole.
ONE_COLUMN = "\udfff"


@dataclass(frozen=True)
class Dialect:
    """`spaced` says that a space follows each separator and is no part of the cell."""

    separator: str
    spaced: bool = False


def read_records(
    stream: TextIO, dialect: Dialect, name: str, width: int = 0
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
            if row is None:
                raise TableError(
                    f"{name}, line {first_line}: a quote in this row is not closed where its cell "
                    'ends, and could swallow later rows. Close it, and write "" for a quote '
                    "inside a quoted cell."
                ) from None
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


def _are_whole_rows(lines: list[str], row: list[str], dialect: Dialect, width: int) -> bool:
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


def _needed_quotes(lines: list[str], row: list[str], dialect: Dialect) -> bool:
    has_escape = '""' in lines[0] and any('"' in cell and cell not in lines[0] for cell in row)
    return len(lines) > 1 or has_escape or any(dialect.separator in cell for cell in row)


def read_lines(stream: TextIO, name: str) -> Iterator[list[str]]:
    """Each line as a row of one cell. Quotes and separators mean nothing."""
    stream.seek(0)
    empty = True
    for number, line in enumerate(iter(partial(stream.readline, MAX_ROW_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise TableError(
                f"{name}, line {number} is over the limit of {MAX_ROW_CHARACTERS:,} characters."
            )
        line = line.lstrip("\ufeff").rstrip("\r\n")
        empty = empty and not line.strip()
        yield [line]
    if empty:
        raise TableError(f"{name} is empty. It needs a table, or one item a line.")


def _split_loosely_quoted(text: str, dialect: Dialect) -> list[str] | None:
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
