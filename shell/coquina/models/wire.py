"""What the wire formats share: ways to ask for JSON, and reading a response, whole or streamed."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from enum import IntEnum
from typing import Any, Protocol

from coquina.errors import FailureKind
from coquina.models.protocol import Message, ModelError, Request, Text, Thinking, Token, ToolCall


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


def scored_tokens(entries: Any) -> tuple[Token, ...]:
    """Read a list of log-probabilities. They are an extra, so any other shape is ignored."""
    try:
        return tuple(
            Token(bytes(list(e.get("bytes") or ())) or e["token"].encode(), float(e["logprob"]))
            for e in entries or ()
        )
    except (LookupError, TypeError, AttributeError, ValueError):
        return ()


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


def result_text(message: Message) -> str:
    """For formats in which a tool's result has no mark of failure."""
    return f"Error: {message.text}" if message.is_error else message.text


Event = dict[str, Any]


class Assembly(Protocol):
    def add(self, event: Event) -> Iterator[Text | Thinking]:
        """Take in an event, and yield what it adds to the text or the thinking."""
        ...

    def whole(self) -> Event | None:
        """Return the response, or None if the stream stopped before it was complete."""
        ...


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
                    self._pieces.setdefault(name, []).append(_text(piece))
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


class MessagesAssembly:
    def __init__(self) -> None:
        self._message: Event = {"usage": {}}
        self._blocks: dict[int, Event] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}

    def add(self, event: Event) -> Iterator[Text | Thinking]:
        if event["type"] == "message_start":
            self._message |= event["message"]
        elif event["type"] == "content_block_start":
            self._blocks[event["index"]] = dict(event["content_block"])
            yield from self._extend(event["index"], event["content_block"])
        elif event["type"] == "content_block_delta":
            yield from self._extend(event["index"], event["delta"])
        elif event["type"] == "message_delta":
            counted = {name: count for name, count in (event.get("usage") or {}).items() if count}
            self._message |= event["delta"] | {"usage": self._message["usage"] | counted}

    def _extend(self, index: int, delta: Event) -> Iterator[Text | Thinking]:
        for name in ("text", "thinking", "signature", "partial_json"):
            if piece := delta.get(name):
                self._pieces.setdefault((index, name), []).append(_text(piece))
                if name in ("text", "thinking"):
                    yield Text(piece) if name == "text" else Thinking(piece)

    def whole(self) -> Event | None:
        if not self._message.get("stop_reason"):
            return None
        for (index, name), pieces in self._pieces.items():
            if name != "partial_json":
                self._blocks[index][name] = "".join(pieces)
            elif self._message["stop_reason"] == "tool_use":  # Otherwise it may be cut off.
                self._blocks[index]["input"] = json.loads("".join(pieces))
        return self._message | {"content": list(self._blocks.values())}


def _text(piece: object) -> str:
    if not isinstance(piece, str):
        raise TypeError  # The reader takes it for the provider's error.
    return piece
