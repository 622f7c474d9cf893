"""A worker's side: one agent, given one block of rows after another."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_jsonable_python

from coquina.batch.agent import BatchAgent
from coquina.batch.columns import RESULT_COLUMNS, frame_items, with_results
from coquina.batch.ray.limiter import paced_by
from coquina.batch.stoppages import Stoppages
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.loop.base import Shell
from coquina.loop.definition import definition_of
from coquina.loop.options import RunOptions
from coquina.outcome import Outcome
from coquina.tables.columns import added_names
from coquina.tables.frames import Frame

AnyAgent = BatchAgent[Any, Any]
Column = str | Sequence[str] | None

_SCALARS = {
    "string": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
}
_UNSTORABLE = Failure(FailureKind.INVALID_REPLY, "The answer does not fit the column's type.")
_MISFITS = (pa.ArrowException, OverflowError, ValueError)


class _NoArrowType(Exception):
    pass


class ValueColumn:
    """Results keep their shape where Arrow has a type for it, and are JSON text otherwise."""

    def __init__(self, annotation: Any) -> None:
        try:
            schema = TypeAdapter(annotation).json_schema(mode="serialization")
        except PydanticUserError:
            raise ConfigurationError(
                "A dataset cannot hold this agent's results. Give it a result type that pydantic "
                "can write as JSON."
            ) from None
        try:
            self._type = _arrow_type(schema, schema.get("$defs", {}))
        except _NoArrowType:
            self._type = None

    def array(self, values: list[Any]) -> pa.Array:
        if self._type is not None:
            return pa.array(values, self._type)
        texts = [None if v is None else json.dumps(v, ensure_ascii=False) for v in values]
        return pa.array(texts, pa.string())

    def storable(self, outcomes: list[Outcome[Any]]) -> list[Outcome[Any]]:
        """Fail the rows that Arrow refuses, such as a huge integer, rather than the job."""
        if self._holds(outcomes):
            return outcomes
        return [o if self._holds([o]) else replace(o, failure=_UNSTORABLE) for o in outcomes]

    def _holds(self, outcomes: list[Outcome[Any]]) -> bool:
        try:
            self.array(to_jsonable_python([outcome.value for outcome in outcomes if outcome]))
        except _MISFITS:
            return False
        return True


def _arrow_type(schema: Any, definitions: dict[str, Any]) -> pa.DataType:
    if not isinstance(schema, dict):
        raise _NoArrowType
    if "$ref" in schema:
        # Taken out on the way down, so that a type that holds itself finds no definition.
        inner = dict(definitions)
        return _arrow_type(inner.pop(schema["$ref"].rpartition("/")[2], None), inner)
    choices = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    if len(kinds := {_arrow_type(each, definitions) for each in choices}) == 1:
        return kinds.pop()
    kind = schema.get("type")
    if kind == "array" and "prefixItems" not in schema:
        return pa.list_(_arrow_type(schema.get("items"), definitions))
    if schema.get("properties") and not schema.get("additionalProperties"):
        fields = schema["properties"].items()
        return pa.struct([(name, _arrow_type(each, definitions)) for name, each in fields])
    if isinstance(kind, str) and kind in _SCALARS:
        return _SCALARS[kind]
    raise _NoArrowType


class _ArrowFrame(Frame):
    def __init__(self, table: pa.Table, values: ValueColumn) -> None:
        self._table, self._values = table, values
        self.header = list(table.column_names)

    def cells(self, index: int, limit: int | None = None) -> list[Any]:
        values = self._table.column(index)[:limit].to_pylist()
        return [None if isinstance(v, float) and v != v else v for v in values]

    def obvious_text_column(self) -> str:
        return self.header[self._text_column()]

    def extended(self, columns: Mapping[str, list[Any]]) -> pa.Table:
        """Add the result columns, typed alike in every block, even one whose rows all failed."""
        values, *rest = columns.values()
        arrays = [self._values.array(values)] + [
            pa.array(cells, pa.float64() if name == "confidence" else pa.string())
            for name, cells in zip(RESULT_COLUMNS[1:], rest, strict=True)
        ]
        table = self._table
        for name, array in zip(added_names(self.header, list(columns)), arrays, strict=True):
            table = table.append_column(name, array)
        return table


class Worker:
    """What Ray calls with each block. Its agent lasts, so an outage is not met anew each time."""

    def __init__(
        self,
        agent: AnyAgent | Callable[[], AnyAgent],
        column: Column,
        options: RunOptions,
        limiter: Any,
    ) -> None:
        self._agent = paced_by(built(agent), limiter)
        self._definition = self._agent.coquina_definition
        self._column, self._options, self._stoppages = column, options, Stoppages()
        self._values = ValueColumn(self._definition.output_type)

    def __call__(self, block: pa.Table) -> pa.Table:
        frame = _ArrowFrame(block, self._values)
        items = frame_items(frame, self._column, self._definition.item_type)
        outcomes = self._agent.run_sync(items, stoppages=self._stoppages, **self._options)
        return with_results(frame, self._values.storable(outcomes), self._definition.value_column)


def built(agent: object) -> AnyAgent:
    """Return the agent, or the one that the function makes, if it can be run on workers."""
    made = agent() if callable(agent) and not isinstance(agent, Shell) else agent
    if not isinstance(made, BatchAgent):
        raise ConfigurationError(
            f"Expected a BatchAgent, or a function that returns one, not {type(made).__name__}."
        )
    if definition_of(made).budget is not None:
        raise ConfigurationError(
            "A `budget` cannot be shared between workers, so it would be exceeded. Leave it out."
        )
    return made


def settled_column(agent: AnyAgent, samples: list[pa.Table], column: Column) -> Column:
    """Check the first rows, and choose the text column once, so that blocks cannot differ."""
    definition, rows = definition_of(agent), pa.concat_tables(samples, promote_options="permissive")
    frame = _ArrowFrame(rows, ValueColumn(definition.output_type))
    if column is None and definition.item_type in (None, str):
        column = frame.obvious_text_column()
    frame_items(frame, column, definition.item_type)
    return column
