"""One field of the user's model: what its column may be called, and how its cells are read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import is_dataclass
from datetime import date, datetime, time
from decimal import Decimal
from difflib import get_close_matches
from enum import Enum
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pydantic
from pydantic import AliasChoices, AliasPath, BaseModel, TypeAdapter
from pydantic_core import from_json

from coquina.tables.cells import TypedCell
from coquina.tables.columns import list_columns
from coquina.tables.errors import TableError
from coquina.tables.table import Table
from coquina.tables.typed.values import (
    BOOLEANS,
    DATE_ORDER,
    DECIMAL_MARK,
    EMPTY,
    OPEN_ENDED,
    CellError,
    as_integer,
    plain,
    read_datetime,
    read_number,
    read_time,
)

_LONGEST_VALUE = 200
# In a union, the first of these that applies is used.
_KINDS: dict[str, tuple[type, ...]] = {
    "text": (str, bytes),
    "datetime": (
        *(datetime, pydantic.AwareDatetime, pydantic.NaiveDatetime),
        *(pydantic.PastDatetime, pydantic.FutureDatetime),
    ),
    "date": (date, pydantic.PastDate, pydantic.FutureDate),
    "time": (time,),
    "decimal": (Decimal,),
    "float": (float,),
    "boolean": (bool,),
    "integer": (int,),
    "json": (Sequence, AbstractSet, Mapping, BaseModel),
}
_CONVENTIONS = {
    **dict.fromkeys(("date", "datetime"), DATE_ORDER),
    **dict.fromkeys(("decimal", "float", "integer"), DECIMAL_MARK),
}


class NoValue(Enum):
    BLANK = "blank"
    OPEN_ENDED = "open_ended"


class Field:
    """A field of the user's model.

    pydantic knows it as `input_name`. `way` is its column's side of `convention`.
    """

    def __init__(self, model: type[BaseModel], name: str) -> None:
        self.name = name
        self._config = model.model_config
        self.info = model.model_fields[name]
        self.aliases = _aliases(self.info.validation_alias)
        self.input_name = self.aliases[0] if self.aliases else name
        members = list(_union_members(self.info.annotation))
        self.nullable = NoneType in members or Any in members
        spellings = [pair for member in members for pair in _spellings(member)]
        self._exact_choices = dict(reversed(spellings))
        self._choices = _unambiguous(spellings)
        self._kind = _kind([m for m in members if m is not NoneType and not _spellings(m)])
        self.convention = _CONVENTIONS.get(self._kind)
        self.way = False

    def read(self, cell: str) -> object:
        """What pydantic is given for the cell, or a `NoValue`. Raises `CellError`."""
        trimmed = cell.strip()
        if not trimmed:
            return NoValue.BLANK
        if self._kind == "text":
            return cell
        if trimmed in self._exact_choices:
            return self._exact_choices[trimmed]
        text = comparable(trimmed)
        if self._choices and (key := _choice_key(text)) in self._choices:
            return self._choices[key]
        if text in EMPTY:
            return NoValue.BLANK
        if text.replace(".", "") in OPEN_ENDED and (self.convention or text == "n/a"):
            return NoValue.OPEN_ENDED
        # A number that was stored as one is spelt with a point, whatever its column's text has.
        return self._convert(trimmed, text, self.way and not isinstance(cell, TypedCell))

    def _convert(self, cell: str, text: str, way: bool) -> object:
        match self._kind:
            case "datetime":
                return read_datetime(text, way)
            case "date":
                return read_datetime(text, way).date()
            case "time":
                return read_time(text)
            case "decimal":
                return read_number(text, way)
            case "float":
                return float(read_number(text, way))
            case "integer":
                return as_integer(read_number(text, way))
            case "boolean" if text in BOOLEANS:
                return BOOLEANS[text]
            case "boolean" | "choice":
                raise CellError(f"not_a_{self._kind}")
            case "json":
                try:
                    return from_json(cell)
                except ValueError:
                    raise CellError("not_json") from None
        return cell

    def validate_alone(self, value: object) -> object:
        """Apply the field's own type and constraints, for a row that makes no model."""
        return self._adapter.validate_python((value,), strict=False)[0]

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        annotation: Any = self.info.annotation
        if self.info.metadata:
            annotation = Annotated[annotation, *self.info.metadata]
        # The tuple lets the config through: pydantic refuses one for a bare nested model.
        return TypeAdapter(tuple[annotation], config=self._config)


