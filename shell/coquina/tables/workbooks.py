"""Spreadsheets: XLSX, XLS and ODS are read, and XLSX is written.

calamine does the reading. It allocates a sheet's whole rectangle at once, and a copy of a shared
text for each cell, so sizes are checked here first. It also reports neither number formats nor
formulas that were never calculated, so a survey of the file finds those.
"""

from __future__ import annotations

import io
import math
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from html import escape
from itertools import chain, islice, product
from string import ascii_uppercase
from typing import IO, TYPE_CHECKING, Any, BinaryIO
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring, iterparse
from zipfile import ZIP_DEFLATED, ZipFile

from coquina.tables.cells import NULL, TypedCell, cell_of, typed, within_row_limit
from coquina.tables.columns import (
    SAMPLE_ROWS,
    count_subheaders,
    find_header,
    is_blank,
    matching_columns,
    no_header,
)
from coquina.tables.errors import TableError
from coquina.tables.margins import Margins
from coquina.tables.source import ReadOptions, Source
from coquina.tables.table import Contents, Table
from coquina.tables.target import Sink
from coquina.tables.xls_trial import Trial, try_to_open

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook


MAX_UNPACKED_BYTES = 2_000_000_000
MAX_PACKING_RATIO = 200
MAX_SHEET_CELLS = 30_000_000
MAX_REPEATED_CHARACTERS = 1_000_000_000
_ALWAYS_UNPACKED_BYTES = 50_000_000
_BLOCK_BYTES = 4096  # So few elements at a time do not wake the garbage collector.

# The formats that a file may use without defining them. Dates are left out: they vary by country.
_BUILT_IN_FORMATS = {"1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%"}
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_PADDED = re.compile(r"0[0-9 -]*[0-9]")
_ZIP_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# With a password, an XLSX file is wrapped in the container of XLS, as a stream of this name.
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le") + bytes(32)

_ByRowAndColumn = dict[int, dict[int, str]]

NOTES_SHEET = re.compile(
    r"read[ _-]?me|about|info(rmation)?|instructions|cover|legend|metadata|hinweise", re.IGNORECASE
)
# Such as 00000 or 000\-00\-0000: postcodes and ids, whose zeros are part of the value.
_PADDING_FORMAT = re.compile(r"0[0 -]*0")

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


@dataclass(frozen=True)
class _Survey:
    """What is known of a sheet's cells. Rows and columns count from 0."""

    number_formats: _ByRowAndColumn = field(default_factory=dict)
    uncalculated: _ByRowAndColumn = field(default_factory=dict)


@dataclass(frozen=True)
class Sheet:
    data: CalamineSheet
    survey: _Survey

    def rows(self) -> Iterator[list[str]]:
        """Every row from A1 on, blank ones too."""
        start, formulas = self.data.start, self.survey.uncalculated
        margin: list[str] = [NULL] * (start[1] if start else 0)
        stored: Iterable[list[Any]] = self.data.iter_rows(preserve_errors=True) if start else []
        number = -1
        for number, values in enumerate(stored):
            codes = self.survey.number_formats.get(number, {})
            row = margin + [
                (value or NULL) if type(value) is str else sheet_cell(value, codes.get(column))
                for column, value in enumerate(values, len(margin))
            ]
            yield self._with_formulas(row, number) if formulas else row
        for later in sorted(formulas):
            if later > number:
                yield self._with_formulas([], later)

    def _with_formulas(self, row: list[str], number: int) -> list[str]:
        for column, formula in self.survey.uncalculated.get(number, {}).items():
            row += [NULL] * (column + 1 - len(row))
            row[column] = formula
        return row


def read(source: Source, options: ReadOptions) -> Contents:
    chosen = open_sheet(source, options.sheet)
    return contents_of(chosen.rows(), source.name, chosen.data.name, options)


def contents_of(
    grid: Iterable[list[str]], name: str, sheet: str | None, options: ReadOptions
) -> Contents:
    """The table among all the rows of a sheet."""
    rows = within_row_limit(grid, name)
    top = list(islice(_without_long_gaps(rows), SAMPLE_ROWS))
    header = find_header(top, options.columns)
    if header is None:
        raise no_header(name)
    names = [str(cell) for cell in top[header.index]]
    # A sheet's rows all have one width, so the header ends with its last name.
    second = top[header.index + 1 :][:1]
    described = second[0] if second and count_subheaders(names, second) else []
    while not names[-1].strip() and is_blank(described[len(names) - 1 :]):
        names.pop()
    margins = Margins()
    below = margins.take_from(names, chain(top[header.index + 1 :], rows), options.columns)
    return Contents(names, below, sheet=sheet, has_title=header.index > 0, margins=margins)


