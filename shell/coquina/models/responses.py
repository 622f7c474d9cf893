"""The Responses wire format."""

from collections.abc import Iterator
from typing import Any

from coquina.models.chat_completions import described
from coquina.models.protocol import Message, Native, Part, Reply, Request, Text, Thinking, ToolCall
from coquina.models.wire import (
    SchemaMode,
    broken_off,
    counts,
    expecting_a_completion,
    messages_of,
    result_text,
    scored_tokens,
)
from coquina.outcome import Usage


def request_body(name: str, request: Request, mode: SchemaMode) -> dict[str, Any]:
    messages = messages_of(request, spell_schema=mode is not SchemaMode.STRICT)
    items = [item for message in messages for item in _items(message, name)]
    # Unlike Chat Completions, this API keeps every exchange unless told not to.
    body: dict[str, Any] = {"model": name, "input": items, "store": False}
    if request.tools:
        body["tools"] = [
            {"type": "function", "strict": False, **described(t)} for t in request.tools
        ]
    if request.stream:
        body["stream"] = True
    if (schema := request.schema) and mode is SchemaMode.STRICT:
        strict = {"name": schema.name, "strict": True, "schema": schema.schema}
        body["text"] = {"format": {"type": "json_schema", **strict}}
    elif schema and mode is SchemaMode.JSON:
        body["text"] = {"format": {"type": "json_object"}}
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.max_output_tokens is not None:
        body["max_output_tokens"] = request.max_output_tokens
    if request.logprobs:
        body["include"] = ["message.output_text.logprobs"]
    return body


def _items(message: Message, name: str) -> list[dict[str, Any]]:
    if message.role == "tool":
        output = result_text(message)
        return [{"type": "function_call_output", "call_id": message.call_id, "output": output}]
    if own := message.as_sent_by(f"responses {name}"):
        return list(own)
    said = [{"role": message.role, "content": message.text}]
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }
        for call in message.calls
    ]
    return [*(said if message.text or not calls else ()), *calls]


def _native(output: list[dict[str, Any]], name: str) -> Native | None:
    # Nothing is stored, so reasoning can go back only with its encrypted content.
    thoughts = [item for item in output if item["type"] == "reasoning"]
    is_whole = thoughts and all(item.get("encrypted_content") for item in thoughts)
    return Native(f"responses {name}", output) if is_whole else None


def read_reply(body: Any, name: str = "") -> Reply:
    with expecting_a_completion():
        output, status = body["output"], body.get("status") or "completed"
        parts, usage = tuple(_parts(output)), _usage(body.get("usage") or {})
        reason = (body.get("incomplete_details") or {}).get("reason")
        refused = any(part["type"] == "refusal" for item in output for part in _content(item))
        said = (part for item in output for part in _content(item))
        tokens = tuple(token for part in said for token in scored_tokens(part.get("logprobs")))
    if refused or reason == "content_filter":
        return Reply(parts, "refusal", usage)
    if reason == "max_output_tokens":
        return Reply(parts, "length", usage, tokens=tokens)
    if status != "completed":
        raise broken_off()
    return Reply(parts, "stop", usage, tokens=tokens, native=_native(output, name))


def _content(item: dict[str, Any]) -> list[dict[str, Any]]:
    # Commentary is what a model says on its way to the answer.
    is_answer = item["type"] == "message" and item.get("phase") != "commentary"
    return list(item["content"]) if is_answer else []


def _parts(output: list[dict[str, Any]]) -> Iterator[Part]:
    for item in output:
        if item["type"] == "reasoning":
            yield from (Thinking(str(part["text"])) for part in item.get("summary") or ())
        elif item["type"] == "function_call":
            yield ToolCall(item["call_id"], item["name"], item["arguments"])
        yield from (Text(str(p["text"])) for p in _content(item) if p["type"] == "output_text")


def _usage(usage: dict[str, Any]) -> Usage:
    return Usage(
        *counts(usage, "input_tokens", "output_tokens"),
        *counts(usage.get("input_tokens_details"), "cached_tokens", "cache_write_tokens"),
    )
