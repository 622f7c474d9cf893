"""OpenAI's two wire formats, which most servers speak: Chat Completions, and Responses."""

import json
import os
from collections.abc import Iterator
from typing import Any

from coquina.models.protocol import (
    Message,
    Native,
    Part,
    Reply,
    Request,
    Text,
    Thinking,
    Token,
    ToolCall,
    ToolSpec,
)
from coquina.models.wire import (
    Event,
    SchemaMode,
    arguments_of,
    broken_off,
    checked_text,
    counts,
    expecting_a_completion,
    messages_of,
)
from coquina.outcome import Usage

# Compatible servers and gateways pass on their vendors' own words for an early end.
_REFUSED = (
    *("content_filter", "content_filtered", "refusal", "guardrail_intervened", "sensitive"),
    *("safety", "recitation", "prohibited_content", "blocklist", "spii"),
)
_CUT_OFF = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_BROKEN = ("error", "network_error", "abort", "insufficient_system_resource")


def chat_body(name: str, request: Request, mode: SchemaMode, limit_field: str) -> dict[str, Any]:
    messages = messages_of(request, spell_schema=mode is not SchemaMode.STRICT)
    body: dict[str, Any] = {
        "model": name,
        "messages": [_chat_message(each, name) for each in messages],
    }
    if request.tools:
        body["tools"] = [{"type": "function", "function": _described(t)} for t in request.tools]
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


def _described(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def _chat_message(message: Message, name: str) -> dict[str, Any]:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": _result_text(message)}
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


def _chat_native(message: dict[str, Any], name: str) -> Native | None:
    """DeepSeek needs its reasoning back, and Google the signature of its thoughts."""

    def kept(holder: dict[str, Any]) -> dict[str, Any]:
        return {
            key: holder[key] for key in ("reasoning_content", "extra_content") if holder.get(key)
        }

    calls = message.get("tool_calls")
    return Native(f"chat {name}", (kept(message), list(map(kept, calls)))) if calls else None


def read_chat(body: Any, name: str = "") -> Reply:
    """Turn a response into parts. Anything but a completion is the provider's error."""
    with expecting_a_completion():
        choice = body["choices"][0]
        # Google adds the cause after a colon, and leaves out a message that it filtered.
        reason = str(choice.get("finish_reason")).partition(":")[0].lower()
        filtered = reason in _REFUSED
        message = (choice.get("message") or {}) if filtered else choice["message"]
        parts, usage = _chat_parts(message), _chat_usage(body.get("usage") or {})
        scored = choice.get("logprobs")
        tokens = _scored_tokens(scored.get("content")) if isinstance(scored, dict) else ()
    if filtered or message.get("refusal"):
        return Reply(parts, "refusal", usage)
    if reason in _CUT_OFF:
        return Reply(parts, "length", usage, tokens=tokens)
    if reason in _BROKEN:
        raise broken_off()
    return Reply(parts, "stop", usage, tokens=tokens, native=_chat_native(message, name))


def _chat_parts(message: dict[str, Any]) -> tuple[Part, ...]:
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


def _chat_usage(usage: dict[str, Any]) -> Usage:
    read, written, total = counts(usage, "prompt_tokens", "completion_tokens", "total_tokens")
    cache = counts(usage.get("prompt_tokens_details"), "cached_tokens", "cache_write_tokens")
    # Google bills thinking as output, but counts it only in the total.
    return Usage(read, max(written, total - read) if read else written, *cache)


class ChatAssembly:
    def __init__(self) -> None:
        self._response: Event = {}
        self._pieces: dict[str, list[str]] = {}
        self._calls: dict[object, Event] = {}
        self._finish: str | None = None

    def add(self, event: Event) -> Iterator[Text | Thinking]:
        self._response |= {name: value for name, value in event.items() if value}
        for choice in (event.get("choices") or ())[:1]:
            self._finish = choice.get("finish_reason") or self._finish
            delta = choice.get("delta") or {}
            thinking = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
            for name in (thinking, "content", "refusal"):
                if isinstance(piece := delta.get(name), list):
                    piece = "".join(part["text"] for part in piece if part.get("type") == "text")
                if piece:
                    self._pieces.setdefault(name, []).append(checked_text(piece))
                    if name != "refusal":
                        yield Text(piece) if name == "content" else Thinking(piece)
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)

    def _add_to_call(self, piece: Event) -> None:
        place: object = piece.get("index")
        # Some servers give every call the same index, or none.
        if piece.get("id") and self._calls.get(place, piece).get("id") not in (piece["id"], None):
            self._calls = {object() if at == place else at: c for at, c in self._calls.items()}
        call = self._calls.setdefault(place, {"function": {"name": "", "arguments": []}})
        call |= {name: v for name, v in piece.items() if v and name not in ("function", "index")}
        function = piece.get("function") or {}
        call["function"]["name"] = call["function"]["name"] or function.get("name") or ""
        given = function.get("arguments") or ""
        call["function"]["arguments"].append(given if isinstance(given, str) else json.dumps(given))

    def whole(self) -> Event | None:
        if self._finish is None:
            return None
        message: Event = {name: "".join(pieces) for name, pieces in self._pieces.items()}
        message["tool_calls"] = [
            call | {"function": function | {"arguments": "".join(function["arguments"])}}
            for call in self._calls.values()
            for function in [call["function"]]
        ]
        return self._response | {"choices": [{"message": message, "finish_reason": self._finish}]}