def _without_long_gaps(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    after_blank = True
    for row in rows:
        blank = is_blank(row)
        if not (blank and after_blank):
            yield row
        after_blank = blank


def open_sheet(source: Source, wanted: str | None, fix: str = "Choose one with `sheet`.") -> Sheet:
    """The sheet called `wanted`, or the only one with data. Notes and hidden ones come last."""
    from python_calamine import CalamineWorkbook

    with _reporting_damage(source.name), ExitStack() as stack:
        archive, xls = None, b""
        if (start := source.stream.read(len(_ZIP_SIGNATURE))) == _ZIP_SIGNATURE:
            archive = stack.enter_context(ZipFile(source.stream))
            _check_archive(archive, source.name)
        elif start != _XLS_SIGNATURE:
            raise TableError(
                f"{source.name} is not a spreadsheet, though its name ends in {source.suffix}. "
                "If it is text, rename it to .csv. If not, export it again."
            )
        elif (
            _ENCRYPTED_STREAM in (xls := start + source.stream.read())
            or (trial := try_to_open(xls)) is Trial.ENCRYPTED
        ):
            raise _encrypted(source.name)
        elif trial is Trial.FAILED:
            raise TableError(
                f"{source.name} is damaged, or unpacks to more than the limit of 2 GB. "
                "Open it, delete stray cells far from the table, and save it as XLSX or CSV."
            )
        surveys = _survey_ods(archive, source.name) if archive and _is_ods(archive) else {}
        source.stream.seek(0)
        book = stack.enter_context(CalamineWorkbook.from_filelike(source.stream))

        def load(name: str) -> Sheet:
            survey = surveys.get(name) or _Survey()
            if archive and not _is_ods(archive):
                survey = _survey_xlsx(archive, name, source.name)
            elif xls:
                survey = _survey_xls(xls, name)
            return Sheet(book.get_sheet_by_name(name, load_merged_cells=False), survey)

        for names in _candidates(book, wanted, source.name):
            filled = (sheet for sheet in map(load, names) if not all(map(is_blank, sheet.rows())))
            if first := next(filled, None):
                if others := [sheet.data.name for sheet in filled]:
                    raise TableError(
                        f"{source.name} has data in several sheets: "
                        f"{_listed([first.data.name, *others])}. {fix}"
                    )
                return first
    what = source.name if wanted is None else f'Sheet "{wanted}" of {source.name}'
    raise TableError(f"{what} is empty. It needs a header row and data rows.")


def _candidates(book: CalamineWorkbook, wanted: str | None, name: str) -> list[list[str]]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is None:
        shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        notes = [one for one in shown if NOTES_SHEET.fullmatch(one.strip())]
        hidden = [one for one in names if one not in shown]
        return [[one for one in shown if one not in notes], notes, hidden]
    by_position = [index for index in range(len(names)) if str(index + 1) == wanted]
    if matches := matching_columns(names, wanted) or by_position:
        return [[names[index] for index in matches]]
    raise TableError(f'{name} has no sheet "{wanted}". Give `sheet` one of {_listed(names)}.')


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{name[:60]}"' for name in names[:100])


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    from python_calamine import PasswordError

    try:
        yield
    except (TableError, KeyboardInterrupt, SystemExit):
        raise
    except PasswordError:
        raise _encrypted(name) from None
    except BaseException:  # A panic in calamine is no Exception, and its messages may quote cells.
        raise TableError(
            f"{name} is damaged, encrypted or not a spreadsheet. "
            "Open it, and save it again as XLSX or CSV with no password."
        ) from None


def sheet_cell(value: object, code: str | None) -> str:
    if isinstance(value, bool):
        return typed(str(value).upper(), value)
    if isinstance(value, int | float):
        if value % 1:
            return typed(format(Decimal(repr(value)), "f"), value, code)
        # Past 2**53, `int` would show digits that nobody typed.
        whole = int(value) if abs(value) < 2**53 else int(Decimal(repr(value)))
        # Without a format, Excel shows a long id as 1.23E+11.
        return typed(_padded(whole, code), whole, code or ("0" if abs(whole) >= 10**11 else None))
    if error := getattr(value, "value", None):  # such as #N/A
        return str(error)
    cell = cell_of(value)
    return typed(cell, value, code) if code else cell


def _padded(number: int, code: str | None) -> str:
    if number < 0 or not (shape := code and _padding_shape(code)):
        return str(number)
    digits = list(str(number).zfill(shape.count("0")))
    shown = [digits.pop() if mark == "0" else mark for mark in reversed(shape)]
    return "".join([*digits, *reversed(shown)])


@lru_cache(maxsize=256)
def _padding_shape(code: str) -> str:
    shape = re.sub(r'[\\"]', "", code)
    return shape if _PADDING_FORMAT.fullmatch(shape) else ""


def check_unpacked_size(archive: ZipFile, name: str) -> None:
    unpacked = sum(part.file_size for part in archive.infolist())
    packed = sum(part.compress_size for part in archive.infolist())
    if unpacked > min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED_BYTES, packed * MAX_PACKING_RATIO)):
        raise TableError(
            f"{name} unpacks to {unpacked // 1_000_000:,} MB, over the limit of 2 GB or "
            f"{MAX_PACKING_RATIO} times its size. Save it as CSV."
        )


