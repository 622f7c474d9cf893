"""The wire format of Anthropic's Messages API."""

import json
from collections.abc import Iterator
from typing import Any

from coquina.models.protocol import Part, Reply, Request, Text, Thinking, ToolCall
from coquina.models.reading import broken_off, counts, expecting_a_completion
from coquina.models.schema_modes import plain_messages
from coquina.usage import Usage


def request_body(
    name: str, request: Request, schema: Any, *, spell_schema: bool, max_tokens: int
) -> dict[str, Any]:
    """`schema` is the one that the server is to enforce, or None."""
    messages = plain_messages(request, spell_schema=spell_schema)
    body: dict[str, Any] = {"model": name, "max_tokens": max_tokens}
    system: list[dict[str, Any]] = [
        {"type": "text", "text": message["content"]}
        for message in messages
        if message["role"] == "system" and message["content"].strip()
    ]
    if system:
        # Only this text repeats; caching the items too would pay for writes that nobody reads.
        system[0]["cache_control"] = {"type": "ephemeral"}
        body["system"] = system
    # The API rejects a blank turn, which is what a correction quotes after a blank reply.
    body["messages"] = [
        message if message["content"].strip() else {**message, "content": "(empty)"}
        for message in messages
        if message["role"] != "system"
    ]
    if schema is not None:
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    return body


def read_reply(body: Any) -> Reply:
    with expecting_a_completion():
        parts, usage = tuple(_parts(body["content"])), _usage(body.get("usage"))
        reason = body.get("stop_reason")
    if reason == "refusal":
        return Reply(parts, "refusal", usage)
    if reason in ("max_tokens", "model_context_window_exceeded"):
        return Reply(parts, "length", usage)
    if reason == "schema_enforcement_failed":
        # Billed, but not to be used.
        return Reply((), "stop", usage)
    if reason not in ("end_turn", "stop_sequence", "tool_use", None):
        raise broken_off()
    return Reply(parts, "stop", usage)


def _parts(content: list[dict[str, Any]]) -> Iterator[Part]:
    for block in content:
        if block["type"] == "text":
            yield Text(str(block.get("text") or ""))
        elif block["type"] == "thinking":
            yield Thinking(str(block.get("thinking") or ""))
        elif block["type"] == "tool_use":
            yield ToolCall(block["id"], block["name"], json.dumps(block["input"]))


def _usage(usage: dict[str, Any] | None) -> Usage:
    fresh, output = counts(usage, "input_tokens", "output_tokens")
    read, written = counts(usage, "cache_read_input_tokens", "cache_creation_input_tokens")
    return Usage(fresh + read + written, output, read, written)
