"""What the wire formats share: ways to ask for JSON, and reading a response, whole or streamed."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from enum import IntEnum
from typing import Any, Protocol

from coquina.errors import FailureKind
from coquina.models.protocol import Message, ModelError, Request, Text, Thinking, ToolCall


def json_or_none(content: str | bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


@contextmanager
def expecting_a_completion() -> Iterator[None]:
    """A response of any other shape is the provider's error."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        raise ModelError(
            FailureKind.PROVIDER_ERROR, "The provider's response held no completion."
        ) from None


def broken_off() -> ModelError:
    return ModelError(FailureKind.PROVIDER_ERROR, "The provider broke off the reply.")


def counts(usage: Mapping[str, Any] | None, *names: str) -> list[int]:
    return [int((usage or {}).get(name) or 0) for name in names]


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """For quoting a call back. Servers reject one whose arguments are not an object."""
    arguments = json_or_none(call.arguments)
    return arguments if isinstance(arguments, dict) else {}


class SchemaMode(IntEnum):
    """From the most binding to the most widely accepted."""

    STRICT = 0
    JSON = 1
    PROMPT = 2


class SchemaLadder:
    """The modes that a provider offers, and the best that one server took for each schema."""

    def __init__(self, offered: tuple[SchemaMode, ...]) -> None:
        self._offered = offered
        self._taken: dict[str, SchemaMode] = {}

    def first(self, request: Request) -> SchemaMode:
        best = SchemaMode.STRICT if request.schema and request.schema.strict else SchemaMode.JSON
        return self._from(self._taken.get(_schema_key(request), best) if self._taken else best)

    def below(self, mode: SchemaMode) -> SchemaMode:
        return self._from(mode + 1)

    def remember(self, request: Request, mode: SchemaMode) -> None:
        self._taken[_schema_key(request)] = mode

    def _from(self, best: int) -> SchemaMode:
        return next(mode for mode in self._offered if mode >= best)


def _schema_key(request: Request) -> str:
    return json.dumps([request.schema.schema, bool(request.tools)]) if request.schema else ""


def messages_of(request: Request, *, spell_schema: bool) -> tuple[Message, ...]:
    """A spelled-out schema joins the first message, which is the stable one."""
    if not (request.schema and spell_schema):
        return request.messages
    first, *rest = request.messages
    written = json.dumps(request.schema.schema, ensure_ascii=False, separators=(",", ":"))
    text = f"{first.text}\n\nReply with JSON that fits this schema:\n{written}"
    return replace(first, text=text), *rest


Event = dict[str, Any]


class Assembly(Protocol):
    """Puts the events of one stream together as the response that would have come whole."""

    def add(self, event: Event) -> Iterator[Text | Thinking]:
        """Take in an event, and yield what it adds to the text or the thinking."""
        ...

    def whole(self) -> Event | None:
        """Return the response, or None if the stream stopped before it was complete."""
        ...


def checked_text(piece: object) -> str:
    if not isinstance(piece, str):
        raise TypeError  # The reader takes it for the provider's error.
    return piece
