"""Ways to ask a model for JSON."""

import json
from enum import IntEnum

from coquina.models.protocol import Request


class SchemaMode(IntEnum):
    """From the most binding to the most widely accepted."""

    STRICT = 0
    JSON = 1
    PROMPT = 2


def plain_messages(request: Request, *, spell_schema: bool) -> list[dict[str, str]]:
    """Return roles and texts. A spelled-out schema joins the first, which is the stable one."""
    messages = [{"role": message.role, "content": message.text} for message in request.messages]
    if request.schema and spell_schema:
        written = json.dumps(request.schema.schema, ensure_ascii=False, separators=(",", ":"))
        messages[0]["content"] += f"\n\nReply with JSON that fits this schema:\n{written}"
    return messages
