"""The Chat Completions wire format."""

import json
import os
from typing import Any

from coquina.models.protocol import (
    Message,
    Native,
    Part,
    Reply,
    Request,
    Text,
    Thinking,
    ToolCall,
    ToolSpec,
)
from coquina.models.wire import (
    SchemaMode,
    arguments_of,
    broken_off,
    counts,
    expecting_a_completion,
    messages_of,
    result_text,
    scored_tokens,
)
from coquina.outcome import Usage

# Compatible servers and gateways pass on their vendors' own words for an early end.
_REFUSED = (
    *("content_filter", "content_filtered", "refusal", "guardrail_intervened", "sensitive"),
    *("safety", "recitation", "prohibited_content", "blocklist", "spii"),
)
_CUT_OFF = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_BROKEN = ("error", "network_error", "abort", "insufficient_system_resource")


def request_body(name: str, request: Request, mode: SchemaMode, limit_field: str) -> dict[str, Any]:
    messages = messages_of(request, spell_schema=mode is not SchemaMode.STRICT)
    body: dict[str, Any] = {"model": name, "messages": [_written(each, name) for each in messages]}
    if request.tools:
        body["tools"] = [{"type": "function", "function": described(t)} for t in request.tools]
    if request.stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    if schema := request.schema:
        if mode is SchemaMode.STRICT:
            strict = {"name": schema.name, "strict": True, "schema": schema.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": strict}
        elif mode is SchemaMode.JSON:
            body["response_format"] = {"type": "json_object"}
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.max_output_tokens is not None:
        body[limit_field] = request.max_output_tokens
    if request.logprobs:
        body["logprobs"] = True
    return body


def described(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def _written(message: Message, name: str) -> dict[str, Any]:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": result_text(message)}
    if not message.calls:
        return {"role": message.role, "content": message.text}
    native: Any = message.as_sent_by(f"chat {name}") or ({}, [{}] * len(message.calls))
    extras, call_extras = native
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(arguments_of(call))},
            **extra,
        }
        for call, extra in zip(message.calls, call_extras, strict=True)
    ]
    return {"role": "assistant", "content": message.text or None, "tool_calls": calls, **extras}


def _native(message: dict[str, Any], name: str) -> Native | None:
    """DeepSeek needs its reasoning back, and Google the signature of its thoughts."""

    def kept(holder: dict[str, Any]) -> dict[str, Any]:
        return {
            key: holder[key] for key in ("reasoning_content", "extra_content") if holder.get(key)
        }

    calls = message.get("tool_calls")
    return Native(f"chat {name}", (kept(message), list(map(kept, calls)))) if calls else None


def read_reply(body: Any, name: str = "") -> Reply:
    """Turn a response into parts. Anything but a completion is the provider's error."""
    with expecting_a_completion():
        choice = body["choices"][0]
        # Google adds the cause after a colon, and leaves out a message that it filtered.
        reason = str(choice.get("finish_reason")).partition(":")[0].lower()
        filtered = reason in _REFUSED
        message = (choice.get("message") or {}) if filtered else choice["message"]
        parts, usage = _parts(message), _usage(body.get("usage") or {})
        scored = choice.get("logprobs")
        tokens = scored_tokens(scored.get("content")) if isinstance(scored, dict) else ()
    if filtered or message.get("refusal"):
        return Reply(parts, "refusal", usage)
    if reason in _CUT_OFF:
        return Reply(parts, "length", usage, tokens=tokens)
    if reason in _BROKEN:
        raise broken_off()
    return Reply(parts, "stop", usage, tokens=tokens, native=_native(message, name))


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
    ids: set[str] = {""}
    for call in message.get("tool_calls") or ():
        # Some servers give no id or the same one twice, or the arguments as an object.
        function, given = call["function"], call["function"].get("arguments") or ""
        arguments = given if isinstance(given, str) else json.dumps(given)
        if (call_id := str(call.get("id") or "")) in ids:
            call_id = f"call_{os.urandom(8).hex()}"
        ids.add(call_id)
        parts.append(ToolCall(call_id, str(function["name"]), arguments))
    return tuple(parts)


def _usage(usage: dict[str, Any]) -> Usage:
    read, written, total = counts(usage, "prompt_tokens", "completion_tokens", "total_tokens")
    cache = counts(usage.get("prompt_tokens_details"), "cached_tokens", "cache_write_tokens")
    # Google bills thinking as output, but counts it only in the total.
    return Usage(read, max(written, total - read) if read else written, *cache)
