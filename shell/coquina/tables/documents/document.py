"""What a document holds, whichever engine read it. No repr shows its text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

from coquina.tables.columns import (
    TEXT_NAMES,
    find_header,
    fold,
    is_blank,
    matching_columns,
    text_candidates,
)
from coquina.tables.errors import TableError
from coquina.tables.source import is_damaged_utf8

if TYPE_CHECKING:
    from PIL.Image import Image


LOW_CONFIDENCE = 0.8

MAX_FILE_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 200_000_000
MAX_PAGES = 2_000
MAX_PIXELS = 80_000_000
MAX_NESTING = 50

Rows = list[list[str]]

_LONGEST_FIELD_NAME = 3  # words
_WRAPPING = 3  # words


class Box(NamedTuple):
    """A rectangle, measured from the top left of its page, in the units of the page's `size`."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> Self:
        """The smallest box that holds all of these. There must be at least one."""
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def height(self) -> float:
        """The distance from top to bottom."""
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        """How far down the page the box's centre lies."""
        return (self.top + self.bottom) / 2

    def holds_centre_of(self, other: "Box") -> bool:
        """Whether the other's centre is in this box. Its right and bottom edges do not count."""
        centre = (other.left + other.right) / 2
        return self.left <= centre < self.right and self.top <= other.middle < self.bottom


@dataclass(frozen=True)
class Word:
    """A word and its place. `confidence` runs from 0 to 1, and is 1 in a text layer."""

    text: str = field(repr=False)
    box: Box
    confidence: float = 1.0


@dataclass(frozen=True)
class Paragraph:
    """A block of running text. `box` is `None` in a format that has no positions."""

    text: str = field(repr=False)
    box: Box | None = None


@dataclass(frozen=True)
class Grid:
    """A table in a document. Its rows are equally wide, and its `text` is Markdown."""

    rows: list[list[str]] = field(repr=False)
    box: Box | None = None

    @property
    def text(self) -> str:
        """The table as Markdown, under its first row. Line breaks in a cell become spaces."""
        cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in self.rows]
        lines = [cells[0], ["---"] * len(cells[0]), *cells[1:]]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


@dataclass(frozen=True)
class Page:
    """Paragraphs and tables in reading order.

    Attributes:
        size: Width and height: points for a text layer, pixels for a scan, else `None`.
        low_confidence: The words that OCR scored under 0.8.
        unread: The page shows a picture from which no text was read. It may not be empty.
    """

    blocks: list[Paragraph | Grid]
    size: tuple[float, float] | None = None
    low_confidence: list[Word] = field(default_factory=list)
    unread: bool = False


@dataclass(frozen=True)
class Document:
    """A file's pages. Text, mail and Word files count as one page, without positions."""

    pages: list[Page]

    @property
    def text(self) -> str:
        """Everything in reading order, with tables as Markdown."""
        return "\n\n".join(block.text for page in self.pages for block in page.blocks)

    @property
    def paragraphs(self) -> list[Paragraph]:
        """The running text in reading order, without what stands in tables."""
        return [part for page in self.pages for part in page.blocks if isinstance(part, Paragraph)]

    @property
    def tables(self) -> list[Grid]:
        """The tables, each joined across pages. A `box` is that of the first part."""
        return _join_grids(self.pages)


class Ocr(Protocol):
    """An engine that reads pictures of pages. Any object with this `read` method will do.

    It sees each page before any masking.
    """

    def read(self, image: "Image") -> Page:
        """Read one RGB picture. Raise `OcrError` if no other page could be read either."""


class OcrError(TableError):
    """The OCR engine cannot be used. This stops a folder, as every later scan would fail too."""


class Unreadable(Exception):
    """One file or message cannot be read. The message gives cause and fix, but no name."""


