"""A checked, rectangular table, whatever format it was read from."""

import marshal
import os
import pickle
import tempfile
import threading
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Self, cast

from coquina.tables.cells import ABSENT
from coquina.tables.columns import (
    added_names,
    is_blank,
    list_columns,
    matching_columns,
    text_candidates,
)
from coquina.tables.errors import TableError
from coquina.tables.margins import Margins
from coquina.tables.source import using_temporary_folder

MAX_COLUMNS = 20_000
_PROFILED_CELLS = 10_000
_BLOCK_CHARACTERS = 25_000  # Larger blocks keep the garbage collector busy.
_PLAIN = b"m"  # No pickle starts so.


class UnsureRow(list[str]):
    """A row whose text may have been misread."""


@dataclass(frozen=True)
class Contents:
    """What a format's reader hands over: the header, then the rows, ragged and blank ones too.

    Attributes:
        keyed: Rows are records of named values. None is blank, no column is left out, and the
            header may grow while they are read.
        keeps_empty_cell: A row of one empty cell was written on purpose, as `""`.
        layout: What the same format's writer needs beyond the cells, such as a schema.
        has_title: Rows above the header were left out.
        sheet: The name of the sheet that was read, if the file has sheets.
        margins: The rows that are no data, once `rows` is used up.
    """

    header: list[str]
    rows: Iterable[list[str]]
    separator: str | None = None
    keyed: bool = False
    keeps_empty_cell: bool = False
    layout: object = None
    is_delimited: bool = False
    has_title: bool = False
    sheet: str | None = None
    margins: Margins = field(default_factory=Margins)


