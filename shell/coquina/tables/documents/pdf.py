"""PDFs: each page from its text layer, or through OCR if it is a scan. Slow to import."""

import io
import logging
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pypdfium2
from pdfminer import pdftypes
from pdfminer.lzw import LZWDecoder
from pdfminer.pdfdocument import PDFDocument
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import PDFStream
from pdfminer.psparser import PSKeyword
from pdfplumber.page import Page as PdfPage
from pdfplumber.pdf import PDF

from coquina.tables.documents.document import (
    MAX_PAGES,
    MAX_UNPACKED_BYTES,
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
    from PIL.Image import Image

_DOTS_PER_POINT = 200 / 72
_LARGE_PICTURE = 0.2  # of the page
# Scanners stamp a line of real text on the page, such as their name or a page number.
_STAMP_CHARACTERS = 200
_PDFIUM = threading.Lock()  # PDFium is not thread-safe

_LONGEST_RUN = 64  # bytes out for each byte in


def read_pdf(path: Path, engine: Ocr) -> Iterator[Page]:
    # Its messages quote the document.
    logging.getLogger("pdfminer").setLevel(logging.CRITICAL)
    check_limit(_count_pages(path), MAX_PAGES, "pages", "Split it.")
    with _open_measured(path) as pdf:
        for index, page in enumerate(pdf.pages):
            with closing(page):
                if _is_scan(page):
                    for picture in page.images:
                        check_pixels(*picture["srcsize"])
                    yield read_scan(_render(path, index), engine)
                else:
                    yield _read_text_layer(page)


def _count_pages(path: Path) -> int:
    try:
        with _PDFIUM, pypdfium2.PdfDocument(path) as pdf:
            return len(pdf)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise Unreadable("it is encrypted. Save a copy without a password.") from None
        raise


def _render(path: Path, index: int) -> "Image":
    with _PDFIUM, pypdfium2.PdfDocument(path) as pdf:
        page = pdf[index]
        scale = min(_DOTS_PER_POINT, LONGEST_SIDE / max(page.get_size()))
        with closing(page.render(scale=scale)) as bitmap:
            image: Image = bitmap.to_pil().convert("RGB")
        return image


def _is_scan(page: PdfPage) -> bool:
    characters = [char["text"] for char in page.chars if char["text"].strip()]
    # A font without a character map gives glyph numbers, which only OCR can read.
    legible = sum(not text.startswith("(cid:") for text in characters)
    if not characters:
        return bool(page.images or page.curves)
    if 2 * legible < len(characters):
        return True
    return legible < _STAMP_CHARACTERS and _is_large(list(map(_box, page.images)), page)


def _read_text_layer(page: PdfPage) -> Page:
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


def _is_large(pictures: list[Box], page: PdfPage) -> bool:
    area = sum((box.right - box.left) * box.height for box in pictures)
    return area > _LARGE_PICTURE * page.width * page.height


def _box(shape: dict[str, Any]) -> Box:
    return Box(shape["x0"], shape["top"], shape["x1"], shape["bottom"])


@contextmanager
def _open_measured(path: Path) -> Iterator[PDF]:
    """Open a PDF so that its streams are measured first, since pdfminer unpacks any amount."""
    with path.open("rb") as file:
        parser = _Parser(file)
        try:
            document = PDFDocument(parser)
            # pdfplumber takes no parser of ours, but reads its pages from `doc`.
            pdf = PDF(file, stream_is_external=True)
            pdf.doc = document
            yield pdf
        finally:
            parser.check()  # Both libraries wrap or swallow the first error.


class _Parser(PDFParser):
    unpacked = 0

    def check(self) -> None:
        check_limit(self.unpacked, MAX_UNPACKED_BYTES, "bytes when unpacked", "Split it.")

    def do_keyword(self, pos: int, token: PSKeyword) -> None:
        super().do_keyword(pos, token)
        if token is self.KEYWORD_STREAM:
            self.push(
                *(
                    (at, _Stream(found, self) if type(found) is PDFStream else found)
                    for at, found in self.pop(1)
                )
            )


class _Stream(PDFStream):
    def __init__(self, plain: PDFStream, parser: _Parser) -> None:
        super().__init__(plain.attrs, plain.rawdata or b"", plain.decipher)
        self._parser = parser

    def decode(self) -> None:
        data = self.rawdata or b""
        if self.decipher:
            data = self.decipher(self.objid or 0, self.genno or 0, data, self.attrs)
        for kind, options in self.get_filters():
            self._parser.unpacked += _unpacked_size(kind, data)
            self._parser.check()
            data = PDFStream({"Filter": kind, "DecodeParms": options}, data).get_data()
        self.data, self.rawdata = data, None


def _unpacked_size(kind: object, data: bytes) -> int:
    """Stops counting past the limit."""
    if kind in pdftypes.LITERALS_FLATE_DECODE:
        with suppress(zlib.error):  # It broke off below the limit.
            return len(zlib.decompressobj().decompress(data, MAX_UNPACKED_BYTES + 1))
    if kind in pdftypes.LITERALS_RUNLENGTH_DECODE:
        return len(data) * _LONGEST_RUN
    size = 0
    if kind in pdftypes.LITERALS_LZW_DECODE:
        for piece in LZWDecoder(io.BytesIO(data)).run():
            if (size := size + len(piece)) > MAX_UNPACKED_BYTES:
                break
    return size
