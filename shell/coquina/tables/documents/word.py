"""Word files: the paragraphs and tables of the body."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from coquina.tables.documents.document import MAX_UNPACKED_BYTES, Grid, Page, Paragraph, check_limit

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
# Deleted text, a text box's copy for old versions of Word, and tab stops.
_UNSEEN = (f"{_W}del", f"{_W}moveFrom", _FALLBACK, f"{_W}pPr")
_MARKS = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
_WIDEST_TABLE = 63  # Word's own limit


def read_word(path: Path) -> Page:
    import docx

    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    check_limit(unpacked, MAX_UNPACKED_BYTES, "bytes when unpacked", "Split it.")
    # python-docx's own `text` leaves out tracked insertions, form fields and text boxes.
    body = docx.Document(str(path)).element.body
    blocks: list[Paragraph | Grid] = []
    for element in _outermost(body, "p", "tbl"):
        if not (text := _text(element).strip()):
            continue
        blocks.append(_grid(element) if element.tag == f"{_W}tbl" else Paragraph(text))
    has_picture = any(True for _ in body.iter("{*}blip", "{*}imagedata"))
    return Page(blocks, unread=has_picture and not blocks)


def _outermost(parent: Any, *names: str) -> Iterator[Any]:
    for child in parent:
        if child.tag in [_W + name for name in names]:
            yield child
        elif child.tag not in _UNSEEN:
            yield from _outermost(child, *names)


def _text(element: Any) -> str:
    if element.tag in _UNSEEN:
        return ""
    if element.tag == f"{_W}t":
        return element.text or ""
    inner = _MARKS.get(element.tag) or "".join(map(_text, element))
    return inner + "\n" if element.tag == f"{_W}p" else inner


def _grid(table: Any) -> Grid:
    rows = []
    for row in _outermost(table, "tr"):
        cells = [""] * min(row.grid_before, _WIDEST_TABLE)
        for cell in _outermost(row, "tc"):
            cells += [_text(cell).strip()] + [""] * (min(cell.grid_span, _WIDEST_TABLE) - 1)
        rows.append(cells)
    width = max(map(len, rows))
    return Grid([row + [""] * (width - len(row)) for row in rows])
