"""Cells that are text to callers, and remember the typed value that they were read from."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time
from decimal import Decimal

from coquina.tables.errors import TableError

# Room for a mail of 25 MB, whose inline images grow by a third as text.
MAX_ROW_CHARACTERS = 40_000_000

# NaN and Infinity are not JSON, but Python writes them, and what came in goes out.
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|NaN|-?Infinity")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")
_quoted = json.JSONEncoder(ensure_ascii=False).encode


class TypedCell(str):
    """The text of a number, date, boolean, null or nested value.

    Writers use `value`. Any edit gives a plain `str`, so a replaced value cannot survive.
    """

    __slots__ = ("number_format", "value")
    value: object
    number_format: str | None

    def __reduce__(self) -> tuple[object, ...]:
        """Rows wait in pickles, and the default way takes twice as long."""
        return typed, (str(self), self.value, self.number_format)


def typed(text: str, value: object, number_format: str | None = None) -> TypedCell:
    cell = TypedCell(text)
    cell.value = value
    cell.number_format = number_format
    return cell


NULL = typed("", None)
# A key that a JSON record lacks. Unlike a sentinel object, `...` keeps its identity in a pickle.
ABSENT = typed("", ...)


def is_nothing(cell: str) -> bool:
    return isinstance(cell, TypedCell) and (cell.value is None or cell.value is ...)


def cell_of(value: object) -> str:
    """The cell for a value of any type."""
    if isinstance(value, str):
        return value
    return NULL if value is None else typed(_text_of(value), value)


def _text_of(value: object) -> str:
    match value:
        case bool():
            return "true" if value else "false"
        case Decimal():
            return format(value, "f")
        case datetime():
            return value.isoformat(" ")
        case date() | time():
            return value.isoformat()
        case bytes():
            # Some exports store text as bytes. As base64, it would pass masking unread.
            text = value.decode(errors="replace")
            return base64.b64encode(value).decode() if _NOT_TEXT.search(text) else text
        case dict():
            pairs = (f"{_quoted(key)}: {as_json(cell_of(item))}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        case list() | tuple():
            return "[" + ", ".join(as_json(cell_of(item)) for item in value) + "]"
    return str(value)


def as_json(cell: str) -> str:
    """A cell as JSON. A number keeps its spelling; one shown as 007 becomes a string."""
    if isinstance(cell, TypedCell):
        if is_nothing(cell):
            return "null"
        match cell.value:
            case bool():
                return cell.lower()
            case dict() | list() | tuple():
                return cell
            case int() | float() | Decimal() if _JSON_NUMBER.fullmatch(cell):
                return cell
    return _quoted(cell)


def within_row_limit(rows: Iterable[list[str]], name: str) -> Iterator[list[str]]:
    for number, row in enumerate(rows, 1):
        if sum(map(len, row)) > MAX_ROW_CHARACTERS:
            raise TableError(
                f"{name}, row {number}: the row is over the limit of "
                f"{MAX_ROW_CHARACTERS:,} characters. Shorten it."
            )
        yield row
