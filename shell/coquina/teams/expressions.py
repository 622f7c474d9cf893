"""What a team's file may write in place of code: edges' conditions and steps' templates."""

import json
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from typing import Any

from coquina.errors import ConfigurationError
from coquina.loop.items import as_text
from coquina.results.result_type import ResultType
from coquina.results.schema import Shape
from coquina.teams.steps import Source, State, When

BUILT_IN = ("input", "previous")

_REFERENCE = re.compile(r"\{\{\s*([\w-]+(?:\.[\w-]+)*)\s*\}\}")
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


def references(source: Source | None) -> list[list[str]]:
    """List each reference as its name and the fields after it."""
    found = _REFERENCE.findall(source) if isinstance(source, str) else ()
    return [reference.split(".") for reference in found]


def rendered(source: Source, state: State) -> Any:
    """A template that is one reference gives the value itself. Values are never templates."""
    if not isinstance(source, str):
        return source(state)
    if whole := _REFERENCE.fullmatch(source.strip()):
        return _look_up(whole[1], state)

    def written(reference: re.Match[str]) -> str:
        value = _look_up(reference[1], state)
        return "" if value is None else as_text(value)

    return _REFERENCE.sub(written, source)


def field_of(value: Any, path: Iterable[str]) -> Any:
    """Follow entries or public attributes. A field that is absent is None."""
    for name in path:
        if isinstance(value, Mapping):
            value = value.get(name)
        else:
            value = None if name.startswith("_") else getattr(value, name, None)
    return value.value if isinstance(value, Enum) else value


def _look_up(reference: str, state: State) -> Any:
    name, *path = reference.split(".")
    if name in BUILT_IN:
        return field_of(getattr(state, name), path)
    return field_of(
        state.outputs[name] if name in state.outputs else state.variables.get(name), path
    )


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
