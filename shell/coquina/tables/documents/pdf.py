"""PDFs: each page from its text layer, or through OCR if it is a scan."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coquina.tables.documents.document import (
    MAX_PAGES,
    Box,
    Ocr,
    Page,
    Unreadable,
    Word,
    check_limit,
)
from coquina.tables.documents.layout import lay_out
from coquina.tables.documents.ocr import LONGEST_SIDE, check_pixels, read_scan

if TYPE_CHECKING:
    from pdfplumber.page import Page as PdfPage
    from PIL.Image import Image

_DOTS_PER_POINT = 200 / 72
_LARGE_PICTURE = 0.2  # of the page
# Scanners stamp a line of real text on the page, such as their name or a page number.
_STAMP_CHARACTERS = 200
_PDFIUM = threading.Lock()  # PDFium is not thread-safe


def read_pdf(path: Path, engine: Ocr) -> Iterator[Page]:
    from coquina.tables.documents.pdf_streams import open_pdf

    # Its messages quote the document.
    logging.getLogger("pdfminer").setLevel(logging.CRITICAL)
    check_limit(_count_pages(path), MAX_PAGES, "pages", "Split it.")
    with open_pdf(path) as pdf:
        for index, page in enumerate(pdf.pages):
            with closing(page):
                if _is_scan(page):
                    for picture in page.images:
                        check_pixels(*picture["srcsize"])
                    yield read_scan(_render(path, index), engine)
                else:
                    yield _read_text_layer(page)


def _count_pages(path: Path) -> int:
    import pypdfium2

    try:
        with _PDFIUM, pypdfium2.PdfDocument(path) as pdf:
            return len(pdf)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise Unreadable("it is encrypted. Save a copy without a password.") from None
        raise


def _render(path: Path, index: int) -> "Image":
    import pypdfium2

    with _PDFIUM, pypdfium2.PdfDocument(path) as pdf:
        page = pdf[index]
        scale = min(_DOTS_PER_POINT, LONGEST_SIDE / max(page.get_size()))
        with closing(page.render(scale=scale)) as bitmap:
            image: Image = bitmap.to_pil().convert("RGB")
        return image


def _is_scan(page: "PdfPage") -> bool:
    characters = [char["text"] for char in page.chars if char["text"].strip()]
    # A font without a character map gives glyph numbers, which only OCR can read.
    legible = sum(not text.startswith("(cid:") for text in characters)
    if not characters:
        return bool(page.images or page.curves)
    if 2 * legible < len(characters):
        return True
    return legible < _STAMP_CHARACTERS and _is_large(list(map(_box, page.images)), page)


def _read_text_layer(page: "PdfPage") -> Page:
    found = page.extract_words(x_tolerance_ratio=0.15)
    words = [Word(word["text"], _box(word)) for word in found]
    rules = list(map(_box, page.edges))
    bare_pictures = [
        box
        for box in map(_box, page.images)
        if not any(box.holds_centre_of(word.box) for word in words)
    ]
    laid_out = lay_out(words, rules, (page.width, page.height))
    return replace(laid_out, unread=_is_large(bare_pictures, page))


def _is_large(pictures: list[Box], page: "PdfPage") -> bool:
    area = sum((box.right - box.left) * box.height for box in pictures)
    return area > _LARGE_PICTURE * page.width * page.height


def _box(shape: dict[str, Any]) -> Box:
    return Box(shape["x0"], shape["top"], shape["x1"], shape["bottom"])