def comparable(cell: str) -> str:
    """The text that the parsers see. An overlong cell becomes one that none of them accepts."""
    return plain(cell) if len(cell) <= _LONGEST_VALUE else "…"


def _aliases(alias: str | AliasPath | AliasChoices | None) -> list[str]:
    if isinstance(alias, AliasChoices):
        return [name for choice in alias.choices for name in _aliases(choice)]
    if isinstance(alias, AliasPath):
        return [str(alias.path[0])] if len(alias.path) == 1 else []
    return [alias] if alias else []


def _union_members(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _union_members(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from _union_members(member)
    elif inner := getattr(annotation, "__supertype__", getattr(annotation, "__value__", None)):
        yield from _union_members(inner)  # NewType, or a `type` statement
    else:
        yield annotation


def _kind(members: Sequence[Any]) -> str:
    if not members:
        return "choice"
    if Any in members:
        return "text"
    classes = [cls for member in members if isinstance(cls := get_origin(member) or member, type)]
    for kind, bases in _KINDS.items():
        if any(issubclass(cls, bases) for cls in classes):
            return kind
    return "json" if any(map(is_dataclass, classes)) else "other"


def _spellings(member: Any) -> list[tuple[str, object]]:
    """How each value of an enum or a literal may be written."""
    if get_origin(member) is Literal:
        return [(str(getattr(value, "value", value)), value) for value in get_args(member)]
    if isinstance(member, type) and issubclass(member, Enum):
        return [*((str(value.value), value) for value in member), *member.__members__.items()]
    return []


def _unambiguous(spellings: Sequence[tuple[str, object]]) -> dict[str, object]:
    meanings: dict[str, set[object]] = {}
    for spelling, value in spellings:
        meanings.setdefault(_choice_key(plain(spelling)), set()).add(value)
    return {key: values.pop() for key, values in meanings.items() if len(values) == 1}


def _choice_key(text: str) -> str:
    # Only between letters: "A-" is not "A", and "1-2" is not "12".
    return re.sub(r"(?<=[^\W\d])[ _-]+(?=[^\W\d])", "", text)


def match_columns(table: Table, fields: Sequence[Field]) -> dict[Field, int]:
    """Each field's column. A field with a default may have none."""
    keys = [_bare_name(name) for name in table.header]
    aliases = {_bare_name(alias) for field in fields for alias in field.aliases}
    columns = {}
    for field in fields:
        names = {_bare_name(alias) for alias in field.aliases} | (
            {_bare_name(field.name)} - aliases
        )
        matches = [index for index, key in enumerate(keys) if key in names]
        if len(matches) > 1:
            raise TableError(
                f'{table.name} has {len(matches)} columns for the field "{field.name}": '
                f"{list_columns(table.header, matches)}. Rename all but one."
            )
        if matches:
            columns[field] = matches[0]

    missing = [field for field in fields if field not in columns and field.info.is_required()]
    if missing or not columns:
        unused = {key: index for index, key in enumerate(keys) if index not in columns.values()}
        wanted = ", ".join(_with_suggestion(field, table, unused) for field in missing or fields)
        raise TableError(
            f"{table.name} has no column for {wanted}. Its columns are "
            f"{list_columns(table.header, range(len(keys)))}. Rename one, or give the field an "
            "alias or a default."
        )
    return columns


def _bare_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", plain(name)) or name.strip()


def _with_suggestion(field: Field, table: Table, unused: dict[str, int]) -> str:
    close = get_close_matches(_bare_name(field.input_name), unused, n=1)
    hint = f" (did you mean {list_columns(table.header, [unused[close[0]]])}?)" if close else ""
    return f'"{field.input_name}"{hint}'