def _check_archive(archive: ZipFile, name: str) -> None:
    check_unpacked_size(archive, name)
    if _is_ods(archive) and b"encryption-data" in archive.read("META-INF/manifest.xml"):
        raise _encrypted(name)
    # This also catches a part that is larger than it claims.
    if archive.testzip():
        raise ValueError("A part fails its checksum.")


def _is_ods(archive: ZipFile) -> bool:
    return "content.xml" in archive.namelist()


def _encrypted(name: str) -> TableError:
    return TableError(f"{name} is encrypted: it has a password. Save a copy without the password.")


def check_sheet(cells: int, characters: int, name: str) -> None:
    if cells > MAX_SHEET_CELLS:
        raise TableError(
            f"{name} has a sheet that spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
            "Delete stray cells far from the table, or save it as CSV."
        )
    if characters > MAX_REPEATED_CHARACTERS:
        raise TableError(
            f"{name} is over the limit of {MAX_REPEATED_CHARACTERS:,} characters. Save it as CSV."
        )


def _survey_ods(archive: ZipFile, name: str) -> dict[str, _Survey]:
    """Survey each sheet. A row or cell may be repeated at will. Empty ones at the end are free."""
    rows = width = characters = 0
    surveys, survey = {}, _Survey()
    with archive.open("content.xml") as stream:
        for _, element in iterparse(stream):
            if element.tag == _ODS_TABLE + "table":
                surveys[element.get(_ODS_TABLE + "name", "")] = survey
                rows, width, survey = 0, 0, _Survey()
            elif element.tag == _ODS_TABLE + "table-row":
                rows += (down := int(element.get(_ODS_TABLE + "number-rows-repeated", 1)))
                columns, formats = 0, dict[int, str]()
                for cell in element:
                    columns += (across := int(cell.get(_ODS_TABLE + "number-columns-repeated", 1)))
                    if len(cell) or any(key.endswith("value-type") for key in cell.attrib):
                        width = max(width, columns)
                        characters += _text_length(cell) * down * across
                        check_sheet(rows * width, characters, name)
                        # A cell holds its text as shown, which tells a format such as 00000.
                        if _PADDED.fullmatch(shown := "".join(cell.itertext()).strip()):
                            code = re.sub("[0-9]", "0", shown)
                            formats |= dict.fromkeys(range(columns - across, columns), code)
                if formats:
                    survey.number_formats.update(dict.fromkeys(range(rows - down, rows), formats))
                element.clear()
    return surveys


def _survey_xls(workbook: bytes, name: str) -> _Survey:
    """Find the cells with a format such as 00000. A sheet is only read if there is such a one."""
    import xlrd

    survey = _Survey()
    with xlrd.open_workbook(
        file_contents=workbook,
        logfile=io.StringIO(),
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
        ignore_workbook_corruption=True,
    ) as book:
        padding = {
            key: one.format_str
            for key, one in book.format_map.items()
            if _padding_shape(one.format_str or "")
        }
        codes = {
            xf.xf_index: padding[xf.format_key] for xf in book.xf_list if xf.format_key in padding
        }
        if not codes:
            return survey
        sheet = book.sheet_by_name(name)
        for row in range(sheet.nrows):
            styles = (sheet.cell_xf_index(row, column) for column in range(sheet.row_len(row)))
            survey.number_formats[row] = {
                at: codes[xf] for at, xf in enumerate(styles) if xf in codes
            }
    return survey


