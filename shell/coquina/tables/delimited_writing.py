"""Writing rows as CSV or TSV."""

import csv
import re
from collections.abc import Sequence
from typing import BinaryIO

from coquina.tables.errors import printable
from coquina.tables.sink import Sink
from coquina.tables.table import Table

# A plain negative number is no formula, and is a common label.
_FORMULA_START = re.compile(r"(?!-\d+(?:\.\d+)?\Z)(?:[\t\r\n]|[\s\x00]*[-=+@－＝＋＠])")
# Narrower, since it alters the user's own cells: "+44 20 7946" and "- a point" can do nothing.
_ACTIVE_FORMULA = re.compile(r"[\s\x00]*+(?:[=＝]|[-+@－＋＠].*?(?:[A-Za-z]\s*+\(|\|))", re.DOTALL)


def without_formulas(cells: Sequence[str]) -> list[str]:
    return ["'" + cell if _FORMULA_START.match(cell) else cell for cell in cells]


class _Utf8Stream:
    """Unlike `io.TextIOWrapper`, this never closes the stream, which may be standard output."""

    def __init__(self, stream: BinaryIO, *, bom: bool) -> None:
        self._stream = stream
        self._prefix = "\ufeff" if bom else ""

    def write(self, text: str) -> None:
        self._stream.write((self._prefix + text).encode(errors="backslashreplace"))
        self._prefix = ""


class DelimitedSink(Sink):
    def __init__(self, stream: BinaryIO, header: Sequence[str], like: Table, suffix: str) -> None:
        separator = "\t" if suffix == ".tsv" else ";" if like.separator == ";" else ","
        # Without the mark, Excel reads UTF-8 as the local code page.
        bom = like.encoding not in ("utf-8", "ascii", None)
        self._to_terminal = stream.isatty()
        # In any other format such a cell was text, and here a spreadsheet would run it.
        self._was_text = not like.is_delimited
        self._csv = csv.writer(_Utf8Stream(stream, bom=bom), delimiter=separator)
        self.write(list(header))

    def write(self, row: list[str]) -> None:
        if self._was_text:
            row = ["'" + cell if _ACTIVE_FORMULA.match(cell) else cell for cell in row]
        self._csv.writerow(map(printable, row) if self._to_terminal else row)
