"""A table's rows as records of a user's model."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ValidationError

from coquina.tables.cells import TypedCell
from coquina.tables.columns import is_blank, list_columns
from coquina.tables.formats import read_table
from coquina.tables.table import Table
from coquina.tables.typed.fields import Field, NoValue, comparable, match_columns
from coquina.tables.typed.values import (
    DATE_ORDER,
    DECIMAL_MARK,
    CellError,
    Convention,
    Evidence,
    currencies_of,
)

__all__ = ["Problem", "Record", "Records", "read_records"]


DecimalMark = Literal[".", ","]
ModelT = TypeVar("ModelT", bound=BaseModel)
_ADDED_COLUMN = re.compile(r"(coquina_)*column_\d+")


@dataclasses.dataclass(frozen=True)
class Problem:
    """What is wrong with a field, or with the whole row if `field` is `None`. Holds no value.

    `kind` is a short code, such as "not_a_date" or "blank", or else pydantic's type of error.
    """

    field: str | None
    kind: str

    def __str__(self) -> str:
        return f"{self.field or 'the row'}: {self.kind}"


@dataclasses.dataclass(frozen=True)
class Record(Generic[ModelT]):
    """A row, good or bad. Its repr shows no cell.

    Attributes:
        row: The position among the data rows, from 1. Empty rows are not counted.
        cells: The row as written, in the order of `Records.header`.
        value: The model, or `None` if there are problems.
        fields: The value of each field that has no problem, by its name.
        open_ended: The fields that are `None` because their cell says "ongoing" or the like.
    """

    row: int
    cells: tuple[str, ...] = dataclasses.field(repr=False)
    value: ModelT | None = dataclasses.field(repr=False)
    fields: Mapping[str, Any] = dataclasses.field(repr=False)
    problems: tuple[Problem, ...] = ()
    open_ended: frozenset[str] = frozenset()

    @property
    def ok(self) -> bool:
        """Whether the row has no problem. It is also the record's truth value."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def read_records(
    path: str | Path,
    model: type[ModelT],
    *,
    day_first: bool | Mapping[str, bool] | None = None,
    decimal: DecimalMark | Mapping[str, DecimalMark] | None = None,
    mixed_currencies: bool = False,
    columns: Sequence[str] = (),
    **table_options: Any,
) -> "Records[ModelT]":
    """Read a table's rows into `model`, with flat memory. Other keywords go to `read_table`.

    `day_first` and `decimal` hold for all columns, or map field names to values. Without them
    each column is decided by its own cells. A column that cannot be decided or matched raises
    `TableError` here; a bad cell only gives its row a problem. So does an amount in another
    currency than most of its column, unless `mixed_currencies`.
    """
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise TypeError("read_records needs a subclass of pydantic.BaseModel as its model.")
    model.model_rebuild()
    fields = [Field(model, name) for name in model.model_fields]
    given = _given_ways(fields, DATE_ORDER, day_first, {True: True, False: False})
    given |= _given_ways(fields, DECIMAL_MARK, decimal, {",": True, ".": False})
    names = [name for field in fields for name in (field.name, *field.aliases)]
    table = read_table(path, columns=[*columns, *names], **table_options)
    try:
        return Records(table, model, fields, given, mixed_currencies)
    except BaseException:
        table.close()
        raise


def _given_ways(
    fields: Sequence[Field], convention: Convention, option: object, ways: Mapping[object, bool]
) -> dict[str, bool]:
    if option is None:
        return {}
    names = [field.name for field in fields if field.convention is convention]
    chosen = option if isinstance(option, Mapping) else dict.fromkeys(names, option)
    if any(name not in names or value not in ways for name, value in chosen.items()):
        raise ValueError(
            f"Pass {convention.options}, or a mapping with such a value for any of the fields "
            f"{names}."
        )
    return {name: ways[value] for name, value in chosen.items()}


