"""A look inside XLSX and ODS files, for what calamine does not tell.

It allocates a sheet's whole rectangle at once, so sizes are checked here first. It also reports
neither number formats nor formulas that were never calculated.
"""

import posixpath
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from coquina.tables.errors import TableError

MAX_UNPACKED_BYTES = 2_000_000_000
MAX_PACKING_RATIO = 200
MAX_SHEET_CELLS = 30_000_000
_ALWAYS_UNPACKED_BYTES = 50_000_000

# The formats that a file may use without defining them. Dates are left out: they vary by country.
_BUILT_IN_FORMATS = {"1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%"}
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

ByRowAndColumn = defaultdict[int, dict[int, str]]


@dataclass(frozen=True)
class Survey:
    """What is known of a sheet's cells. Rows and columns count from 0."""

    number_formats: ByRowAndColumn = field(default_factory=lambda: defaultdict(dict))
    uncalculated: ByRowAndColumn = field(default_factory=lambda: defaultdict(dict))


def check_archive(archive: ZipFile, name: str) -> None:
    unpacked = sum(part.file_size for part in archive.infolist())
    packed = sum(part.compress_size for part in archive.infolist())
    if unpacked > min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED_BYTES, packed * MAX_PACKING_RATIO)):
        raise TableError(
            f"{name} unpacks to {unpacked // 1_000_000:,} MB, over the limit of 2 GB or "
            f"{MAX_PACKING_RATIO} times its size. Save it as CSV."
        )
    if "content.xml" in archive.namelist() and b"encryption-data" in archive.read(
        "META-INF/manifest.xml"
    ):
        raise encrypted(name)
    # This also catches a part that is larger than it claims.
    if archive.testzip():
        raise ValueError("A part fails its checksum.")
    if "content.xml" in archive.namelist():
        _check_ods_sheets(archive, name)


def encrypted(name: str) -> TableError:
    return TableError(f"{name} is encrypted. Save a copy without the password.")


def _check_cells(count: int, name: str) -> None:
    if count > MAX_SHEET_CELLS:
        raise TableError(
            f"{name} has a sheet that spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
            "Delete stray cells far from the table, or save it as CSV."
        )


def _check_ods_sheets(archive: ZipFile, name: str) -> None:
    """A row or cell may ask to be repeated any number of times. Empty ones at the end are free."""
    rows = width = 0
    with archive.open("content.xml") as stream:
        for _, element in iterparse(stream):
            if element.tag == _ODS_TABLE + "table":
                rows = width = 0
            elif element.tag == _ODS_TABLE + "table-row":
                rows += int(element.get(_ODS_TABLE + "number-rows-repeated", 1))
                columns = 0
                for cell in element:
                    columns += int(cell.get(_ODS_TABLE + "number-columns-repeated", 1))
                    if len(cell) or any(key.endswith("value-type") for key in cell.attrib):
                        width = max(width, columns)
                        _check_cells(rows * width, name)
                element.clear()


def survey_xlsx(archive: ZipFile, sheet: str, name: str) -> Survey:
    part, codes = _sheet_part_and_formats(archive, sheet)
    survey = Survey()
    row = height = width = 0
    with archive.open(part) as stream:
        for _, element in iterparse(stream):
            if not element.tag.endswith("}row"):
                continue
            space = element.tag.removesuffix("row")
            row, column = int(element.get("r") or row + 1), 0
            for cell in element:
                place = cell.get("r", "")
                letters = place.rstrip("0123456789")
                column = _column_number(letters) if letters else column + 1
                if not len(cell):
                    continue
                height = max(height, int(place[len(letters) :] or row))
                width = max(width, column)
                if cell.get("t", "n") != "n":
                    continue
                if not cell.findtext(space + "v") and (formula := cell.findtext(space + "f")):
                    survey.uncalculated[row - 1][column - 1] = "=" + formula
                elif code := codes.get(cell.get("s", "0")):
                    survey.number_formats[row - 1][column - 1] = code
            _check_cells(height * width, name)
            element.clear()
    return survey


@lru_cache(maxsize=1024)
def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper()[:8]:
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


def _sheet_part_and_formats(archive: ZipFile, sheet: str) -> tuple[str, dict[str, str]]:
    """Where a sheet is stored, and the number format of each style that has one."""
    parts = {part.replace("\\", "/").lower(): part for part in archive.namelist()}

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
