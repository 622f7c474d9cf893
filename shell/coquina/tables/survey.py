"""A look inside XLSX and ODS files, for what calamine does not tell.

It allocates a sheet's whole rectangle at once, and a copy of a shared text for each cell, so sizes
are checked here first. It also reports neither number formats nor formulas that were never
calculated.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring, iterparse
from zipfile import ZipFile

from coquina.tables.errors import TableError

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

ByRowAndColumn = dict[int, dict[int, str]]


@dataclass(frozen=True)
class Survey:
    """What is known of a sheet's cells. Rows and columns count from 0."""

    number_formats: ByRowAndColumn = field(default_factory=dict)
    uncalculated: ByRowAndColumn = field(default_factory=dict)


def check_unpacked_size(archive: ZipFile, name: str) -> None:
    unpacked = sum(part.file_size for part in archive.infolist())
    packed = sum(part.compress_size for part in archive.infolist())
    if unpacked > min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED_BYTES, packed * MAX_PACKING_RATIO)):
        raise TableError(
            f"{name} unpacks to {unpacked // 1_000_000:,} MB, over the limit of 2 GB or "
            f"{MAX_PACKING_RATIO} times its size. Save it as CSV."
        )


def check_archive(archive: ZipFile, name: str) -> None:
    check_unpacked_size(archive, name)
    if is_ods(archive) and b"encryption-data" in archive.read("META-INF/manifest.xml"):
        raise encrypted(name)
    # This also catches a part that is larger than it claims.
    if archive.testzip():
        raise ValueError("A part fails its checksum.")


def is_ods(archive: ZipFile) -> bool:
    return "content.xml" in archive.namelist()


def encrypted(name: str) -> TableError:
    return TableError(f"{name} is encrypted. Save a copy without the password.")


def _check_sheet(cells: int, characters: int, name: str) -> None:
    if cells > MAX_SHEET_CELLS:
        raise TableError(
            f"{name} has a sheet that spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
            "Delete stray cells far from the table, or save it as CSV."
        )
    if characters > MAX_REPEATED_CHARACTERS:
        raise TableError(
            f"{name} is over the limit of {MAX_REPEATED_CHARACTERS:,} characters. Save it as CSV."
        )


def survey_ods(archive: ZipFile, name: str) -> dict[str, Survey]:
    """Survey each sheet. A row or cell may be repeated at will. Empty ones at the end are free."""
    rows = width = characters = 0
    surveys, survey = {}, Survey()
    with archive.open("content.xml") as stream:
        for _, element in iterparse(stream):
            if element.tag == _ODS_TABLE + "table":
                surveys[element.get(_ODS_TABLE + "name", "")] = survey
                rows, width, survey = 0, 0, Survey()
            elif element.tag == _ODS_TABLE + "table-row":
                rows += (down := int(element.get(_ODS_TABLE + "number-rows-repeated", 1)))
                columns, formats = 0, dict[int, str]()
                for cell in element:
                    columns += (across := int(cell.get(_ODS_TABLE + "number-columns-repeated", 1)))
                    if len(cell) or any(key.endswith("value-type") for key in cell.attrib):
                        width = max(width, columns)
                        characters += _text_length(cell) * down * across
                        _check_sheet(rows * width, characters, name)
                        # A cell holds its text as shown, which tells a format such as 00000.
                        if _PADDED.fullmatch(shown := "".join(cell.itertext()).strip()):
                            code = re.sub("[0-9]", "0", shown)
                            formats |= dict.fromkeys(range(columns - across, columns), code)
                if formats:
                    survey.number_formats.update(dict.fromkeys(range(rows - down, rows), formats))
                element.clear()
    return surveys


def survey_xlsx(archive: ZipFile, sheet: str, name: str) -> Survey:
    parts = {part.replace("\\", "/").lower(): part for part in archive.namelist()}
    part, codes = _sheet_part_and_formats(archive, parts, sheet)
    lengths = []
    if shared := parts.get("xl/sharedstrings.xml"):
        lengths = list(map(_text_length, _children(archive.open(shared), "*")))
    survey, above = Survey(), dict[int, str]()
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
        _check_sheet(height * width, characters, name)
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
