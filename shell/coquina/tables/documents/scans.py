"""Pictures of pages, on their way to an OCR engine."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from coquina.tables.documents.document import Ocr, Page
from coquina.tables.documents.errors import MAX_PAGES, MAX_PIXELS, check_limit

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp"})
LONGEST_SIDE = 4_000
# Named, because Pillow would hand PostScript under any file name to Ghostscript.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")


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
