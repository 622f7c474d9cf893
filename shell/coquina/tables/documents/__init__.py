"""Documents as input: mail, Word files, PDFs and scans, alone or by the folder."""

from coquina.tables.documents.document import (
    Box,
    Document,
    Grid,
    Ocr,
    OcrError,
    Page,
    Paragraph,
    Word,
)
from coquina.tables.documents.files import is_documents, read_document, read_documents
from coquina.tables.documents.ocr import AzureOcr, LocalOcr

__all__ = [
    "AzureOcr",
    "Box",
    "Document",
    "Grid",
    "LocalOcr",
    "Ocr",
    "OcrError",
    "Page",
    "Paragraph",
    "Word",
    "is_documents",
    "read_document",
    "read_documents",
]
