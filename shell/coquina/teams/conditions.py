"""An edge's condition: a comparison of one field with one value. Nothing is ever evaluated."""

import json
import operator
import re
from collections.abc import Callable, Sequence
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
_JSON_TYPES = {bool: {"boolean"}, str: {"string"}, type(None): {"null"}}
_HOW = 'Write FIELD OPERATOR VALUE, such as `amount > 100` or `output == "billing"`.'


def condition(when: When, result: ResultType | None) -> Callable[[Any], object]:
    """Return the test of an output. `result` is the output's type, if that is known."""
    if callable(when):
        return when
    tests = [_comparison(text, result) for text in ([when] if isinstance(when, str) else when)]
    return lambda output: all(test(output) for test in tests)


def shape_at(path: Sequence[str], result: ResultType | None) -> Shape | None:
    """Return what a field may hold, or None if anything. Raise if there is no such field."""
    if result is None:
        return None
    if result.is_text and not path:
        return Shape([{"type": "string"}], {})
    shape = Shape([{"type": "string"}], {}) if result.is_text else result.shape
    for name in path:
        if shape.has_free_keys:
            return None
        if name not in shape.field_names:
            known = ", ".join(shape.field_names)
            advice = f"Its fields are {known}." if known else "Call the whole of it `output`."
            raise ConfigurationError(f"its output has no field {name}. {advice}")
        shape = shape.child(name)
    return shape


def _comparison(text: str, result: ResultType | None) -> Callable[[Any], bool]:
    if not (match := _COMPARISON.fullmatch(text)):
        raise ConfigurationError(f"`{text}` is not a comparison. {_HOW}")
    path, sign, value = match[1].split("."), match[2] or match[3], _literal(match[4], text)
    path = path[1:] if path[0] == "output" else path
    if isinstance(value, list) != (sign in ("in", "not in")):
        raise ConfigurationError(f"`{text}`: a list such as [a, b] goes with `in` or `not in`.")
    if shape := shape_at(path, result):
        held = shape.child(None) if sign == "contains" and "array" in shape.types else shape
        for each in value if isinstance(value, list) else [value]:
            _check_value(each, held, text)
    compare = _OPERATORS[sign]

    def test(output: Any) -> bool:
        found = field_of(output, path)
        # A date is compared as JSON spells it.
        found = found.isoformat() if hasattr(found, "isoformat") else found
        return bool(compare(found, value)) if found is not None or sign in ("==", "!=") else False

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


def _check_value(value: Any, shape: Shape, text: str) -> None:
    types = _JSON_TYPES.get(type(value), {"integer", "number"})
    if shape.types - {"None"} and not types & shape.types and value is not None:
        raise ConfigurationError(
            f"`{text}`: that field is of type {', '.join(sorted(shape.types))}."
        )
    if isinstance(value, str) and not shape.takes_any_text and shape.listed.match(value) != value:
        raise ConfigurationError(f"`{text}`: that field is never {value!r}.")
