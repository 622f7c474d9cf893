"""The way in for one file: a path becomes a `Document`."""

import stat
from pathlib import Path

from coquina.tables.documents.azure_ocr import AzureOcr
from coquina.tables.documents.document import Document, Ocr
from coquina.tables.documents.errors import (
    MAX_FILE_BYTES,
    OcrError,
    Unreadable,
    check_limit,
    naming,
    parsing,
)
from coquina.tables.documents.local_ocr import LocalOcr
from coquina.tables.documents.mail import parse_mail
from coquina.tables.documents.pdf import read_pdf
from coquina.tables.documents.plain import decode, text_page
from coquina.tables.documents.scans import IMAGE_SUFFIXES, read_image
from coquina.tables.documents.word import read_word

_KINDS = {
    ".txt": "text",
    ".md": "text",
    ".eml": "a mail message",
    ".docx": "a Word file",
    ".pdf": "a PDF",
} | dict.fromkeys(IMAGE_SUFFIXES, "an image")


def read_document(path: str | Path, *, ocr: Ocr | str | None = None) -> Document:
    """Read a text file, mail message, Word file, PDF or image. Bad input raises `TableError`.

    `ocr` reads images, and PDF pages without a text layer: "local" (the default), "azure", or an
    engine. A remote engine sees those pages unmasked.
    """
    with naming(path):
        return load(Path(path), choose_engine(ocr))


def choose_engine(ocr: Ocr | str | None) -> Ocr:
    if ocr is None or ocr == "local":
        return LocalOcr()
    if ocr == "azure":
        return AzureOcr()
    if isinstance(ocr, str):
        raise OcrError(f'There is no OCR engine "{ocr}". Give --ocr local or azure.')
    return ocr


def check_file(path: Path) -> None:
    with parsing("a file"):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("it is not a regular file.")
        path.open("rb").close()
    check_limit(status.st_size, MAX_FILE_BYTES, "bytes", "Split it.")


def load(path: Path, engine: Ocr) -> Document:
    suffix = path.suffix.lower()
    if suffix not in _KINDS:
        raise Unreadable("it is not a .txt, .md, .eml, .docx, PDF or image file.")
    check_file(path)
    with parsing(_KINDS[suffix]):
        if suffix == ".pdf":
            return Document(list(read_pdf(path, engine)))
        if suffix in IMAGE_SUFFIXES:
            return Document(list(read_image(path, engine)))
        if suffix == ".docx":
            return Document([read_word(path)])
        data = path.read_bytes()
        return Document([text_page(parse_mail(data).text if suffix == ".eml" else decode(data))])
