"""The way out: the input's rows, with our columns after them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from coquina.tables.delimited import DelimitedSink, without_formulas
from coquina.tables.errors import TableError
from coquina.tables.formats import (
    FOREIGN_SUFFIXES,
    FORMAT_OF_SUFFIX,
    JSON_LINES_SUFFIXES,
    WRITTEN_SUFFIXES,
)
from coquina.tables.json_rows import JsonLinesSink, JsonSink
from coquina.tables.parquet import ParquetSink
from coquina.tables.table import Table
from coquina.tables.target import Sink, open_target, reporting, write_error
from coquina.tables.xlsx import XlsxSink

_UNWRITTEN_SUFFIXES = {*FORMAT_OF_SUFFIX, *FOREIGN_SUFFIXES, ".pdf", ".docx", ".eml", ".mbox"} - {
    *WRITTEN_SUFFIXES
}


class TableWriter:
    """Writes rows under a header. Made by `write_table`."""

    def __init__(self, sink: Sink, name: str, width: int) -> None:
        self._sink = sink
        self._name = name
        self._width = width
        # Other formats mark a cell as text, so it needs no guard.
        self._guard = without_formulas if isinstance(sink, DelimitedSink) else list

    def write(self, original: Sequence[str], added: Sequence[str] = ()) -> None:
        """Write `original` as it is, and `added` in the last columns, unable to start a formula."""
        missing = self._width - len(original) - len(added)
        if missing < 0:
            raise ValueError(f"The row has {-missing} more cells than the header.")
        try:
            self._sink.write([*original, *[""] * missing, *self._guard(added)])
        except OSError as error:
            raise write_error(self._name, error) from None


@contextmanager
def write_table(
    path: str | Path, header: Sequence[str], *, like: Table, in_place: bool = False
) -> Iterator[TableWriter]:
    """Write a table in the format that the suffix names, else as CSV. "-" is standard output.

    `header` names every column, added ones too. Cells from `like` keep their types where the
    format has them. A file appears only if the block ends without an exception. Only with
    `in_place` may it replace the file that `like` was read from.
    """
    suffix = Path(path).suffix.lower()
    if suffix in _UNWRITTEN_SUFFIXES:
        raise TableError(
            f"Cannot write {suffix} files such as {path}. "
            "Name a .csv, .tsv, .xlsx, .json, .jsonl or .parquet with -o."
        )
    name = "standard output" if str(path) == "-" else str(path)
    source = _permissions_only(like.file_status) if in_place else like.file_status
    with open_target(path, source) as stream:
        with reporting(name):
            sink = _open_sink(stream, name, suffix, header, like)
        with closing(sink):
            yield TableWriter(sink, name, len(header))
            with reporting(name):
                sink.finish()


def _permissions_only(status: os.stat_result | None) -> os.stat_result | None:
    return status and os.stat_result((status.st_mode, *[0] * 9))


def _open_sink(
    stream: BinaryIO, name: str, suffix: str, header: Sequence[str], like: Table
) -> Sink:
    if suffix == ".xlsx":
        return XlsxSink(stream, name, header, like)
    if suffix == ".parquet":
        return ParquetSink(stream, name, header, like.layout)
    if suffix == ".json":
        return JsonSink(stream, header, like.layout)
    if suffix in JSON_LINES_SUFFIXES:
        return JsonLinesSink(stream, header)
    return DelimitedSink(stream, header, like, suffix)
