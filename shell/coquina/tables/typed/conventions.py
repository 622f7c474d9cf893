"""Deciding from a whole column whether the day comes first, and what the decimal mark is."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from coquina.tables.errors import TableError
from coquina.tables.typed.dates import read_datetime
from coquina.tables.typed.numbers import read_number
from coquina.tables.typed.record import CellError


@dataclass(frozen=True)
class Convention:
    """Two ways to write a value, which `read` takes as `True` and `False`."""

    read: Callable[[str, bool], object]
    may_differ: re.Pattern[str]
    names: dict[bool, str]
    options: str
    proves_nothing: re.Pattern[str] | None = None


DATE_ORDER = Convention(
    read_datetime,
    may_differ=re.compile(r"^(?!\d{4}-\d\d-)"),
    names={True: "the day first", False: "the month first"},
    options="day_first=True or day_first=False",
    # 24-03-15 may well start with its year.
    proves_nothing=re.compile(r"\d\d-\d\d-\d\d(?!\d)"),
)
DECIMAL_MARK = Convention(
    read_number,
    may_differ=re.compile("[.,]"),
    names={True: "a decimal comma", False: "a decimal point"},
    options='decimal="," or decimal="."',
)


class Evidence:
    """The first rows of a column that speak for each way, or that could be read in both."""

    def __init__(self, convention: Convention) -> None:
        self._convention = convention
        self._proofs: dict[bool, int] = {}
        self._doubt: int | None = None

    def add(self, text: str, row: int) -> None:
        convention = self._convention
        if not convention.may_differ.search(text):
            return
        readings = {}
        for way in (True, False):
            try:
                readings[way] = convention.read(text, way)
            except CellError:
                continue
        if not readings or readings.get(True) == readings.get(False):
            return
        weak = convention.proves_nothing and convention.proves_nothing.match(text)
        if len(readings) == 2 or weak:
            self._doubt = self._doubt or row
        else:
            self._proofs.setdefault(True in readings, row)

    def decide(self, column: str) -> bool:
        """The way that the column is written. `column` names it in an error."""
        names, options = self._convention.names, self._convention.options
        if len(self._proofs) == 2:
            raise TableError(
                f"{column}: data row {self._proofs[True]} has {names[True]}, but data row "
                f"{self._proofs[False]} has {names[False]}. Correct the file, or pass {options} "
                "to flag the rows that do not fit."
            )
        if self._doubt and not self._proofs:
            raise TableError(
                f"{column}: data row {self._doubt} could have {names[True]} or {names[False]}, "
                f"and no other row settles it. Pass {options}."
            )
        return True in self._proofs
