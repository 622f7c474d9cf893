"""Text that comes without a declared encoding or a layout."""

import re

from coquina.tables.documents.document import Page, Paragraph
from coquina.tables.documents.errors import Unreadable


def decode(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, compat_names=False, prefer_superset=True)
    if found["encoding"] is None:
        raise Unreadable("it is not text. Save it as UTF-8.")
    return data.decode(found["encoding"]).removeprefix("\ufeff")


def text_page(text: str) -> Page:
    parts = re.sub(r"\r\n?", "\n", text).strip().split("\n\n")
    return Page([Paragraph(part) for part in parts if part.strip()])
