"""Text that comes without a declared encoding or a layout."""

import re

from coquina.tables.documents.document import Page, Paragraph
from coquina.tables.documents.errors import Unreadable
from coquina.tables.source import is_damaged_utf8


def decode(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, compat_names=False, prefer_superset=True)
    if (encoding := "utf-8" if is_damaged_utf8(data) else found["encoding"]) is None:
        raise Unreadable("it is not text. Save it as UTF-8.")
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "ignore").count("\n") + 1
        raise Unreadable(f"line {line} has a byte that is not valid {encoding}. Mend it.") from None


def text_page(text: str) -> Page:
    parts = re.sub(r"\r\n?", "\n", text).strip().split("\n\n")
    return Page([Paragraph(part) for part in parts if part.strip()])
