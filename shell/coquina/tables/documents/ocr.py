"""Pictures of pages, and the OCR engines that read them."""

import io
import math
import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from coquina.tables.documents.document import (
    LOW_CONFIDENCE,
    MAX_PAGES,
    MAX_PIXELS,
    Box,
    Grid,
    Ocr,
    OcrError,
    Page,
    Paragraph,
    Unreadable,
    Word,
    check_limit,
)
from coquina.tables.documents.layout import lay_out

if TYPE_CHECKING:
    from azure.ai.documentintelligence.models import AnalyzeResult, BoundingRegion, DocumentTable
    from PIL.Image import Image


IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp"})
LONGEST_SIDE = 4_000
# Named, because Pillow would hand PostScript under any file name to Ghostscript.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")

_MODELS = {"Det": "*_det_*.onnx", "Cls": "*_cls_*.onnx", "Rec": "*_rec_*.onnx"}
_SHORTEST_RULE = 1.3  # line heights: longer than any letter's stroke

_ENDPOINT = "AZURE_DOCUMENT_INTELLIGENCE_ENDPOINT"
_API_KEY = "AZURE_DOCUMENT_INTELLIGENCE_KEY"
_FAULTS_OF_THE_PAGE = (400, 413, 415)


def check_pixels(width: int, height: int) -> None:
    check_limit(width * height, MAX_PIXELS, "pixels a page", "Scan it at 300 dpi.")


def read_scan(image: "Image", engine: Ocr) -> Page:
    page = engine.read(image)
    return replace(page, unread=page.unread or not page.blocks)


def read_image(path: Path, engine: Ocr) -> Iterator[Page]:
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError:
        check_pixels(MAX_PIXELS + 1, 1)
        raise
    with image:
        # In other formats, further frames are animation or previews.
        count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        check_limit(count, MAX_PAGES, "pages", "Split it.")
        for index in range(count):
            image.seek(index)
            check_pixels(*image.size)
            yield read_scan(_on_paper(image), engine)


