"""The way out: the input's rows, with our columns after them."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from coquina.tables.errors import TableError, printable
from coquina.tables.reading import OTHER_FORMATS
from coquina.tables.table import Table
from coquina.tables.target import open_target, write_error

# A plain negative number is no formula, and is a common label.
_FORMULA_START = re.compile(r"(?!-\d+(?:\.\d+)?\Z)(?:[\t\r\n]|[\s\x00]*[-=+@－＝＋＠])")


class _Utf8Sink:
    """Unlike `io.TextIOWrapper`, this never closes the stream, which may be standard output."""

    def __init__(self, stream: BinaryIO, *, bom: bool) -> None:
        self._stream = stream
        self._prefix = "\ufeff" if bom else ""

    def write(self, text: str) -> None:
        self._stream.write((self._prefix + text).encode(errors="backslashreplace"))
        self._prefix = ""


class TableWriter:
    """Writes rows under a header. Made by `write_table`."""

    def __init__(self, stream: BinaryIO, name: str, width: int, separator: str, bom: bool) -> None:
        self._name = name
        self._width = width
        self._to_terminal = stream.isatty()
        self._csv = csv.writer(_Utf8Sink(stream, bom=bom), delimiter=separator)

    def write(self, original: Sequence[str], added: Sequence[str] = ()) -> None:
        """Write `original` as it is, and `added` in the last columns, unable to start a formula."""
        missing = self._width - len(original) - len(added)
        if missing < 0:
            raise ValueError(f"The row has {-missing} more cells than the header.")
        row = [*original, *[""] * missing]
        row += ["'" + cell if _FORMULA_START.match(cell) else cell for cell in added]
        try:
            self._csv.writerow(map(printable, row) if self._to_terminal else row)
        except OSError as error:
            raise write_error(self._name, error) from None


@contextmanager
def write_table(path: str | Path, header: Sequence[str], *, like: Table) -> Iterator[TableWriter]:
    """Write a table that opens wherever `like` did. `header` names every column, added ones too.

    A file appears only if the block ends without an exception. "-" is standard output.
    """
    suffix = Path(path).suffix.lower()
    if suffix in OTHER_FORMATS:
        raise TableError(f"Cannot write {suffix} files such as {path}. Name a .csv with -o.")
    separator = "\t" if suffix == ".tsv" else ";" if like.separator == ";" else ","
    # Without the mark, Excel reads UTF-8 as the local code page.
    bom = like.encoding not in ("utf-8", "ascii")
    name = "standard output" if str(path) == "-" else str(path)
    with open_target(path, like.file_status) as stream:
        writer = TableWriter(stream, name, len(header), separator, bom)
        writer.write(header)
        yield writer
