"""OCR in this process, with the models that ship inside RapidOCR."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from coquina.tables.documents.document import Box, Page, Word
from coquina.tables.documents.errors import OcrError, Unreadable
from coquina.tables.documents.layout import lay_out

if TYPE_CHECKING:
    from PIL.Image import Image

_MODELS = {"Det": "*_det_*.onnx", "Cls": "*_cls_*.onnx", "Rec": "*_rec_*.onnx"}
_SHORTEST_RULE = 1.3  # line heights: longer than any letter's stroke


class LocalOcr:
    """Reads printed text, and sends nothing anywhere. It needs the `ocr` extra.

    Positions refer to the straightened page. A word has the confidence of its stretch of text.
    """

    def read(self, image: "Image") -> Page:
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
    longest = sorted(map(_box, boxes), key=lambda b: b.left - b.right - b.height)[:3]
    crops = [image.crop(box).rotate(90 * sideways, expand=True) for box in longest]

    def legibility(turn: int) -> float:
        options = {"use_det": False, "use_cls": False, "use_rec": True}
        results = [_engine()(crop.rotate(turn), **options) for crop in crops]
        return float(sum(result.scores[0] for result in results))

    return legibility(180) > legibility(0)


def _words(found: Any) -> Iterator[Word]:
    if not getattr(found, "txts", None):
        return
    for text, score, outline, parts in zip(
        found.txts, found.scores, found.boxes, found.word_results, strict=True
    ):
        whole = _box(outline)
        # A part is a word in plain English text, and otherwise a single character.
        boxes = [_box(corners) for part, _, corners in parts for _ in part.strip()]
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


def _box(corners: Any) -> Box:
    return Box.around(Box(float(x), float(y), float(x), float(y)) for x, y in corners)