def _on_paper(image: "Image") -> "Image":
    """The picture as a viewer shows it: upright, and white where it is transparent."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        image = image.convert("I").point(lambda level: level / 256)
    image = image.convert("RGBA")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


class LocalOcr:
    """Reads printed text, and sends nothing anywhere. It needs the `ocr` extra.

    Positions refer to the straightened page. A word has the confidence of its stretch of text.
    """

    def read(self, image: "Image") -> Page:
        """Read one picture, turned upright first. Without the extra, this raises `OcrError`."""
        image = _straighten(image)
        found = _engine()(image, use_det=True, use_cls=False, use_rec=True, return_word_box=True)
        words = list(_words(found))
        if not words:
            return Page([], image.size)
        height = median(word.box.height for word in words)
        return lay_out(words, list(_rules(image, height)), image.size)


@cache
def _engine() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import rapidocr
        from rapidocr import RapidOCR
    except ImportError:
        raise OcrError("Reading a scan needs an extra: pip install 'coquina[ocr]'") from None
    # Given no path, RapidOCR would download a model that is missing or has changed.
    folder = Path(rapidocr.__file__).with_name("models")
    paths = {task: min(folder.glob(pattern), default=None) for task, pattern in _MODELS.items()}
    if None in paths.values():
        raise Unreadable("the OCR models are missing. Run: pip install --force-reinstall rapidocr")
    models = {f"{task}.model_path": str(path) for task, path in paths.items()}
    # A score of 0 keeps doubtful text, so that it is reported rather than dropped.
    return RapidOCR(params={**models, "Global.log_level": "critical", "Global.text_score": 0.0})


def _straighten(image: "Image") -> "Image":
    """Turn the page until its lines of text are level and the right way up."""
    from PIL.Image import Resampling

    small = image.copy()
    small.thumbnail((1000, 1000))
    boxes = getattr(_engine()(small, use_det=True, use_cls=False, use_rec=False), "boxes", None)
    if boxes is None or not len(boxes):
        return image
    # Each stretch of text votes with its long side, so short ones count for little.
    sides = [max(box[1] - box[0], box[3] - box[0], key=lambda s: math.hypot(*s)) for box in boxes]
    across, down = (sum(s[axis] * math.hypot(*s) ** 2 for s in sides) for axis in (0, 1))
    angle = math.degrees(math.atan2(down, across))
    if _is_upside_down(small, boxes, sideways=abs(angle) > 45):
        angle += 180
    return image.rotate(angle, Resampling.BICUBIC, expand=True, fillcolor="white")


def _is_upside_down(image: "Image", boxes: Any, *, sideways: bool) -> bool:
    """Whether the longest stretches of text are more legible when turned over."""
    longest = sorted(map(_box_of_corners, boxes), key=lambda b: b.left - b.right - b.height)[:3]
    crops = [image.crop(box).rotate(90 * sideways, expand=True) for box in longest]

    def legibility(degrees: int) -> float:
        options = {"use_det": False, "use_cls": False, "use_rec": True}
        results = [_engine()(crop.rotate(degrees), **options) for crop in crops]
        return float(sum(result.scores[0] for result in results))

    return legibility(180) > legibility(0)


def _words(found: Any) -> Iterator[Word]:
    if not getattr(found, "txts", None):
        return
    for text, score, outline, parts in zip(
        found.txts, found.scores, found.boxes, found.word_results, strict=True
    ):
        whole = _box_of_corners(outline)
        # A part is a word in plain English text, and otherwise a single character.
        boxes = [_box_of_corners(corners) for part, _, corners in parts for _ in part.strip()]
        start = 0
        for word in text.split():
            box = Box.around(boxes[start : start + len(word)] or [whole])
            yield Word(word, box._replace(top=whole.top, bottom=whole.bottom), float(score))
            start += len(word)


def _rules(image: "Image", line_height: float) -> Iterator[Box]:
    import cv2
    import numpy as np

    grey = cv2.GaussianBlur(np.asarray(image.convert("L")), (3, 3), 0)
    ink = cv2.adaptiveThreshold(
        grey, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 25, 15
    )
    length = round(_SHORTEST_RULE * line_height) + 1
    for shape in ((1, 2 * length), (length, 1)):
        strokes = cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones(shape, np.uint8))
        for contour in cv2.findContours(strokes, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(contour)
            if width > height:
                yield Box(left, top + height / 2, left + width, top + height / 2)
            else:
                yield Box(left + width / 2, top, left + width / 2, top + height)


def _box_of_corners(corners: Any) -> Box:
    return Box.around(Box(float(x), float(y), float(x), float(y)) for x, y in corners)


class AzureOcr:
    """Sends each scanned page, unmasked, to Azure's layout model. It needs the `azure` extra.

    `timeout` is how many seconds to wait for one page's analysis.
    """

    def __init__(
        self, endpoint: str | None = None, *, key: str | None = None, timeout: float = 300
    ) -> None:
        self._endpoint = (endpoint or os.environ.get(_ENDPOINT, "")).strip().rstrip("/")
        self._api_key = (key or os.environ.get(_API_KEY, "")).strip()
        self._timeout = timeout
        if not (self._endpoint and self._api_key):
            raise OcrError(
                f"Azure OCR needs an endpoint and a key. Set {_ENDPOINT} and {_API_KEY}."
            )

    def read(self, image: "Image") -> Page:
        """Send one picture to Azure, and wait for its text. Each call is billed.

        A service that cannot be reached, refuses the key or takes too long raises `OcrError`.
        """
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
        credential = AzureKeyCredential(self._api_key)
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
                raise Unreadable("Azure OCR could not analyse a page. Try local OCR.") from None
            cause = f"answered with status {status}" if status else "could not be reached"
            raise OcrError(f"Azure OCR {cause}. Check {_ENDPOINT} and {_API_KEY}.") from None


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
        Word(word.content, _box_of_polygon(word.polygon or [0, 0, *size]), word.confidence)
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
    return _box_of_polygon(regions[0].polygon) if regions else None


def _box_of_polygon(polygon: list[float]) -> Box:
    return Box(min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2]))
