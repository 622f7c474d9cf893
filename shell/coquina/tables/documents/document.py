"""What a document holds, whichever engine read it. No repr shows its text."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

if TYPE_CHECKING:
    from PIL.Image import Image

LOW_CONFIDENCE = 0.8


class Box(NamedTuple):
    """A rectangle, measured from the top left of its page, in the units of the page's `size`."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> Self:
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def holds_centre_of(self, other: "Box") -> bool:
        centre = (other.left + other.right) / 2
        return self.left <= centre < self.right and self.top <= other.middle < self.bottom


@dataclass(frozen=True)
class Word:
    text: str = field(repr=False)
    box: Box
    confidence: float = 1.0


@dataclass(frozen=True)
class Paragraph:
    text: str = field(repr=False)
    box: Box | None = None


@dataclass(frozen=True)
class Grid:
    """A table in a document. Its rows are equally wide, and its `text` is Markdown."""

    rows: list[list[str]] = field(repr=False)
    box: Box | None = None

    @property
    def text(self) -> str:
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
        return [part for page in self.pages for part in page.blocks if isinstance(part, Paragraph)]

    @property
    def tables(self) -> list[Grid]:
        """The tables, each joined across pages. A `box` is that of the first part."""
        from coquina.tables.documents.grids import join_grids

        return join_grids(self.pages)


class Ocr(Protocol):
    """An engine that reads pictures of pages."""

    def read(self, image: "Image") -> Page:
        """Read one RGB picture. Raise `OcrError` if no other page could be read either."""
