"""Anthropic, and any server that speaks its Messages API."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from types import ModuleType
from typing import Any

from coquina.errors import ConfigurationError
from coquina.models.http import HttpModel
from coquina.models.protocol import Message, Native, Part, Reply, Request, Text, Thinking, ToolCall
from coquina.models.wire import (
    Assembly,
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

_MAX_TOKENS = 8192  # The API requires a limit, and thinking counts towards it.


class AnthropicModel(HttpModel):
    """Anthropic's models, and servers that speak its Messages API. It needs the `anthropic` extra.

    `base_url` and `api_key` default to ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY. A run that sets
    `temperature` is refused.
    """

    provider = "anthropic"
    unsupported = ("temperature",)
    spec_prefix = "anthropic"
    key_variables = ("ANTHROPIC_API_KEY",)

    _home = "https://api.anthropic.com"
    _url_variable = "ANTHROPIC_BASE_URL"
    _key_header = "x-api-key"
    _headers_variable = "ANTHROPIC_CUSTOM_HEADERS"
    _schema_modes = (SchemaMode.STRICT, SchemaMode.PROMPT)

    def check(self) -> None:
        """Raise `ConfigurationError` if the extra is not installed, or a key is missing."""
        self._package()
        super().check()

    def _package(self) -> ModuleType:
        try:
            import anthropic
        except ImportError:
            raise ConfigurationError(
                f"{self.name} needs an extra. Install it with: pip install 'coquina[anthropic]'"
            ) from None
        return anthropic

    def _connect(self) -> Any:
        options = self._client_options({"Authorization": f"Bearer {self._api_key or 'none'}"})
        # Compatible servers and older gateways look for the key in this header alone.
        options["default_headers"].setdefault("X-Api-Key", options["api_key"])
        return self._package().AsyncAnthropic(**options, open_telemetry=False)

    def _full_url(self, url: str) -> str:
        return url.removesuffix("/v1")

    def _path(self, body: Mapping[str, Any]) -> str:
        return "/v1/messages"

    def _body(self, request: Request, mode: SchemaMode) -> dict[str, Any]:
        schema = None
        if request.schema and mode is SchemaMode.STRICT:
            # A schema that the API has no form for goes in the prompt.
            with suppress(ValueError):
                schema = self._package().transform_schema(dict(request.schema.schema))
        room = self._stated_window // 4 if self._stated_window else _MAX_TOKENS
        return _request_body(
            self.name,
            request,
            schema,
            # Other servers may accept a schema and ignore it, as Ollama does.
            spell_schema=schema is None or not self._at_home,
            max_tokens=request.max_output_tokens or min(room, _MAX_TOKENS),
        )

    def _read(self, body: Mapping[str, Any], content: Any) -> Reply:
        return _read_reply(content, self.name)

    def _assembly(self, body: Mapping[str, Any]) -> Assembly:
        return _MessagesAssembly()


def _request_body(
    name: str, request: Request, schema: Any, *, spell_schema: bool, max_tokens: int
) -> dict[str, Any]:
    """`schema` is the one that the server is to enforce, or None."""
    messages = messages_of(request, spell_schema=spell_schema)
    body: dict[str, Any] = {"model": name, "max_tokens": max_tokens}
    system: list[dict[str, Any]] = [
        {"type": "text", "text": message.text}
        for message in messages
        if message.role == "system" and message.text.strip()
    ]
    if system:
        # Only this text repeats; caching the items too would pay for writes that nobody reads.
        system[0]["cache_control"] = {"type": "ephemeral"}
        body["system"] = system
    body["messages"] = []
    said = (message for message in messages if message.role != "system")
    for are_results, group in groupby(said, lambda message: message.role == "tool"):
        if are_results:
            # The results of one reply's calls go back in one message.
            body["messages"].append({"role": "user", "content": list(map(_result, group))})
        else:
            body["messages"] += [{"role": m.role, "content": _content(m, name)} for m in group]
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    if request.stream:
        body["stream"] = True
    if schema is not None:
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    return body


def _filled(text: str) -> str:
    # The API rejects a blank message, which is what a correction quotes after a blank reply.
    return text if text.strip() else "(empty)"


def _content(message: Message, name: str) -> Any:
    if not message.calls:
        return _filled(message.text)
    said = [{"type": "text", "text": message.text}] if message.text.strip() else []
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_of(call)}
        for call in message.calls
    ]
    return message.as_sent_by(f"messages {name}") or [*said, *calls]


def _result(message: Message) -> dict[str, Any]:
    return {
        "type": "tool_result",
        "tool_use_id": message.call_id,
        "content": _filled(message.text),
        "is_error": message.is_error,
    }


def _read_reply(body: Any, name: str) -> Reply:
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
    blocks = [b for b in body["content"] if b["type"] != "text" or str(b.get("text") or "").strip()]
    return Reply(parts, "stop", usage, native=Native(f"messages {name}", blocks))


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


class _MessagesAssembly:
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
                self._pieces.setdefault((index, name), []).append(checked_text(piece))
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