class Records(Generic[ModelT]):
    """A file's records, made by `read_records`. Iterate as often as needed, then close it.

    Attributes:
        header: The column names as written.
        columns: The name of each field's column. A field that has none is left out.
    """

    def __init__(
        self,
        table: Table,
        model: type[ModelT],
        fields: Sequence[Field],
        given: Mapping[str, bool],
        mixed_currencies: bool,
    ) -> None:
        self._table = table
        self._model = model
        self._fields = fields
        self._indexes = match_columns(table, fields)
        self._names = {
            key: field.name for field in fields for key in (field.input_name, *field.aliases)
        }
        self.header = table.header
        self.columns = {field.name: table.header[i] for field, i in self._indexes.items()}
        self._width = len(self.header)
        while table.overlong_rows and _ADDED_COLUMN.fullmatch(self.header[self._width - 1]):
            if self._width - 1 in self._indexes.values():
                break
            self._width -= 1
        self._decide_conventions(given)
        self._currencies = {} if mixed_currencies else self._main_currencies()

    def _main_currencies(self) -> dict[Field, frozenset[str]]:
        """The commonest currency of each column that has more than one."""
        counts = {
            f: Counter[frozenset[str]]() for f in self._indexes if f.convention is DECIMAL_MARK
        }
        for cells in self._table.rows() if counts else ():
            for field, count in counts.items():
                if named := currencies_of(comparable(cells[self._indexes[field]])):
                    count[named] += 1
        mixed = {f: count for f, count in counts.items() if len(count) > 1}
        # Each sign narrows it down, so that $ goes with USD or with CAD, but not with both.
        return {
            field: reduce(lambda main, named: main & named or main, dict(count.most_common()))
            for field, count in mixed.items()
        }

    def _decide_conventions(self, given: Mapping[str, bool]) -> None:
        undecided = {}
        for field in self._indexes:
            if field.name in given:
                field.way = given[field.name]
            elif field.convention:
                undecided[field] = Evidence(field.convention)
        for row, cells in enumerate(self._table.rows() if undecided else (), 1):
            if is_blank(cells[self._width :]):
                for field, evidence in undecided.items():
                    if not isinstance(cell := cells[self._indexes[field]], TypedCell):
                        evidence.add(comparable(cell.strip()), row)
        for field, evidence in undecided.items():
            column = list_columns(self.header, [self._indexes[field]])
            field.way = evidence.decide(f"{self._table.name}, {column}")

    def __iter__(self) -> Iterator[Record[ModelT]]:
        for row, cells in enumerate(self._table.rows(), 1):
            if is_blank(cells[self._width :]):
                yield self._record(row, tuple(cells))
            else:
                # An unquoted separator has shifted some cells, and nothing says which.
                yield Record(row, tuple(cells), None, {}, (Problem(None, "extra_cells"),))

    def _record(self, row: int, cells: tuple[str, ...]) -> Record[ModelT]:
        inputs, problems, open_ended = self._read_cells(cells)
        try:
            value = self._model.model_validate(inputs, strict=False, by_alias=True, by_name=True)
        except ValidationError as error:
            problems += self._further_problems(error, problems)
        except (TypeError, KeyError, AttributeError):
            # The model's validators need not cope with the gap that a bad cell has left.
            if not problems:
                raise
        else:
            if not problems:
                fields = {field.name: getattr(value, field.name) for field in self._fields}
                return Record(row, cells, value, fields, (), open_ended)
        return Record(row, cells, None, self._usable(inputs, problems), tuple(problems), open_ended)

    def _read_cells(
        self, cells: Sequence[str]
    ) -> tuple[dict[str, object], list[Problem], frozenset[str]]:
        inputs: dict[str, object] = {}
        problems = []
        open_ended = set()
        for field, index in self._indexes.items():
            try:
                value = field.read(cells[index])
            except CellError as error:
                problems.append(Problem(field.name, error.kind))
                continue
            named = field in self._currencies and currencies_of(comparable(cells[index]))
            if named and named.isdisjoint(self._currencies[field]):
                problems.append(Problem(field.name, "other_currency"))
            elif not isinstance(value, NoValue):
                inputs[field.input_name] = value
            elif value is NoValue.BLANK and not field.info.is_required():
                continue
            elif not field.nullable:
                problems.append(Problem(field.name, value.value))
            else:
                inputs[field.input_name] = None
                if value is NoValue.OPEN_ENDED:
                    open_ended.add(field.name)
        return inputs, problems, frozenset(open_ended)

    def _further_problems(self, error: ValidationError, known: Sequence[Problem]) -> list[Problem]:
        """One per field. Only the error's type is kept: its message may quote the cell."""
        kinds: dict[str | None, str] = {}
        for detail in error.errors():
            name = self._names.get(str(detail["loc"][0])) if detail["loc"] else None
            kinds.setdefault(name, detail["type"])
        # A check of the whole row says nothing when one of its cells was left out.
        skipped = {problem.field for problem in known} | ({None} if known else set())
        return [Problem(name, kind) for name, kind in kinds.items() if name not in skipped]

    def _usable(self, inputs: Mapping[str, object], problems: Sequence[Problem]) -> dict[str, Any]:
        bad = {problem.field for problem in problems}
        usable = {}
        for field in self._fields:
            if field.name in bad:
                continue
            if field.input_name in inputs:
                try:
                    usable[field.name] = field.validate_alone(inputs[field.input_name])
                except ValidationError:
                    continue  # it passed only with the help of the model's own validators
            elif not field.info.default_factory_takes_validated_data:
                usable[field.name] = field.info.get_default(call_default_factory=True)
        return usable

    def __len__(self) -> int:
        return len(self._table)

    def close(self) -> None:
        """Free the rows' temporary file. Records that were read stay usable, but no more can be."""
        self._table.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
