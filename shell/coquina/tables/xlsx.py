"""Writing one XLSX sheet that holds only values.

The spreadsheet libraries either hold every row in memory or leave rows in named temporary files.
This streams them, and has no way to write a formula or a link.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from html import escape
from itertools import islice, product
from string import ascii_uppercase
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

from coquina.tables.cells import TypedCell
from coquina.tables.errors import TableError
from coquina.tables.table import Table
from coquina.tables.target import Sink
from coquina.tables.workbooks import SheetName

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
_EXACT_DIGITS = 15
_MAX_SHEET_BYTES = 2_000_000_000  # A larger one needs ZIP64, which some spreadsheets refuse.
_DAY_ZERO = datetime(1899, 12, 30)
_FIRST_SURE_DAY = 61  # Excel counts a 29 February 1900, and other programs do not.
_DAY = timedelta(days=1)
_FIRST_CUSTOM_FORMAT = 164
_TIME_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
# What XML cannot hold is spelled _x001B_, so text that already looks like that is escaped too.
_UNWRITABLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})"
)

_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_MEDIA = "application/vnd.openxmlformats-"


class XlsxSink(Sink):
    def __init__(self, stream: BinaryIO, name: str, header: Sequence[str], like: Table) -> None:
        self._name = name
        self._check_before_any_work(header, like)
        names = (map("".join, product(ascii_uppercase, repeat=size)) for size in (1, 2, 3))
        self._letters = list(islice((one for some in names for one in some), len(header)))
        self._styles: dict[str, int] = {}
        self._rows = self._bytes = 0
        self._archive = ZipFile(stream, "w", ZIP_DEFLATED, compresslevel=3)
        title = like.layout.name if isinstance(like.layout, SheetName) else ""
        for part, content in _fixed_parts(title).items():
            self._archive.writestr(part, _DECLARATION + content)
        self._sheet = self._archive.open("xl/worksheets/sheet1.xml", "w")
        # In a column of the default width, a date and time shows as #####.
        widths = f'<cols><col min="1" max="{len(header)}" width="20" customWidth="1"/></cols>'
        self._sheet.write(f"{_DECLARATION}<worksheet {_MAIN}>{widths}<sheetData>".encode())
        self.write(list(map(str, header)))

    def _check_before_any_work(self, header: Sequence[str], like: Table) -> None:
        if len(header) > MAX_COLUMNS:
            raise self._too_large(f"{MAX_COLUMNS:,} columns")
        if len(like) >= MAX_ROWS:
            raise self._too_large(f"{MAX_ROWS:,} rows")
        self._check_lengths(header, 0)
        if like.longest_row * 2 > MAX_CELL_CHARACTERS:
            for number, row in enumerate(like.rows(), 1):
                self._check_lengths(row, number)

    def _check_lengths(self, row: Sequence[str], number: int) -> None:
        if max(map(len, row), default=0) * 2 <= MAX_CELL_CHARACTERS:
            return
        for column, cell in enumerate(row, 1):
            # Excel counts an emoji as two.
            if len(cell.encode("utf-16-le", "surrogatepass")) > 2 * MAX_CELL_CHARACTERS:
                where = f"data row {number}" if number else "the header"
                raise self._too_large(
                    f"{MAX_CELL_CHARACTERS:,} characters in a cell ({where}, column {column})"
                )

    def _too_large(self, limit: str) -> TableError:
        return TableError(
            f"Cannot write {self._name}: the table is over XLSX's limit of {limit}. "
            "Name a .csv with -o."
        )

    def write(self, row: list[str]) -> None:
        self._check_lengths(row, self._rows)
        self._rows += 1
        if self._rows > MAX_ROWS:
            raise self._too_large(f"{MAX_ROWS:,} rows")
        number, content = str(self._rows), self._content
        cells = [
            f'<c r="{letter}{number}"{content(cell)}</c>'
            for letter, cell in zip(self._letters, row, strict=True)
            if cell
        ]
        self._bytes += self._sheet.write(f'<row r="{number}">{"".join(cells)}</row>'.encode())
        if self._bytes > _MAX_SHEET_BYTES:
            raise self._too_large("2 GB unpacked")

    def _content(self, cell: str) -> str:
        if isinstance(cell, TypedCell):
            if isinstance(cell.value, bool):
                return f' t="b"><v>{cell.value:d}</v>'
            if number := _as_number(cell):
                code = cell.number_format or _TIME_FORMATS.get(type(cell.value))
                style = self._styles.setdefault(code, len(self._styles) + 1) if code else 0
                return f' s="{style}"><v>{number}</v>'
        space = "" if len(cell.strip()) == len(cell) else ' xml:space="preserve"'
        return f' t="inlineStr"><is><t{space}>{_as_xml(cell)}</t></is>'

    def finish(self) -> None:
        self._sheet.write(b"</sheetData></worksheet>")
        self._sheet.close()
        self._archive.writestr("xl/styles.xml", _DECLARATION + _styles(list(self._styles)))
        self._archive.close()

    def close(self) -> None:
        for part in (self._sheet, self._archive):
            with suppress(OSError):
                part.close()


def _as_xml(text: str) -> str:
    if "_x" in text or not text.isprintable():  # Far quicker than the search.
        text = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    return escape(text, quote=False).replace("\r", "&#13;")


def _as_number(cell: TypedCell) -> str | None:
    """What the sheet stores, or `None` if it could not hold the value exactly."""
    match value := cell.value:
        case float() if math.isfinite(value):
            return repr(value).removesuffix(".0")
        case int() if abs(value) < 10**_EXACT_DIGITS:
            return str(value)
        case int() | Decimal() if cell.number_format or (
            len(Decimal(value).as_tuple().digits) <= _EXACT_DIGITS
        ):
            return str(value)
        case datetime() | time() if value.tzinfo:
            return None
        case date():
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            days = (moment - _DAY_ZERO) / _DAY
            return repr(days) if days >= _FIRST_SURE_DAY else None
        case time():
            return repr((datetime.combine(_DAY_ZERO, value) - _DAY_ZERO) / _DAY)
        case timedelta():
            return repr(value / _DAY)
    return None


def _fixed_parts(title: str) -> dict[str, str]:
    title = re.sub(r"[][:*?/\\\x00-\x1f]", " ", title)[:31].strip(" '") or "Sheet1"
    kinds = {"workbook": "sheet.main", "worksheets/sheet1": "worksheet", "styles": "styles"}
    overrides = "".join(
        f'<Override PartName="/xl/{part}.xml" '
        f'ContentType="{_MEDIA}officedocument.spreadsheetml.{kind}+xml"/>'
        for part, kind in kinds.items()
    )
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{_MEDIA}package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{overrides}</Types>',
        "_rels/.rels": _relationships(officeDocument="xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATIONS}"><sheets>'
        f'<sheet name="{escape(title)}" sheetId="1" r:id="rId1"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": _relationships(
            worksheet="worksheets/sheet1.xml", styles="styles.xml"
        ),
    }


def _relationships(**targets: str) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets.items(), 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'


def _styles(codes: list[str]) -> str:
    numbered = dict(enumerate(codes, _FIRST_CUSTOM_FORMAT))
    formats = "".join(
        f'<numFmt numFmtId="{number}" formatCode="{escape(code)}"/>'
        for number, code in numbered.items()
    )
    plain = 'fontId="0" fillId="0" borderId="0"'
    styles = "".join(
        f'<xf numFmtId="{number}" {plain} xfId="0" applyNumberFormat="1"/>'
        for number in (0, *numbered)
    )
    return (
        f"<styleSheet {_MAIN}>"
        + (f'<numFmts count="{len(codes)}">{formats}</numFmts>' if codes else "")
        + '<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>'
        '<fills count="2"><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        f'<cellStyleXfs count="1"><xf numFmtId="0" {plain}/></cellStyleXfs>'
        f'<cellXfs count="{len(codes) + 1}">{styles}</cellXfs>'
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
        "</styleSheet>"
    )