def _survey_xlsx(archive: ZipFile, sheet: str, name: str) -> _Survey:
    parts = {part.replace("\\", "/").lower(): part for part in archive.namelist()}
    part, codes = _sheet_part_and_formats(archive, parts, sheet)
    lengths = []
    if shared := parts.get("xl/sharedstrings.xml"):
        lengths = list(map(_text_length, _children(archive.open(shared), "*")))
    survey, above = _Survey(), dict[int, str]()
    row = height = width = characters = 0
    for element in _children(archive.open(part), "*/{*}sheetData"):
        row, column, formats = int(element.get("r") or row + 1), 0, {}
        space, digits = element.tag.removesuffix("row"), str(row)
        value = space + "v"
        for cell in element:
            place = cell.get("r", digits)
            letters = place.rstrip("0123456789")
            column = _column_number(letters) if letters else column + 1
            if not len(cell):
                continue
            if column > width:
                width = column
            if row > height or place != letters + digits:
                height = max(height, int(place[len(letters) :] or row))
            if (kind := cell.get("t", "n")) == "s" and lengths:
                characters += lengths[int(index)] if (index := cell.findtext(value)) else 0
            elif kind != "n":
                continue
            elif not cell.findtext(value) and (formula := cell.findtext(space + "f")):
                survey.uncalculated.setdefault(row - 1, {})[column - 1] = "=" + formula
            elif code := codes.get(cell.get("s", "0")):
                formats[column - 1] = code
        if formats:
            # Most rows are formatted like the one above, and can share its record.
            survey.number_formats[row - 1] = above = above if formats == above else formats
        check_sheet(height * width, characters, name)
    return survey


def _children(stream: IO[bytes], parent: str) -> Iterator[Element]:
    """Stream the children of one element. Unlike iterparse, this runs no Python for theirs."""
    builder = TreeBuilder()
    top, parser = builder.start("top", {}), XMLParser(target=builder)
    with stream:
        while block := stream.read(_BLOCK_BYTES):
            parser.feed(block)
            for unfinished in top.iterfind(parent):
                yield from unfinished[:-1]
                del unfinished[:-1]
    parser.close()
    (finished,) = top.iterfind(parent)
    yield from finished


def _text_length(element: Element) -> int:
    return sum(map(len, element.itertext()))


@lru_cache(maxsize=1024)
def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper()[:8]:
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


def _sheet_part_and_formats(
    archive: ZipFile, parts: dict[str, str], sheet: str
) -> tuple[str, dict[str, str]]:
    """Where a sheet is stored, and the number format of each style that has one."""

    def parsed(part: str) -> Element:
        return fromstring(archive.read(parts[part]))

    entry = next(
        entry
        for entry in parsed("xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
        if entry.get("name") == sheet
    )
    link = next(value for key, value in entry.attrib.items() if key.endswith("}id"))
    targets = {one.get("Id"): one.get("Target", "") for one in parsed("xl/_rels/workbook.xml.rels")}
    part = posixpath.normpath(posixpath.join("/xl", targets[link])).lstrip("/").lower()
    styles = parsed("xl/styles.xml") if "xl/styles.xml" in parts else Element("none")
    codes = _BUILT_IN_FORMATS | {
        one.get("numFmtId", ""): one.get("formatCode", "")
        for one in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return parts[part], {
        str(number): codes.get(style.get("numFmtId", "0"), "")
        for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    }


class Writer(Sink):
    """Writes one sheet that holds only values.

    The spreadsheet libraries either hold every row in memory or leave rows in named temporary
    files. This streams them, and has no way to write a formula or a link.
    """

    has_margins = True

    def __init__(self, stream: BinaryIO, name: str, header: Sequence[str], like: Table) -> None:
        self._name = name
        self._check_before_any_work(header, like)
        names = (map("".join, product(ascii_uppercase, repeat=size)) for size in (1, 2, 3))
        self._letters = list(islice((one for some in names for one in some), len(header)))
        self._styles: dict[str, int] = {}
        self._rows = self._bytes = 0
        self._archive = ZipFile(stream, "w", ZIP_DEFLATED, compresslevel=3)
        for part, content in _fixed_parts(like.sheet or "").items():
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
            "Name a .csv with `output`."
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
