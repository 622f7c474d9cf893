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