def responses_body(name: str, request: Request, mode: SchemaMode) -> dict[str, Any]:
    messages = messages_of(request, spell_schema=mode is not SchemaMode.STRICT)
    items = [item for message in messages for item in _input_items(message, name)]
    # Unlike Chat Completions, this API keeps every exchange unless told not to.
    body: dict[str, Any] = {"model": name, "input": items, "store": False}
    if request.tools:
        body["tools"] = [
            {"type": "function", "strict": False, **_described(t)} for t in request.tools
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


def _input_items(message: Message, name: str) -> list[dict[str, Any]]:
    if message.role == "tool":
        output = _result_text(message)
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


def _response_native(output: list[dict[str, Any]], name: str) -> Native | None:
    # Nothing is stored, so reasoning can go back only with its encrypted content.
    thoughts = [item for item in output if item["type"] == "reasoning"]
    is_whole = thoughts and all(item.get("encrypted_content") for item in thoughts)
    return Native(f"responses {name}", output) if is_whole else None


def read_response(body: Any, name: str = "") -> Reply:
    with expecting_a_completion():
        output, status = body["output"], body.get("status") or "completed"
        parts, usage = tuple(_response_parts(output)), _response_usage(body.get("usage") or {})
        reason = (body.get("incomplete_details") or {}).get("reason")
        refused = any(part["type"] == "refusal" for item in output for part in _content(item))
        said = (part for item in output for part in _content(item))
        tokens = tuple(token for part in said for token in _scored_tokens(part.get("logprobs")))
    if refused or reason == "content_filter":
        return Reply(parts, "refusal", usage)
    if reason == "max_output_tokens":
        return Reply(parts, "length", usage, tokens=tokens)
    if status != "completed":
        raise broken_off()
    return Reply(parts, "stop", usage, tokens=tokens, native=_response_native(output, name))


def _content(item: dict[str, Any]) -> list[dict[str, Any]]:
    # Commentary is what a model says on its way to the answer.
    is_answer = item["type"] == "message" and item.get("phase") != "commentary"
    return list(item["content"]) if is_answer else []


def _response_parts(output: list[dict[str, Any]]) -> Iterator[Part]:
    for item in output:
        if item["type"] == "reasoning":
            yield from (Thinking(str(part["text"])) for part in item.get("summary") or ())
        elif item["type"] == "function_call":
            yield ToolCall(item["call_id"], item["name"], item["arguments"])
        yield from (Text(str(p["text"])) for p in _content(item) if p["type"] == "output_text")


def _response_usage(usage: dict[str, Any]) -> Usage:
    return Usage(
        *counts(usage, "input_tokens", "output_tokens"),
        *counts(usage.get("input_tokens_details"), "cached_tokens", "cache_write_tokens"),
    )


class ResponsesAssembly:
    def __init__(self) -> None:
        self._response: Event | None = None
        self._commentary: set[object] = set()

    def add(self, event: Event) -> Iterator[Text | Thinking]:
        kind = event["type"].removeprefix("response.")
        if kind == "output_item.added" and event["item"].get("phase") == "commentary":
            self._commentary.add(event.get("output_index"))
        elif kind == "output_text.delta":
            is_answer = event.get("output_index") not in self._commentary
            yield Text(event["delta"]) if is_answer else Thinking(event["delta"])
        elif kind in ("reasoning_summary_text.delta", "reasoning_text.delta"):
            yield Thinking(event["delta"])
        elif kind in ("completed", "incomplete", "failed"):
            self._response = event["response"]

    def whole(self) -> Event | None:
        return self._response


def _result_text(message: Message) -> str:
    """For formats in which a tool's result has no mark of failure."""
    return f"Error: {message.text}" if message.is_error else message.text


def _scored_tokens(entries: Any) -> tuple[Token, ...]:
    """Read a list of log-probabilities. They are an extra, so any other shape is ignored."""
    try:
        return tuple(
            Token(bytes(list(e.get("bytes") or ())) or e["token"].encode(), float(e["logprob"]))
            for e in entries or ()
        )
    except (LookupError, TypeError, AttributeError, ValueError):
        return ()
