"""An edge's condition: a comparison of one field with one value. Nothing is ever evaluated."""

import json
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from coquina.errors import ConfigurationError
from coquina.results.conform import Shape
from coquina.results.result_type import ResultType
from coquina.teams.steps import When
from coquina.teams.templates import field_of

_COMPARISON = re.compile(
    r"\s*(\w+(?:\.\w+)*)(?:\s*(==|!=|<=|>=|<|>)\s*|\s+(not in|in|contains)\s+)(\S.*?)\s*"
)
_WORD = re.compile(r"[\w-]+")
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda value, listed: value in listed,
    "not in": lambda value, listed: value not in listed,
    "contains": operator.contains,
}
_TAKING_NULL = ("==", "!=", "in", "not in")
_JSON_TYPES = {bool: {"boolean"}, str: {"string"}, type(None): {"null"}}
_HOW = 'Write FIELD OPERATOR VALUE, such as `amount > 100` or `output == "billing"`.'


Results = Mapping[str | None, ResultType]


def condition(when: When, results: Results) -> Callable[[Any], object]:
    """Return the test of an output. `results` are the types that it is known to have, by client."""
    if callable(when):
        return when
    tests = [_comparison(text, results) for text in ([when] if isinstance(when, str) else when)]
    return lambda output: all(test(output) for test in tests)


def shapes_at(path: Sequence[str], results: Results) -> list[Shape | None]:
    """Return what a field may hold for each client, None if anything. All must have the field."""
    return [_shape_at(path, result, client) for client, result in results.items()]


def _shape_at(path: Sequence[str], result: ResultType, client: str | None) -> Shape | None:
    shape = Shape([{"type": "string"}], {}) if result.is_text else result.shape
    for name in path:
        if shape.has_free_keys:
            return None
        if name not in shape.field_names:
            known = ", ".join(shape.field_names)
            advice = f"Its fields are {known}." if known else "Call the whole of it `output`."
            whose = f" for client {client}" if client else ""
            raise ConfigurationError(f"its output{whose} has no field {name}. {advice}")
        shape = shape.child(name)
    return shape


def _comparison(text: str, results: Results) -> Callable[[Any], bool]:
    if not (match := _COMPARISON.fullmatch(text)):
        raise ConfigurationError(f"`{text}` is not a comparison. {_HOW}")
    path, sign, value = match[1].split("."), match[2] or match[3], _literal(match[4], text)
    path = path[1:] if path[0] == "output" else path
    if isinstance(value, list) != (sign in ("in", "not in")):
        raise ConfigurationError(f"`{text}`: a list such as [a, b] goes with `in` or `not in`.")
    shapes = shapes_at(path, results)
    for each in value if isinstance(value, list) else [value]:
        # A label may be one client's alone.
        problems = [shape and _problem(each, shape, sign) for shape in shapes]
        if problems and all(problems):
            raise ConfigurationError(f"`{text}`: {problems[0]}")
    compare = _OPERATORS[sign]

    def test(output: Any) -> bool:
        found = field_of(output, path)
        # A date is compared as JSON spells it.
        found = found.isoformat() if hasattr(found, "isoformat") else found
        # No Decimal equals the float 19.99.
        found = float(found) if isinstance(found, Decimal) and type(value) is not int else found
        return (found is not None or sign in _TAKING_NULL) and bool(compare(found, value))

    return test


def _literal(written: str, text: str) -> Any:
    if written[0] == "[" and written[-1] == "]":
        members = re.findall(r"\"[^\"]*\"|'[^']*'|[^,\s][^,]*", written[1:-1])
        return [_literal(member.strip(), text) for member in members]
    if len(written) > 1 and written[0] == written[-1] == "'" and "'" not in written[1:-1]:
        return written[1:-1]
    try:
        return json.loads(written.lower() if written in ("True", "False") else written)
    except ValueError:
        if _WORD.fullmatch(written):
            return written
    raise ConfigurationError(f"`{text}` does not end in one value; quote any text. {_HOW}")


def _problem(value: Any, shape: Shape, sign: str) -> str:
    shape = shape.child(None) if sign == "contains" and "array" in shape.types else shape
    types = _JSON_TYPES.get(type(value), {"integer", "number"})
    if shape.types - {"None"} and not types & shape.types and value is not None:
        return f"that field is of type {', '.join(sorted(shape.types))}."
    if isinstance(value, str) and not shape.takes_any_text and shape.listed.match(value) != value:
        return f"that field is never {value!r}."
    return ""
