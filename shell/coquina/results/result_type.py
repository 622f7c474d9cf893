"""An agent's result type: its schema, and the validation of answers against it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, get_args, get_origin

from coquina.errors import ConfigurationError
from coquina.results.parsing import (
    InvalidReply,
    Unfinished,
    decoded,
    json_values,
    loads,
    same,
    without_fence,
    without_thinking,
)
from coquina.results.schema import Restore, Schema, Shape, fold

_MOST_PROBLEMS = 5


class ResultType:
    """`field` names the answer on the wire where the type is not an object itself."""

    # Answers that are valid just as they stand.
    literals: frozenset[str] = frozenset()

    def __init__(self, annotation: Any, field: str = "answer") -> None:
        from pydantic import PydanticUserError, TypeAdapter

        self.is_text = annotation is str
        if get_origin(annotation) is Literal:
            self.literals = frozenset(v for v in get_args(annotation) if type(v) is str)
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            schema = self._adapter.json_schema()
        except PydanticUserError as error:
            raise ConfigurationError(
                f"pydantic cannot read {annotation!r} from JSON ({error.code}). "
                "Use a type that it validates, or override `parse`."
            ) from None
        self._describe_with(schema, field)

    def _describe_with(self, schema: Schema, field: str) -> None:
        self.definitions: Schema = schema.pop("$defs", {})
        if "$ref" in schema:
            schema = self.definitions[schema["$ref"].rpartition("/")[2]]
        self.schema: Schema = schema
        self.is_object = "properties" in schema
        self.shape = Shape([schema], self.definitions)
        # In a union, a member's own field of that name could not be told from the wrapper.
        while not self.is_object and field in self.shape.field_names:
            field = f"whole_{field}"
        self.field = field
        nodes = list(_nodes([schema, self.definitions]))
        self.has_numbers = any(node.get("type") in ("integer", "number") for node in nodes)
        self.has_choices = any(
            "enum" in n or n.get("type") in ("boolean", "integer") for n in nodes
        )
        self._field_names = {name for node in nodes for name in node.get("properties") or ()}

    def validate(self, data: Any, restore: Restore) -> Any:
        """Restore the real values in parsed JSON, then validate. Raises `InvalidReply`."""
        from pydantic import ValidationError

        restored = self.shape.conform(data, restore)
        try:
            # From JSON, so that strict types take dates and enums as JSON spells them.
            return self._adapter.validate_json(json.dumps(restored))
        except ValidationError as error:
            problems = error.errors(include_input=False, include_url=False)[:_MOST_PROBLEMS]
            summary = "; ".join(
                dict.fromkeys(self._describe(p["loc"], p["type"]) for p in problems)
            )
        except Exception as error:
            summary = f"a validator raised {type(error).__name__}"
        raise InvalidReply(summary)

    def _describe(self, path: Iterable[str | int], kind: object) -> str:
        # A step that is not one of our field names may be a key that holds a real value.
        steps = [str(step) for step in path if isinstance(step, int) or step in self._field_names]
        return f"{'.'.join(steps) or self.field}: {kind}"


class SchemaResultType(ResultType):
    """A result given as a JSON Schema. Its values are plain JSON data."""

    def __init__(self, schema: Schema) -> None:
        from jsonschema import Draft202012Validator
        from referencing import Registry

        self.is_text = False
        checker = Draft202012Validator.FORMAT_CHECKER
        # An empty registry, or a remote $ref would be fetched.
        self._validator = Draft202012Validator(schema, registry=Registry(), format_checker=checker)
        self._describe_with(
            {k: v for k, v in schema.items() if k not in ("$schema", "$id")}, "answer"
        )

    def validate(self, data: Any, restore: Restore) -> Any:
        restored = self.shape.conform(data, restore)
        if problems := list(islice(self._validator.iter_errors(restored), _MOST_PROBLEMS)):
            described = (self._describe(p.absolute_path, p.validator) for p in problems)
            raise InvalidReply("; ".join(dict.fromkeys(described)))
        return restored


@lru_cache(maxsize=512)
def result_type_for_schema(schema_json: str) -> ResultType:
    return SchemaResultType(json.loads(schema_json))


@lru_cache(maxsize=512)
def _cached(annotation: Any, spelling: str, field: str) -> ResultType:
    return ResultType(annotation, field)


def result_type_for(annotation: Any, field: str = "answer") -> ResultType:
    try:
        # Literals and unions compare equal in any order, but their schemas differ.
        return _cached(annotation, repr(annotation), field)
    except TypeError:
        return ResultType(annotation, field)


def _nodes(node: Any) -> Iterator[Schema]:
    if isinstance(node, dict):
        yield node
        node = [value for key, value in node.items() if key not in ("default", "examples")]
    if isinstance(node, list):
        for child in node:
            yield from _nodes(child)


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
