"""The file formats, and the way in and out through them: `read_table` and `write_table`.

To add a format, write a module in this package and give it a line in `FORMATS`. The module has
`read(source, options)`, which returns `Contents`, and a `Sink` called `Writer`. It is imported
when a file first needs it.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from coquina.tables.errors import TableError
from coquina.tables.source import ReadOptions, Source, open_source
from coquina.tables.table import Contents, Table
from coquina.tables.target import STANDARD_OUTPUT, Sink, TableWriter, open_target, reporting

if TYPE_CHECKING:
    from coquina.tables.documents import Ocr


class _FormatModule(Protocol):
    Writer: type[Sink]

    def read(self, source: Source, options: ReadOptions) -> Contents: ...


@dataclass(frozen=True)
class Format:
    """One way to store a table in a file.

    Attributes:
        module: The module that reads and writes it.
        description: What finishes the sentence "This file is".
        written: The suffixes that are read and written. The first is the usual one.
        only_read: The suffixes that are read, but cannot be written.
        signatures: The bytes that a file may start with. A format that has none is text.
        opening: A pattern for the start of a text in this format, whatever its name.
    """

    module: str
    description: str
    written: tuple[str, ...]
    only_read: tuple[str, ...] = ()
    signatures: tuple[bytes, ...] = ()
    opening: str | None = None

    def load(self) -> _FormatModule:
        return cast(_FormatModule, import_module(f"coquina.tables.{self.module}"))


# The first is for text that no other claims.
FORMATS = (
    Format("delimited", "delimited text", (".csv", ".tsv")),
    Format(
        "workbooks",
        "a spreadsheet (.xlsx, .xls or .ods)",
        (".xlsx",),
        only_read=(".xlsm", ".xls", ".ods"),
        signatures=(b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
    ),
    Format(
        "json_rows",
        "JSON",
        (".json", ".jsonl", ".ndjson"),
        opening=r'[\s\ufeff]*(\{\s*("[^\n]*"\s*:|\})|\[\s*(\{\s*["}]|"[^\n]*"\s*[,\]]|\]\s*$))',
    ),
    Format("parquet", "a Parquet file (.parquet)", (".parquet",), signatures=(b"PAR1\x15",)),
)
_MARKUP = Format("markup", "HTML or XML", ())
FORMAT_OF_SUFFIX = {suffix: one for one in FORMATS for suffix in one.written + one.only_read}
WRITTEN_SUFFIXES = tuple(suffix for one in FORMATS for suffix in one.written)

# Some of these are text, and would otherwise pass for a table with odd columns.
_FOREIGN_SUFFIXES = (".xml", ".html", ".htm", ".rtf", ".zip", ".gz", ".doc", ".xlsb", ".numbers")
_KNOWN_SUFFIXES = {*FORMAT_OF_SUFFIX, *_FOREIGN_SUFFIXES, ".pdf", ".docx", ".eml", ".msg", ".mbox"}
_PLAIN_SUFFIXES = ("", ".txt", ".md", ".log")
_SIGNATURE_BYTES = 32
_OPENING_CHARACTERS = 4096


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
    later while rows are read. The rows wait in a temporary file, so close the table.
    """
    from coquina.tables.documents import is_documents, read_documents
    from coquina.tables.documents.files import piped_mailbox

    if isinstance(ocr, str) and ocr not in ("local", "azure"):
        raise TableError("`ocr` takes local or azure.")
    if is_documents(place := Path(path)) and str(path) != "-":
        try:
            status = place.stat()
        except OSError as error:
            raise TableError(f"Cannot read {place}: {error.strerror}.") from None
        with read_documents(place, ocr=ocr, columns=columns, sheet=sheet) as contents:
            return Table(str(place), contents, status)
    with open_source(path, encoding) as source:
        if mailbox := piped_mailbox(source.name, source.stream):
            return Table(source.name, mailbox, source.status)
        found = format_of(source, read_opening=separator is None)
        contents = found.load().read(source, ReadOptions(columns, separator, sheet))
        return Table(source.name, contents, source.status, source.encoding)


def read_text(path: str | Path, *, encoding: str | None = None) -> str:
    """Read a whole file, or standard input for "-", as one text.

    The encoding is detected unless it is given. A byte that does not fit it raises `TableError`,
    and is never replaced. Line ends stay as they are.
    """
    with open_source(path, encoding) as source:
        return source.text.read().removeprefix("\ufeff")


def table_of(header: list[str], rows: Iterable[list[str]]) -> Table:
    """Make a table of rows in memory, as `write_table` needs one."""
    return Table("rows", Contents(header, rows, keyed=True))


