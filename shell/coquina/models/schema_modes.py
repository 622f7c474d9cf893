"""Ways to ask a model for JSON."""

import json
from dataclasses import replace
from enum import IntEnum

from coquina.models.protocol import Message, Request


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


def result_text(message: Message) -> str:
    """For formats in which a tool's result has no mark of failure."""
    return f"Error: {message.text}" if message.is_error else message.text
