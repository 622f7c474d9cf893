"""Which format a file has, by its name and by its first bytes."""

import os
import sys
from enum import Enum
from pathlib import Path

from coquina.tables.errors import TableError
from coquina.tables.source import Source


class Format(Enum):
    """The values finish the sentence "This file is"."""

    DELIMITED = "delimited text"
    JSON = "JSON"
    WORKBOOK = "a spreadsheet (.xlsx, .xls or .ods)"
    PARQUET = "a Parquet file (.parquet)"


JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv"), Format.DELIMITED),
    **dict.fromkeys((".json", *JSON_LINES_SUFFIXES), Format.JSON),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), Format.WORKBOOK),
    ".parquet": Format.PARQUET,
}
WRITTEN_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", *JSON_LINES_SUFFIXES, ".parquet")
# Some of these are text, and would otherwise pass for a table with odd columns.
FOREIGN_SUFFIXES = (".xml", ".html", ".htm", ".rtf", ".zip", ".gz", ".doc", ".xlsb", ".numbers")

ZIP_SIGNATURE = b"PK\x03\x04"
_SIGNATURES = {
    ZIP_SIGNATURE: Format.WORKBOOK,
    b"\xd0\xcf\x11\xe0": Format.WORKBOOK,
    b"PAR1\x15": Format.PARQUET,
}
_PLAIN_SUFFIXES = ("", ".txt", ".md", ".log")


def _by_signature(start: bytes) -> Format | None:
    return next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), None)


def binary_format(source: Source) -> Format | None:
    """The format of a file that is not text. A name that says otherwise is an error."""
    start = source.stream.read(8)
    source.stream.seek(0)
    found, named = _by_signature(start), FORMAT_OF_SUFFIX.get(source.suffix)
    if source.suffix in FOREIGN_SUFFIXES:
        raise TableError(f"{source.name}: cannot read {source.suffix} files. Save it as CSV.")
    if start.startswith(b"%PDF-"):
        raise TableError(f"{source.name} is a PDF. Give it as a file whose name ends in .pdf.")
    if found and named and found != named:
        raise misnamed(source, found)
    if named is Format.WORKBOOK and not found:
        raise TableError(
            f"{source.name} is not a spreadsheet, though its name ends in {source.suffix}. "
            "If it is text, rename it to .csv. If not, export it again."
        )
    return found or (named if named is Format.PARQUET else None)


def misnamed(source: Source, found: Format) -> TableError:
    return TableError(
        f"{source.name} seems to be {found.value}, though its name ends in {source.suffix}. "
        "Rename it."
    )


def is_plain_text(path: str | Path) -> bool:
    """Whether a file, or standard input for "-", can be taken as one text and not as a table."""
    if str(path) == "-":
        peek = getattr(sys.stdin.buffer, "peek", None)
        return peek is None or _by_signature(peek(8)) is None
    return Path(path).suffix.lower() in _PLAIN_SUFFIXES and not os.path.isdir(path)  # noqa: PTH112


def default_output(path: str | Path, tag: str = "labelled") -> str:
    """IN.TAG.SUFFIX beside the input, in its format if that can be written. "-" stays "-"."""
    if str(path) == "-":
        return "-"
    path = Path(path)
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        folder = path.resolve() if path.name in ("", "..") else path
        return f"{folder}.{tag}.csv"
    suffix = path.suffix.lower()
    if suffix not in WRITTEN_SUFFIXES:
        suffix = ".xlsx" if FORMAT_OF_SUFFIX.get(suffix) is Format.WORKBOOK else ".csv"
    return str(path.with_suffix(f".{tag}{suffix}"))
