"""Reports that are named .xls so that Excel opens them, but are HTML or Excel 2003's XML."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from inscriptis.html_engine import Inscriptis
from lxml import etree

from coquina.tables.columns import is_blank, matching_columns
from coquina.tables.errors import TableError
from coquina.tables.source import ReadOptions, Source
from coquina.tables.table import MAX_COLUMNS, Contents
from coquina.tables.workbooks import NOTES_SHEET, check_sheet, contents_of, sheet_cell

_SS = "{urn:schemas-microsoft-com:office:spreadsheet}"
_WORKBOOK = re.compile(r"<(\w+:)?workbook\s")
_OPENING_CHARACTERS = 4096
_SAVE = "Open it in Excel, and save it as XLSX."

_Sheets = dict[str, list[list[str]]]


def read(source: Source, options: ReadOptions) -> Contents:
    text = source.text.read().lstrip("\ufeff \t\r\n")
    # Whichever comes first, since an HTML file from Excel describes its workbook in a comment.
    is_xml = _WORKBOOK.search(text[:_OPENING_CHARACTERS].lower().partition("<html")[0])
    try:
        sheets, lesser = (_worksheets if is_xml else _html_tables)(text.encode(), source.name)
    except (etree.LxmlError, ValueError, OverflowError, RecursionError):
        kind = "Excel 2003 XML" if is_xml else "HTML"
        raise TableError(f"{source.name} is {kind}, and is damaged. {_SAVE}") from None
    names = [name for name, rows in sheets.items() if not all(map(is_blank, rows))]
    if not names:
        raise TableError(f"{source.name} is HTML or XML that holds no table. {_SAVE}")
    if options.sheet is None:
        chosen = [name for name in names if name not in lesser] or names
    else:
        chosen = [names[at] for at in matching_columns(names, options.sheet)]
        chosen = chosen or [name for n, name in enumerate(sheets, 1) if str(n) == options.sheet]
    if len(chosen) != 1:
        what = "data in several sheets" if chosen else f'no sheet "{options.sheet}"'
        listed = ", ".join(f'"{name[:60]}"' for name in (chosen or names)[:100])
        raise TableError(f"{source.name} has {what}. Give `sheet` one of {listed}.")
    title = chosen[0] if is_xml or len(sheets) > 1 else None
    return contents_of(sheets[chosen[0]], source.name, title, options)


def _html_tables(data: bytes, name: str) -> tuple[_Sheets, set[str]]:
    """Each table, and the names of those that only lay out a title or the like."""
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    root = etree.fromstring(data, parser)
    if parser.error_log.filter_from_fatals():  # It has then left out the rest.
        raise ValueError("The HTML was not read to its end.")
    sheets, lesser = _Sheets(), set()
    waiting = [] if root is None else [root]
    while waiting:
        if (element := waiting.pop()).tag != "table":
            waiting += reversed(element)
            continue
        rows = [
            list(row.iterchildren("td", "th"))
            for row in element.xpath("tr | *[not(self::table or self::tr)]/tr")
        ]
        is_grid = sum(len(row) > 1 for row in rows) > 1
        if not is_grid and element.find(".//table") is not None:
            waiting += reversed(element)
            continue
        sheets[title := f"Table {len(sheets) + 1}"] = list(_html_rows(rows, name))
        if not is_grid:
            lesser.add(title)
    return sheets, lesser


def _html_rows(rows: list[list[Any]], name: str) -> Iterator[list[str]]:
    """As in a sheet, a cell that spans others leaves them empty."""
    covered_until, size = dict[int, int](), 0
    for number, cells in enumerate(rows):
        row: list[str] = []
        for cell in cells:
            while covered_until.get(len(row), 0) > number:
                row.append("")
            across, down = _span(cell.get("colspan")), _span(cell.get("rowspan"))
            if down > 1:
                covered_until |= dict.fromkeys(range(len(row), len(row) + across), number + down)
            row += [_html_text(cell), *[""] * (across - 1)]
            check_sheet(size + len(row), 0, name)
        size += len(row)
        yield row


def _span(value: str | None) -> int:
    return min(max(int(value), 1), MAX_COLUMNS) if value and value.strip().isdecimal() else 1


def _html_text(cell: Any) -> str:
    if not len(cell):
        return str(cell.text or "").strip()
    cell.tag, cell.tail = "span", None
    return str(Inscriptis(cell).get_text()).strip()


def _worksheets(data: bytes, name: str) -> tuple[_Sheets, set[str]]:
    """Each sheet, and the names of those that are hidden or hold notes."""
    root = etree.fromstring(data, etree.XMLParser(encoding="utf-8", resolve_entities=False))
    codes = {
        shape.getparent().get(_SS + "ID"): shape.get(_SS + "Format")
        for shape in root.iter(_SS + "NumberFormat")
    }
    sheets, lesser = _Sheets(), set()
    for sheet in root.iter(_SS + "Worksheet"):
        title = sheet.get(_SS + "Name") or f"Sheet{len(sheets) + 1}"
        sheets[title] = list(_xml_rows(sheet, codes, name))
        if "Hidden" in sheet.findtext("*/{*}Visible", "") or NOTES_SHEET.fullmatch(title.strip()):
            lesser.add(title)
    return sheets, lesser


def _xml_rows(sheet: Any, codes: dict[str, str], name: str) -> Iterator[list[str]]:
    number = size = 0
    for element in sheet.iter(_SS + "Row"):
        above, number = number, int(element.get(_SS + "Index", number + 1))
        if number > above + 1:
            yield []
        row, column = list[str](), 0
        for cell in element.iterchildren(_SS + "Cell"):
            column = int(cell.get(_SS + "Index", column + 1))
            check_sheet(size + column, 0, name)
            row += [""] * (column - 1 - len(row))
            row.append(_xml_cell(cell.find(_SS + "Data"), codes.get(cell.get(_SS + "StyleID"))))
            column += int(cell.get(_SS + "MergeAcross", 0))
        size += len(row)
        yield row


def _xml_cell(data: Any, code: str | None) -> str:
    if data is None or not (text := "".join(data.itertext())):
        return ""
    match data.get(_SS + "Type"):
        case "Number":
            number = int(text) if text.isdecimal() else float(text)
            return sheet_cell(number, code if code and "0" in code else None)
        case "Boolean":
            return sheet_cell(text.strip() == "1", None)
        case "DateTime":
            return sheet_cell(datetime.fromisoformat(text.strip()), None)
    return text
