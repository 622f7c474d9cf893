"""OCR by Azure Document Intelligence, through its own SDK."""

import io
import os
from typing import TYPE_CHECKING

from coquina.tables.documents.document import LOW_CONFIDENCE, Box, Grid, Page, Paragraph, Word
from coquina.tables.documents.errors import OcrError, Unreadable

if TYPE_CHECKING:
    from azure.ai.documentintelligence.models import AnalyzeResult, BoundingRegion, DocumentTable
    from PIL.Image import Image

_ENDPOINT = "AZURE_DOCUMENT_INTELLIGENCE_ENDPOINT"
_KEY = "AZURE_DOCUMENT_INTELLIGENCE_KEY"
_FAULTS_OF_THE_PAGE = (400, 413, 415)


class AzureOcr:
    """Sends each scanned page, unmasked, to Azure's layout model. It needs the `azure` extra.

    `timeout` is how many seconds to wait for one page's analysis.
    """

    def __init__(
        self, endpoint: str | None = None, *, key: str | None = None, timeout: float = 300
    ) -> None:
        self._endpoint = (endpoint or os.environ.get(_ENDPOINT, "")).strip().rstrip("/")
        self._key = (key or os.environ.get(_KEY, "")).strip()
        self._timeout = timeout
        if not (self._endpoint and self._key):
            raise OcrError(f"Azure OCR needs an endpoint and a key. Set {_ENDPOINT} and {_KEY}.")

    def read(self, image: "Image") -> Page:
        picture = io.BytesIO()
        image.save(picture, "JPEG", quality=90)
        picture.seek(0)
        return _page(self._analyse(picture), image.size)

    def _analyse(self, picture: io.BytesIO) -> "AnalyzeResult":
        try:
            from azure.ai.documentintelligence import DocumentIntelligenceClient
            from azure.core.credentials import AzureKeyCredential
            from azure.core.exceptions import AzureError
        except ImportError:
            raise OcrError("Azure OCR needs its SDK: pip install 'coquina[azure]'") from None
        credential = AzureKeyCredential(self._key)
        try:
            with DocumentIntelligenceClient(self._endpoint, credential, retry_total=3) as client:
                poller = client.begin_analyze_document("prebuilt-layout", picture)
                poller.wait(self._timeout)
                if not poller.done():
                    raise OcrError(f"Azure OCR gave no result within {self._timeout:g} seconds.")
                return poller.result()
        except AzureError as error:
            # The service's own message is left out, as it may quote the page.
            status = getattr(error, "status_code", None)
            # An analysis that fails after it was accepted is reported under status 200.
            if status == 200 or status in _FAULTS_OF_THE_PAGE:
                raise Unreadable("Azure OCR could not analyse a page. Try --ocr local.") from None
            cause = f"answered with status {status}" if status else "could not be reached"
            raise OcrError(f"Azure OCR {cause}. Check {_ENDPOINT} and {_KEY}.") from None


def _page(result: "AnalyzeResult", size: tuple[int, int]) -> Page:
    tables = [table for table in result.tables or [] if table.cells and table.spans]
    blocks: list[tuple[int, Paragraph | Grid]] = [(t.spans[0].offset, _grid(t)) for t in tables]
    in_tables = [range(s.offset, s.offset + s.length) for table in tables for s in table.spans]
    for paragraph in result.paragraphs or []:
        offset = paragraph.spans[0].offset if paragraph.spans else 0
        # The service lists every cell as a paragraph too.
        if not any(offset in span for span in in_tables):
            blocks.append(
                (offset, Paragraph(paragraph.content, _place(paragraph.bounding_regions)))
            )
    doubtful = [
        Word(word.content, _box(word.polygon or [0, 0, *size]), word.confidence)
        for page in result.pages
        for word in page.words or []
        if word.confidence < LOW_CONFIDENCE
    ]
    return Page([block for _, block in sorted(blocks, key=lambda pair: pair[0])], size, doubtful)


def _grid(table: "DocumentTable") -> Grid:
    rows = [[""] * table.column_count for _ in range(table.row_count)]
    for cell in table.cells:
        rows[cell.row_index][cell.column_index] = cell.content
    return Grid(rows, _place(table.bounding_regions))


def _place(regions: "list[BoundingRegion] | None") -> Box | None:
    return _box(regions[0].polygon) if regions else None


def _box(polygon: list[float]) -> Box:
    return Box(min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2]))
