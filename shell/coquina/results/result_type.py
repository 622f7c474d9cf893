"""An agent's result type: its schema, and the validation of answers against it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, get_args, get_origin

from coquina.errors import ConfigurationError
from coquina.results.conform import Restore, Shape
from coquina.results.replies import InvalidReply
from coquina.results.wire_schema import Schema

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