class Table:
    """A snapshot of a file's rows, made by `read_table`. Close it, or use it in a `with` block.

    Attributes:
        name: The file's name, for messages.
        header: The column names as written. Cells beyond them get columns such as `column_5`.
        encoding: The codec that the file was read with.
        separator: What divided the cells; `None` for a single column.
        overlong_rows: How many rows have text beyond the header's last column.
        unsure_rows: The data rows, counted from 1, that OCR may have garbled.
        has_title: Whether rows above the header were left out.
        subheaders: A survey's further header rows. They are not among `rows`.
        footer: A report's totals and notices, with the blank rows before them. Nor are these.
        is_delimited: Whether the file is CSV or the like, whose cells have no types.
        sheet: The name of the sheet that was read, if the file has sheets.
        longest_row: No row has more characters.
        layout: What `write_table` needs to give the format back, such as a Parquet schema.
        file_status: The input's identity and permissions; `None` for a pipe.
    """

    def __init__(
        self,
        name: str,
        contents: Contents,
        file_status: os.stat_result | None = None,
        encoding: str | None = None,
    ) -> None:
        self.name, self.file_status, self.encoding = name, file_status, encoding
        self.sheet = contents.sheet
        self.separator = contents.separator
        self.layout = contents.layout
        self.is_delimited = contents.is_delimited
        self.has_title = contents.has_title
        self.overlong_rows = 0
        self.unsure_rows: set[int] = set()
        self._filler: str = ABSENT if contents.keyed else ""
        self._length = 0
        self._spool = RowSpool()
        try:
            self._kept = self._load_records(contents) if contents.keyed else self._load(contents)
        except BaseException:
            self.close()
            raise
        self.longest_row = self._spool.longest_row
        self.header = [contents.header[i] for i in self._kept if i < len(contents.header)]
        extra = [f"column_{i + 1}" for i in range(len(self.header), len(self._kept))]
        self.header += added_names(self.header, extra)
        self.subheaders = list(self._squared(contents.margins.subheaders))
        self.footer = list(self._squared(contents.margins.footer))

    def _load(self, contents: Contents) -> list[int]:
        """Store the rows. Returns the columns that have a name or any content."""
        width = len(contents.header)
        self._check_width(width, "the header")
        used = {index for index, name in enumerate(contents.header) if name.strip()}
        all_named = len(used) == width
        for row in contents.rows:
            if is_blank(row) and not (contents.keeps_empty_cell and row == [""]):
                continue
            self._length += 1
            if isinstance(row, UnsureRow):
                self.unsure_rows.add(self._length)
            if len(row) > width or not all_named:
                self._check_width(len(row), f"data row {self._length}")
                used.update(index for index, cell in enumerate(row) if cell.strip())
                self.overlong_rows += not is_blank(row[width:])
            self._spool.append(row)
        self._spool.flush()
        for row in contents.margins.subheaders + contents.margins.footer:
            self._check_width(len(row), "a row around the data")
            used.update(index for index, cell in enumerate(row) if cell.strip())
        return sorted(used)

    def _load_records(self, contents: Contents) -> list[int]:
        for row in contents.rows:
            self._length += 1
            self._check_width(len(row), f"record {self._length}")
            self._spool.append(row)
        self._spool.flush()
        return list(range(len(contents.header)))

    def _check_width(self, width: int, where: str) -> None:
        if width > MAX_COLUMNS:
            raise TableError(
                f"{self.name}: {where} is over the limit of {MAX_COLUMNS:,} columns. "
                "Check `separator`, or export fewer columns."
            )

    def __len__(self) -> int:
        return self._length

    def rows(self) -> Iterator[list[str]]:
        """A new, independent pass over the data rows, each as wide as the header.

        Blank rows are left out, so a row's number need not be its line's. Every cell is a `str`.
        One that was a number or a date keeps that type in `write_table`, unless it is edited.
        """
        return self._squared(self._spool)

    def row(self, number: int) -> list[str]:
        """One data row, counted from 1, or `IndexError`. Neighbours are quick to get."""
        if not 1 <= number <= self._length:
            raise IndexError(f"{self.name} has no data row {number}.")
        return next(self._squared([self._spool[number - 1]]))

    def _squared(self, rows: Iterable[list[str]]) -> Iterator[list[str]]:
        span = self._kept[-1] + 1 if self._kept else 0
        has_gaps = span != len(self._kept)
        for row in rows:
            if len(row) != span:
                row = row[:span] + [self._filler] * (span - len(row))
            yield [row[index] for index in self._kept] if has_gaps else row

    def column(self, name: str) -> int:
        """The index of the column called `name`, whatever its letter case and spaces.

        An exact match wins. If no column or several match, `TableError` lists the columns.
        """
        matches = matching_columns(self.header, name)
        if len(matches) == 1:
            return matches[0]
        columns = list_columns(self.header, range(len(self.header)))
        if matches:
            raise TableError(
                f'{self.name} has {len(matches)} columns called "{name}". Rename all but one. '
                f"Its columns are {columns}."
            )
        raise TableError(f'{self.name} has no column "{name}". Its columns are {columns}.')

    def columns(self, names: Iterable[str]) -> list[int]:
        """The indexes of these columns. A name that the header repeats stands for all of them."""
        found, times = list[int](), Counter[str]()
        for name in names:
            times[name] += 1
            matches = matching_columns(self.header, name)
            if len(matches) > 1 and len({self.header[at] for at in matches}) == 1:
                found += [at for at in matches if at not in found]
            elif times[name] > 1 and (numbered := f"{name}_{times[name]}") in self.header:
                found.append(self.column(numbered))  # as JSON and Parquet name a repeated column
            else:
                found.append(self.column(name))
        return found

    def text_column(self) -> int:
        """The index of the one column that plainly holds the text, by its name and first rows.

        It does not guess between several, such as a subject and a body: `TableError` lists them.
        Of columns that share a name, it gives the first.
        """
        sample = list(islice(self.rows(), max(20, _PROFILED_CELLS // len(self.header))))
        candidates = text_candidates(self.header, sample)
        if len({self.header[at] for at in candidates}) == 1 and (
            len(candidates) == 1 or self.header[candidates[0]].strip()
        ):
            return candidates[0]
        raise TableError(
            f"Cannot tell which column of {self.name} holds the text. Choose with `column` "
            f"from {list_columns(self.header, candidates or range(len(self.header)))}."
        )

    def close(self) -> None:
        """Free the rows' temporary file. The header stays, but rows can no longer be read."""
        self._spool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class RowSpool:
    """Append, `flush`, then iterate any number of times, from any thread.

    The file has no name and vanishes with the process, so no input text is left behind.
    """

    def __init__(self) -> None:
        with using_temporary_folder():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        self._lock = threading.Lock()
        # Where each block starts, in bytes and in rows, and where the next will.
        self._offsets, self._firsts = [0], [0]
        self._pending: list[list[str]] = []
        self._pending_characters = self.longest_row = 0
        self._latest: tuple[int, list[list[str]]] = -1, []

    def append(self, row: list[str]) -> None:
        self._pending.append(row)
        self._pending_characters += (size := len(row) + sum(map(len, row)))
        if size > self.longest_row:
            self.longest_row = size
        if self._pending_characters > _BLOCK_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        try:
            block = _PLAIN + marshal.dumps(self._pending)
        except ValueError:  # Marshal is the faster, but refuses typed cells.
            block = pickle.dumps(self._pending)
        with using_temporary_folder():
            self._offsets.append(self._offsets[-1] + self._file.write(block))
            self._file.flush()
        self._firsts.append(self._firsts[-1] + len(self._pending))
        self._pending = []
        self._pending_characters = 0

    def __iter__(self) -> Iterator[list[str]]:
        for number in range(len(self._offsets) - 1):
            yield from self._block(number)

    def __getitem__(self, index: int) -> list[str]:
        number, (latest, rows) = bisect(self._firsts, index) - 1, self._latest
        if number != latest:
            self._latest = number, (rows := self._block(number))
        return list(rows[index - self._firsts[number]])

    def _block(self, number: int) -> list[list[str]]:
        start, end = self._offsets[number : number + 2]
        with self._lock:
            self._file.seek(start)
            block = self._file.read(end - start)
        rows = marshal.loads(block[1:]) if block[:1] == _PLAIN else pickle.loads(block)
        return cast("list[list[str]]", rows)

    def close(self) -> None:
        with suppress(OSError):  # After a failed write, closing tries it again.
            self._file.close()
