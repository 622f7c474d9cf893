"""The way in: a path becomes a `Table`."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from coquina.tables.delimited import read_delimited
from coquina.tables.errors import TableError
from coquina.tables.formats import FORMAT_OF_SUFFIX, Format, binary_format, misnamed
from coquina.tables.json_rows import read_json, starts_as_json
from coquina.tables.parquet import read_parquet
from coquina.tables.source import Source, open_source, open_text
from coquina.tables.table import Contents, Table
from coquina.tables.workbooks import read_workbook

if TYPE_CHECKING:
    from coquina.tables.documents import Ocr


def read_table(
    path: str | Path,
    *,
    columns: Sequence[str] = (),
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    ocr: Ocr | str | None = None,
) -> Table:
    """Read and check a whole file or folder, or standard input for "-".

    `columns` are names that the caller expects. They help to find the header, and need not
    exist. `sheet` is a sheet's name or number, and `ocr` is "local", "azure" or an engine. An
    option that the format has no use for is ignored. Bad input raises `TableError` here, never
    later while rows are read.
    """
    if isinstance(ocr, str) and ocr not in ("local", "azure"):
        raise TableError("--ocr takes local or azure.")
    if str(path) != "-":
        from coquina.tables.documents import is_documents

        if is_documents(Path(path)):
            return _read_documents(Path(path), columns, sheet, ocr)
    with open_source(path) as source, _read(source, columns, encoding, separator, sheet) as found:
        return Table(source, found)


def table_of(header: list[str], rows: Iterable[list[str]]) -> Table:
    """Make a table of rows in memory, as `write_table` needs one."""
    return Table(
        Source("rows", "", io.BytesIO(), None), Contents(header, rows, "utf-8", keyed=True)
    )


def _read_documents(
    path: Path, columns: Sequence[str], sheet: str | None, ocr: Ocr | str | None
) -> Table:
    from coquina.tables.documents import read_documents

    try:
        source = Source(str(path), path.suffix.lower(), io.BytesIO(), path.stat())
    except OSError as error:
        raise TableError(f"Cannot read {path}: {error.strerror}.") from None
    with read_documents(path, ocr=ocr, columns=columns, sheet=sheet) as contents:
        return Table(source, contents)


@contextmanager
def _read(
    source: Source,
    columns: Sequence[str],
    encoding: str | None,
    separator: str | None,
    sheet: str | None,
) -> Iterator[Contents]:
    binary, named = binary_format(source), FORMAT_OF_SUFFIX.get(source.suffix)
    if binary is Format.WORKBOOK:
        yield read_workbook(source, columns, sheet)
    elif binary is Format.PARQUET:
        yield read_parquet(source)
    else:
        with open_text(source, encoding) as text:
            if named is Format.JSON or (separator is None and starts_as_json(text)):
                if named is Format.DELIMITED:
                    raise misnamed(source, Format.JSON)
                yield read_json(source, text, columns, sheet)
            else:
                yield read_delimited(source, text, columns, separator)


def read_text(path: str | Path, *, encoding: str | None = None) -> str:
    """Read a whole file, or standard input for "-", as one text."""
    with open_source(path) as source, open_text(source, encoding) as text:
        return text.stream.read().removeprefix("\ufeff")
