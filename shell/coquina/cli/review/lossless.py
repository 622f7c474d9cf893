"""Refuses a file that holds more than a table, since only the table would be written back."""

import re
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from coquina.errors import ConfigurationError
from coquina.tables import Table
from coquina.tables.formats import FORMAT_OF_SUFFIX, WRITTEN_SUFFIXES
from coquina.tables.workbooks import check_unpacked_size

_EXTRA_PARTS = re.compile(r"xl/(\w*[cC]omments|drawings|media|charts|tables|pivot|vba)")
# By what is at stake: the parts of a workbook to search, and the sign of it there.
_SIGNS = {
    "other sheets": ("xl/workbook.xml", rb"(?s)<(\w+:)?sheet .*<(\w+:)?sheet "),
    "formulas, links or rules": (
        "xl/worksheets/",
        rb"<(\w++:)?(hyperlink|mergeCell|dataValidation|conditionalFormatting"
        # LibreOffice saves a plain TRUE as a formula.
        rb"|f(?![^>]*>(TRUE|FALSE)\(\)<))[ >]",
    ),
    "colours or fonts": (
        "xl/styles.xml",
        rb'(?s)<cellXfs(?:(?!</cellXfs).)*?(font|fill|border)Id="[1-9]',
    ),
    "formatted text": ("xl/sharedStrings.xml", rb"<rPr>"),
}
# Spreadsheet programs add one of these, and our writer adds neither.
_RESAVED = re.compile(r"docProps/|xl/sharedStrings")


def refuse_rich_workbook(path: str) -> None:
    """Check before the file is read. What is no workbook is for the reader to judge."""
    suffix = Path(path).suffix.lower()
    if suffix in FORMAT_OF_SUFFIX and suffix not in WRITTEN_SUFFIXES:
        raise _refusal(path, f"the {suffix} format")
    with suppress(OSError, BadZipFile), ZipFile(path) as book:
        names = book.namelist()
        if not any(map(_RESAVED.match, names)):
            return
        check_unpacked_size(book, path)
        for what, (part, sign) in _SIGNS.items():
            if any(re.search(sign, book.read(name)) for name in names if name.startswith(part)):
                raise _refusal(path, what)
        if any(map(_EXTRA_PARTS.match, names)):
            raise _refusal(path, "comments, pictures, charts or tables")


def refuse_titled(table: Table) -> None:
    if table.has_title:
        raise _refusal(table.name, "rows above its header")


def _refusal(path: str, what: str) -> ConfigurationError:
    return ConfigurationError(
        f"{path} has {what}, which writing decisions into it would lose. Save the labelled table "
        "alone as a CSV file, and review that."
    )
