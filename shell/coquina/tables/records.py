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


def read_records(stream: TextIO, dialect: Dialect, name: str) -> Iterator[list[str]]:
    """Every row from the start of `stream`, blank ones too."""
    # The limit is shared by the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    row_lines: list[str] = []
    first_line = 1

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
            return
        first_line += len(row_lines)
        row_lines.clear()
        yield row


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
