"""Documents as input: mail, Word files, PDFs and scans, alone or by the folder."""

from coquina.tables.documents.azure_ocr import AzureOcr
from coquina.tables.documents.document import Box, Document, Grid, Ocr, Page, Paragraph, Word
from coquina.tables.documents.errors import OcrError
from coquina.tables.documents.items import is_documents, read_documents
from coquina.tables.documents.local_ocr import LocalOcr
from coquina.tables.documents.reading import read_document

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