@contextmanager
def write_table(
    path: str | Path, header: Sequence[str], *, like: Table, in_place: bool = False
) -> Iterator[TableWriter]:
    """Write a table in the format that the suffix names, else as CSV. "-" is standard output.

    `header` names every column, added ones too. Cells from `like` keep their types where the
    format has them. A file appears only if the block ends without an exception. Only with
    `in_place` may it replace the file that `like` was read from. If `header` starts with that of
    `like`, delimited text and workbooks get its `subheaders` and `footer` too.
    """
    suffix = Path(path).suffix.lower()
    if suffix in _KNOWN_SUFFIXES and suffix not in WRITTEN_SUFFIXES:
        raise TableError(
            f"Cannot write {suffix} files such as {path}. Name a "
            f"{', '.join(WRITTEN_SUFFIXES[:-1])} or {WRITTEN_SUFFIXES[-1]} with `output`."
        )
    module = FORMAT_OF_SUFFIX.get(suffix, FORMATS[0]).load()
    name = STANDARD_OUTPUT if str(path) == "-" else str(path)
    source = _permissions_only(like.file_status) if in_place else like.file_status
    with open_target(path, source) as stream:
        with reporting(name):
            sink = module.Writer(stream, name, header, like)
        with closing(sink):
            writer = TableWriter(sink, name, len(header))
            if sink.has_margins and list(header[: len(like.header)]) == like.header:
                writer.footer = like.footer
                for row in like.subheaders:
                    writer.write(row)
            yield writer
            for row in writer.footer:
                writer.write(row)
            with reporting(name):
                sink.finish()


def is_plain_text(path: str | Path) -> bool:
    """Whether a file, or standard input for "-", can be taken as one text and not as a table.

    A file is so if it ends in .txt, .md or .log, or has no suffix, and is no mailbox.
    """
    from coquina.tables.documents import is_documents

    if str(path) == "-":
        peek = getattr(sys.stdin.buffer, "peek", None)
        return peek is None or _by_signature(peek(_SIGNATURE_BYTES)) is None
    return Path(path).suffix.lower() in _PLAIN_SUFFIXES and not is_documents(Path(path))


def default_output(path: str | Path, tag: str = "labelled") -> str:
    """IN.TAG.SUFFIX beside the input, in its format if that can be written. "-" stays "-".

    It does not check whether a file of that name exists.
    """
    if str(path) == "-":
        return "-"
    path = Path(path)
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        folder = path.resolve() if path.name in ("", "..") else path
        return f"{folder}.{tag}.csv"
    suffix = path.suffix.lower()
    if suffix not in WRITTEN_SUFFIXES:
        suffix = FORMAT_OF_SUFFIX.get(suffix, FORMATS[0]).written[0]
    return str(path.with_suffix(f".{tag}{suffix}"))


def format_of(source: Source, *, read_opening: bool = False) -> Format:
    """Tell a file's format by how it starts, else by its name. If they disagree, it is an error."""
    start = source.stream.read(_SIGNATURE_BYTES)
    source.stream.seek(0)
    found, named = _by_signature(start), FORMAT_OF_SUFFIX.get(source.suffix)
    if source.suffix in _FOREIGN_SUFFIXES and not named:
        raise TableError(f"{source.name}: cannot read {source.suffix} files. Save it as CSV.")
    if start.startswith(b"%PDF-"):
        raise TableError(f"{source.name} is a PDF. Give it as a file whose name ends in .pdf.")
    if source.suffix == ".xls" and not found:
        return _text_named_xls(source)
    if read_opening and not found and not (named and named.signatures):
        text = source.text.read(_OPENING_CHARACTERS)
        source.text.seek(0)
        found = next((one for one in FORMATS if one.opening and re.match(one.opening, text)), None)
    if found and named and found is not named:
        raise TableError(
            f"{source.name} seems to be {found.description}, though its name ends in "
            f"{source.suffix}. Rename it."
        )
    return found or named or FORMATS[0]


def _text_named_xls(source: Source) -> Format:
    """Many programs give text this name, so that Excel opens it."""
    text = source.text.read(_OPENING_CHARACTERS).lstrip("\ufeff \t\r\n")
    source.text.seek(0)
    if re.match(r"(?i)MIME-Version:", text):
        raise TableError(
            f"{source.name} is a web archive (MHTML). Open it in Excel, and save it as XLSX."
        )
    return _MARKUP if re.match(r"<[!?A-Za-z]", text) else FORMATS[0]


def _by_signature(start: bytes) -> Format | None:
    return next((one for one in FORMATS if start.startswith(one.signatures)), None)


def _permissions_only(status: os.stat_result | None) -> os.stat_result | None:
    return status and os.stat_result((status.st_mode, *[0] * 9))
