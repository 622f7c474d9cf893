"""Reading XLSX, XLS and ODS: choosing a sheet, and turning its values into cells."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile

from coquina.tables.cells import NULL, cell_of, typed, within_row_limit
from coquina.tables.columns import matching_columns
from coquina.tables.errors import TableError
from coquina.tables.formats import ZIP_SIGNATURE
from coquina.tables.header import SAMPLE_ROWS, find_header, is_blank, no_header
from coquina.tables.source import Source
from coquina.tables.survey import Survey, check_archive, encrypted, is_ods, survey_ods, survey_xlsx
from coquina.tables.table import Contents
from coquina.tables.xls_trial import fails_to_open

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_NOTES_SHEET = re.compile(
    r"read[ _-]?me|about|info(rmation)?|instructions|cover|legend|metadata|hinweise", re.IGNORECASE
)
# Such as 00000 or 000\-00\-0000: postcodes and ids, whose zeros are part of the value.
_PADDING_FORMAT = re.compile(r"0[0 -]*0")


@dataclass(frozen=True)
class SheetName:
    name: str


@dataclass(frozen=True)
class Sheet:
    data: CalamineSheet
    survey: Survey

    def rows(self) -> Iterator[list[str]]:
        """Every row from A1 on, blank ones too."""
        start, formulas = self.data.start, self.survey.uncalculated
        margin: list[str] = [NULL] * (start[1] if start else 0)
        stored: Iterable[list[Any]] = self.data.iter_rows(preserve_errors=True) if start else []
        number = -1
        for number, values in enumerate(stored):
            codes = self.survey.number_formats.get(number, {})
            row = margin + [
                (value or NULL) if type(value) is str else _cell(value, codes.get(column))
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


def read_workbook(source: Source, expected: Sequence[str], sheet: str | None) -> Contents:
    chosen = open_sheet(source, sheet)
    rows = within_row_limit(chosen.rows(), source.name)
    top = list(islice(_without_long_gaps(rows), SAMPLE_ROWS))
    header = find_header(top, expected)
    if header is None:
        raise no_header(source.name)
    names = [str(cell) for cell in top[header.index]]
    # A sheet's rows all have one width, so the header ends with its last name.
    while not names[-1].strip():
        names.pop()
    below = chain(top[header.index + 1 :], rows)
    return Contents(names, below, layout=SheetName(chosen.data.name), has_title=header.index > 0)


def _without_long_gaps(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    after_blank = True
    for row in rows:
        blank = is_blank(row)
        if not (blank and after_blank):
            yield row
        after_blank = blank


def open_sheet(source: Source, wanted: str | None, fix: str = "Choose one with --sheet.") -> Sheet:
    """The sheet called `wanted`, or the only one with data. Notes and hidden ones come last."""
    from python_calamine import CalamineWorkbook

    with _reporting_damage(source.name), ExitStack() as stack:
        archive = None
        if (start := source.stream.read(len(ZIP_SIGNATURE))) == ZIP_SIGNATURE:
            archive = stack.enter_context(ZipFile(source.stream))
            check_archive(archive, source.name)
        elif fails_to_open(start + source.stream.read()):
            raise TableError(
                f"{source.name} is damaged, or unpacks to more than the limit of 2 GB. "
                "Open it, delete stray cells far from the table, and save it as XLSX or CSV."
            )
        surveys = survey_ods(archive, source.name) if archive and is_ods(archive) else {}
        source.stream.seek(0)
        book = stack.enter_context(CalamineWorkbook.from_filelike(source.stream))

        def load(name: str) -> Sheet:
            survey = surveys.get(name) or Survey()
            if archive and not is_ods(archive):
                survey = survey_xlsx(archive, name, source.name)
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
        notes = [one for one in shown if _NOTES_SHEET.fullmatch(one.strip())]
        hidden = [one for one in names if one not in shown]
        return [[one for one in shown if one not in notes], notes, hidden]
    by_position = [index for index in range(len(names)) if str(index + 1) == wanted]
    if matches := matching_columns(names, wanted) or by_position:
        return [[names[index] for index in matches]]
    raise TableError(f'{name} has no sheet "{wanted}". Give --sheet one of {_listed(names)}.')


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
        raise encrypted(name) from None
    except BaseException:  # A panic in calamine is no Exception, and its messages may quote cells.
        raise TableError(
            f"{name} is damaged, encrypted or not a spreadsheet. "
            "Open it, and save it again as XLSX or CSV with no password."
        ) from None


def _cell(value: object, code: str | None) -> str:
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
