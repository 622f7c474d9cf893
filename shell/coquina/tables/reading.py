"""The way in: a path becomes a `Table`."""

from collections.abc import Sequence
from pathlib import Path

from coquina.tables.delimited import read_delimited
from coquina.tables.errors import TableError
from coquina.tables.source import open_source, open_text
from coquina.tables.table import Table

# Some of these are text, and would otherwise pass for a table with odd columns.
OTHER_FORMATS = frozenset(
    {".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl", ".ndjson", ".xml", ".html"}
    | {".pdf", ".docx", ".eml", ".mbox", ".zip", ".gz"}
)


def read_table(
    path: str | Path,
    *,
    columns: Sequence[str] = (),
    encoding: str | None = None,
    separator: str | None = None,
) -> Table:
    """Read and check a whole file, or standard input for "-", with flat memory.

    `columns` are names that the caller expects. They help to find the header, and need not
    exist. Bad input raises `TableError` here, never later while rows are read.
    """
    with open_source(path) as source:
        if source.suffix in OTHER_FORMATS:
            raise TableError(f"{source.name}: cannot read {source.suffix} files. Save it as CSV.")
        with read_delimited(source, columns, encoding, separator) as contents:
            return Table(source, contents)


def read_text(path: str | Path, *, encoding: str | None = None) -> str:
    """Read a whole file, or standard input for "-", as one text."""
    with open_source(path) as source, open_text(source, encoding) as text:
        return text.stream.read().removeprefix("\ufeff")
