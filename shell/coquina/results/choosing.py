"""Picks the one answer in a reply, or says that there is none."""

import re
from typing import Any

from coquina.results.conform import fold
from coquina.results.lenient_json import Unfinished, loads, same
from coquina.results.replies import (
    InvalidReply,
    decoded,
    json_values,
    without_fence,
    without_thinking,
)
from coquina.results.result_type import ResultType

_MOST_WRAPPERS = 4
_DECORATION = re.compile(r"^[\s*`'\"“]+|(?<![\s*`'\"”.])[\s*`'\"”.]+$")
_BARE_ARRAY = re.compile(r"[ `]*\[(?:[ \d-]*\][ `]*)?")
_SCHEMA_WORDS = frozenset({"type", "$ref", "anyOf", "enum", "const"})
_ERROR_FIELDS = frozenset({"error", "errors"})
_ANSWER_FIELDS = frozenset({"answer", "result", "value", "output", "response", "label", "category"})


def choose_answer(text: str, result: ResultType) -> Any:
    """Return the reply's answer as parsed JSON. Two that differ are no answer."""
    values = json_values(text)
    if values and isinstance(values[-1], Unfinished):
        raise InvalidReply("its JSON is incomplete or malformed")
    if any(map(_may_be_prose, values)):
        lines = without_thinking(text).splitlines()
        if not any(_BARE_ARRAY.fullmatch(line) for line in lines):
            values = [value for value in values if not _may_be_prose(value)]
    answers = [answer for value in values for answer in unwrap(value, result)]
    if not answers and values == [{}] and result.is_object:
        return {}
    if not values and not result.is_object and not result.shape.takes_any_text:
        answers = _bare_word(text)
    if not answers:
        raise InvalidReply("it holds no JSON answer of the requested form")
    return agreed(answers, result)


def _may_be_prose(value: Any) -> bool:
    """Tell a checkbox or a citation, such as "[ ]" or "[2]", from an array."""
    return isinstance(value, list) and len(value) < 2 and all(type(v) is int for v in value)


def agreed(answers: list[Any], result: ResultType) -> Any:
    first = answers[0]
    for other in answers[1:]:
        if not same(result.shape.conform(first, str), result.shape.conform(other, str)):
            raise InvalidReply("it gives two different answers")
    return first


def unwrap(value: Any, result: ResultType, depth: int = 0) -> list[Any]:
    """List the answers in one JSON value, looking through wrappers but not at other data."""
    shape = result.shape
    if depth > _MOST_WRAPPERS or isinstance(value, Unfinished) or _is_schema(value):
        return []
    if isinstance(value, list) and "array" not in shape.types and not shape.takes_any_text:
        return [answer for item in value for answer in unwrap(item, result, depth + 1)]
    if not isinstance(value, dict):
        if not result.is_object:
            return [value]
        inner = decoded(value)
        return [] if inner is value else unwrap(inner, result, depth + 1)
    if _reports_error(value, result):
        return []
    if not result.is_object and result.field in value:
        return [value[result.field]]
    in_schema_form = value.get("type") == "object" and isinstance(value.get("properties"), dict)
    if in_schema_form and "properties" not in shape.field_names:
        return unwrap(value["properties"], result, depth + 1)
    if shape.has_free_keys or any(map(shape.fields.match, value)):
        return [value]
    inner_values = [
        inner
        for key, inner in value.items()
        if fold(key) not in _ERROR_FIELDS
        and (
            isinstance(inner, dict | list)
            or result.is_object
            or _may_name_answer(key, value, result)
        )
    ]
    if result.is_object or len(inner_values) == 1:
        return [answer for inner in inner_values for answer in unwrap(inner, result, depth + 1)]
    return []


def _reports_error(value: dict[str, Any], result: ResultType) -> bool:
    """Beside an error that was not asked for, a null or an empty list is no answer."""
    return not result.shape.has_free_keys and any(
        inner and key.lower() in _ERROR_FIELDS and not result.shape.fields.match(key)
        for key, inner in value.items()
    )


def _may_name_answer(key: str, holder: dict[str, Any], result: ResultType) -> bool:
    # A listed value proves itself under any key; {"code": 5} does not.
    return fold(key) in _ANSWER_FIELDS or (len(holder) == 1 and "enum" in result.schema)


def _is_schema(value: Any) -> bool:
    """Tell a schema that the model echoed from an answer."""
    if not isinstance(value, dict) or value.get("type") != "object":
        return False
    fields = value.get("properties")
    return isinstance(fields, dict) and all(
        isinstance(field, dict) and not _SCHEMA_WORDS.isdisjoint(field) for field in fields.values()
    )


def _bare_word(text: str) -> list[Any]:
    """Read a reply that is nothing but a label, number or truth value."""
    word = _DECORATION.sub("", without_fence(without_thinking(text)))
    try:
        return [loads(word)]
    except ValueError:
        return [word] if word else []
