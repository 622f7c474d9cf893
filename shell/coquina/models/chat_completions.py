"""The Chat Completions wire format."""

from typing import Any

from coquina.models.protocol import Part, Reply, Request, Text, Thinking, ToolCall
from coquina.models.reading import broken_off, counts, expecting_a_completion, scored_tokens
from coquina.models.schema_modes import SchemaMode as SchemaMode
from coquina.models.schema_modes import plain_messages
from coquina.usage import Usage


def request_body(name: str, request: Request, mode: SchemaMode, limit_field: str) -> dict[str, Any]:
    messages = plain_messages(request, spell_schema=mode is not SchemaMode.STRICT)
    body: dict[str, Any] = {"model": name, "messages": messages}
    if schema := request.schema:
        if mode is SchemaMode.STRICT:
            described = {"name": schema.name, "strict": True, "schema": schema.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        elif mode is SchemaMode.JSON:
            body["response_format"] = {"type": "json_object"}
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.max_output_tokens is not None:
        body[limit_field] = request.max_output_tokens
    if request.logprobs:
        body["logprobs"] = True
    return body


def read_reply(body: Any) -> Reply:
    """Turn a response into parts. Anything but a completion is the provider's error."""
    with expecting_a_completion():
        choice = body["choices"][0]
        # Google adds the cause after a colon, and leaves out a message that it filtered.
        reason = str(choice.get("finish_reason")).partition(":")[0]
        filtered = reason in ("content_filter", "refusal")
        message = (choice.get("message") or {}) if filtered else choice["message"]
        parts, usage = _parts(message), _usage(body.get("usage") or {})
        scored = choice.get("logprobs")
        tokens = scored_tokens(scored.get("content")) if isinstance(scored, dict) else ()
    if filtered or message.get("refusal"):
        return Reply(parts, "refusal", usage)
    if reason in ("length", "max_tokens", "model_length"):
        return Reply(parts, "length", usage, tokens=tokens)
    if reason in ("error", "abort", "insufficient_system_resource"):
        raise broken_off()
    return Reply(parts, "stop", usage, tokens=tokens)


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
    read, written, total = counts(usage, "prompt_tokens", "completion_tokens", "total_tokens")
    cache = counts(usage.get("prompt_tokens_details"), "cached_tokens", "cache_write_tokens")
    # Google bills thinking as output, but counts it only in the total.
    return Usage(read, max(written, total - read) if read else written, *cache)
