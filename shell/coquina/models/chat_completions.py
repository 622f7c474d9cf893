"""The Chat Completions wire format."""

import json
from enum import IntEnum
from typing import Any

from coquina.errors import FailureKind
from coquina.models.protocol import ModelError, Part, Reply, Request, Text, Thinking, ToolCall
from coquina.usage import Usage


class SchemaMode(IntEnum):
    """Ways to ask for JSON, from the most binding to the most widely accepted."""

    STRICT = 0
    JSON = 1
    PROMPT = 2


def request_body(name: str, request: Request, mode: SchemaMode, limit_field: str) -> dict[str, Any]:
    messages = [{"role": message.role, "content": message.text} for message in request.messages]
    body: dict[str, Any] = {"model": name, "messages": messages}
    if schema := request.schema:
        if mode is SchemaMode.STRICT:
            described = {"name": schema.name, "strict": True, "schema": schema.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        else:
            written = json.dumps(schema.schema, ensure_ascii=False, separators=(",", ":"))
            messages[0]["content"] += f"\n\nReply with JSON that fits this schema:\n{written}"
        if mode is SchemaMode.JSON:
            body["response_format"] = {"type": "json_object"}
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.max_output_tokens is not None:
        body[limit_field] = request.max_output_tokens
    return body


def read_reply(body: Any) -> Reply:
    """Turn a response into parts. Anything but a completion is the provider's error."""
    try:
        choice = body["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        parts, usage = _parts(message), _usage(body.get("usage") or {})
    except (LookupError, TypeError, AttributeError, ValueError):
        raise ModelError(
            FailureKind.PROVIDER_ERROR, "The provider's response held no completion."
        ) from None
    if message.get("refusal") or reason in ("content_filter", "refusal"):
        return Reply(parts, "refusal", usage)
    if reason in ("length", "max_tokens", "model_length"):
        return Reply(parts, "length", usage)
    if reason in ("error", "abort", "insufficient_system_resource"):
        raise ModelError(FailureKind.PROVIDER_ERROR, "The provider broke off the reply.")
    return Reply(parts, "stop", usage)


def _parts(message: dict[str, Any]) -> tuple[Part, ...]:
    parts: list[Part] = []
    thinking = message.get("reasoning_content") or message.get("reasoning")
    if isinstance(thinking, str):
        parts.append(Thinking(thinking))
    content = message.get("content") or ()
    if isinstance(content, str):
        parts.append(Text(content))
    else:
        parts += [Text(str(part["text"])) for part in content if part.get("type") == "text"]
    for call in message.get("tool_calls") or ():
        parts.append(ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"]))
    return tuple(parts)


def _usage(usage: dict[str, Any]) -> Usage:
    details = usage.get("prompt_tokens_details") or {}
    return Usage(
        int(usage.get("prompt_tokens") or 0),
        int(usage.get("completion_tokens") or 0),
        int(details.get("cached_tokens") or 0),
    )
