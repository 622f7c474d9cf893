"""An agent's results as an Arrow column whose type does not depend on the rows."""

import json
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_jsonable_python

from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.outcome import Outcome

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