def check_limit(amount: int, limit: int, unit: str, fix: str) -> None:
    if amount > limit:
        raise Unreadable(f"it is over the limit of {limit:,} {unit}. {fix}")


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Replace a parser's errors, which are of many types and may quote the document."""
    try:
        yield
    except (Unreadable, TableError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno and error.filename:
            raise Unreadable(f"{error.strerror}.") from None
        raise Unreadable(
            f"it is damaged, encrypted or not {kind}. Save a new copy without a password."
        ) from None


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Turn a fault in the file called `name` into the error that callers see."""
    try:
        yield
    except Unreadable as error:
        raise TableError(f"Cannot read {name}: {error}") from None


def encoding_of(data: bytes, *, is_mail: bool = False) -> str:
    import chardet

    # No mail is in a code page of DOS, for which a short text with a euro sign would be taken.
    era = chardet.EncodingEra.MODERN_WEB if is_mail else chardet.EncodingEra.ALL
    found = chardet.detect(
        data, encoding_era=era, max_bytes=len(data) + 1, compat_names=False, prefer_superset=True
    )
    if (encoding := "utf-8" if is_damaged_utf8(data) else found["encoding"]) is None:
        raise Unreadable("it is not text. Save it as UTF-8.")
    return encoding


def decode(data: bytes) -> str:
    encoding = encoding_of(data)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "ignore").count("\n") + 1
        raise Unreadable(f"line {line} has a byte that is not valid {encoding}. Mend it.") from None


def text_page(text: str) -> Page:
    parts = re.sub(r"\r\n?", "\n", text).strip().split("\n\n")
    return Page([Paragraph(part) for part in parts if part.strip()])


def choose_table(document: Document, columns: Sequence[str], sheet: str | None) -> Rows | None:
    """The table of items, from its header down. `None` if the document is itself one item."""
    tables = [grid.rows for grid in document.tables]
    if sheet is not None:
        if not (sheet.strip().isdecimal() and 1 <= int(sheet) <= len(tables)):
            fix = f"Give `sheet` a number from 1 to {len(tables)}." if tables else "Omit `sheet`."
            raise Unreadable(f'it has no table "{sheet}". {fix}')
        if chosen := _from_header(tables[int(sheet) - 1], columns):
            return chosen
        raise Unreadable(f"table {int(sheet)} has no header: its first row looks like data.")

    headed = {
        n: rows for n, table in enumerate(tables, 1) if (rows := _from_header(table, columns))
    }
    candidates = {
        number: rows
        for number, rows in headed.items()
        if columns and all(matching_columns(rows[0], name) for name in columns)
    }
    if not candidates:
        candidates = {n: rows for n, rows in headed.items() if _holds_items(rows)}
        in_tables = sum(len(cell) for rows in candidates.values() for row in rows for cell in row)
        if in_tables <= sum(len(paragraph.text) for paragraph in document.paragraphs):
            return None  # a letter that happens to hold a table
    if len(candidates) > 1:
        choices = ", ".join(f"{n} ({len(rows) - 1} rows)" for n, rows in candidates.items())
        raise Unreadable(f"it holds several tables. Choose one with `sheet`: {choices}.")
    return next(iter(candidates.values()))


def _holds_items(rows: Rows) -> bool:
    """Whether a table has a text column, and is not a form with field names down its side."""
    header, *data = rows
    is_form = (
        len(header) == 2
        and fold(header[1]) not in TEXT_NAMES
        and not _has_digit([row[0] for row in data])
        and all(len(row[0].split()) <= _LONGEST_FIELD_NAME for row in data)
    )
    return bool(text_candidates(header, data)) and not is_form


def _from_header(rows: Rows, columns: Sequence[str]) -> Rows | None:
    header = find_header(rows, columns)
    if header is None or all(map(is_blank, rows[header.index + 1 :])):
        return None
    return rows[header.index :]


def _join_grids(pages: Sequence[Page]) -> list[Grid]:
    joined: list[Grid] = []
    may_continue = False
    for page in pages:
        found = False
        for grid in page.blocks:
            if not isinstance(grid, Grid):
                continue
            if may_continue and not found and (more := _continuation(joined[-1].rows, grid.rows)):
                rows = joined[-1].rows
                if _is_rest(rows, more[0]):
                    halves = zip(rows[-1], more.pop(0), strict=True)
                    rows[-1] = [" ".join(filter(None, pair)) for pair in halves]
                rows.extend(more)
            elif len(grid.rows) > 1:
                joined.append(Grid(list(grid.rows), grid.box))
            else:
                continue  # a running head or foot
            found = True
        may_continue = found or (may_continue and not page.blocks)
    return joined


def _continuation(earlier: Rows, later: Rows) -> Rows:
    """The rows that `later` adds to `earlier`; none if it is another table."""
    if len(earlier[0]) != len(later[0]):
        return []
    header = find_header(earlier, ())
    names = list(map(fold, earlier[header.index if header else 0]))
    for index, row in enumerate(later[:5]):
        if list(map(fold, row)) == names:
            return later[index + 1 :]
    own = find_header(later, ())
    if own is None or _is_rest(earlier, later[0]):
        return list(later)
    # Under rows that all carry an id or a date, a row without a digit is a new header.
    breaks_pattern = all(map(_has_digit, earlier[1:])) and not _has_digit(later[0])
    return [] if own.recognised or (breaks_pattern and len(later) > 1) else list(later)


def _is_rest(earlier: Rows, row: Sequence[str]) -> bool:
    """Whether a page's first row is the end of one that the page break has cut in two."""
    # It lacks the first cell, which every row has, and goes on only cells that could have wrapped.
    lacks_first = not row[0] and len(earlier) > 1 and all(above[0] for above in earlier[1:])
    pairs = zip(earlier[-1], row, strict=True)
    return lacks_first and all(len(above.split()) >= _WRAPPING for above, cell in pairs if cell)


def _has_digit(cells: Sequence[str]) -> bool:
    return any(map(str.isdigit, "".join(cells)))
