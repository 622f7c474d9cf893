"""A loopback server that speaks each provider's wire format."""

import asyncio
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import pytest

from coquina.models import (
    AnthropicModel,
    AzureModel,
    GoogleModel,
    Message,
    ModelError,
    OllamaModel,
    OpenAIModel,
    Request,
)

KINDS = {
    "openai": (OpenAIModel, "/v1", {}),
    "responses": (OpenAIModel, "/v1", {"api": "responses"}),
    "azure": (AzureModel, "", {}),
    "azure-versioned": (AzureModel, "", {"api_version": "2024-10-21"}),
    "anthropic": (AnthropicModel, "", {}),
    "google": (GoogleModel, "/v1beta/openai", {}),
    "ollama": (OllamaModel, "", {}),
}


def model_of(kind, server, name="sim", **options):
    if kind == "anthropic":
        pytest.importorskip("anthropic")
    make, path, fixed = KINDS[kind]
    return make(name, base_url=server.url + path, **{"api_key": "test-key", **fixed, **options})


def request(text="Hello.", **settings):
    return Request((Message("system", "Be brief."), Message("user", text)), **settings)


def ask(model, text="Hello.", **settings):
    return asyncio.run(model.complete(request(text, **settings)))


def failure_of(model, text="Hello.", **settings):
    with pytest.raises(ModelError) as raised:
        ask(model, text, **settings)
    return raised.value


@dataclass
class Seen:
    path: str
    headers: Any
    body: Any

    @property
    def last_turn(self):
        return (self.body.get("input") or self.body["messages"])[-1]["content"]

    @property
    def asks_for_a_format(self):
        return bool({"response_format", "text", "output_config"} & self.body.keys())


@dataclass
class Raw:
    status: int
    body: Any
    headers: dict | None = None


def fault(status, message="", headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers)


@dataclass
class Say:
    """A completion, put in whichever format the path calls for. `read` includes the cache."""

    text: Any = "Hi."
    finish: str = "stop"
    read: int = 30
    headers: dict | None = None
    as_ollama: bool = False

    def raw(self, path):
        text = self.text if isinstance(self.text, str) else json.dumps(self.text)
        write = {"/messages": self._message, "/responses": self._response}.get(
            path[path.rindex("/") :], self._chat
        )
        return Raw(200, write(text), self.headers)

    def _chat(self, text):
        reason = {"refusal": "content_filter"}.get(self.finish, self.finish)
        return {
            "system_fingerprint": "fp_ollama" if self.as_ollama else "fp_1",
            "choices": [{"message": {"content": text}, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": self.read,
                "completion_tokens": 5,
                "prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 3},
            },
        }

    def _response(self, text):
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(self.finish)
        return {
            "status": "incomplete" if reason else "completed",
            "error": None,
            "incomplete_details": reason and {"reason": reason},
            "output": [
                {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]},
                {"type": "message", "content": [{"type": "output_text", "text": text}]},
            ],
            "usage": {
                "input_tokens": self.read,
                "output_tokens": 5,
                "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 3},
            },
        }

    def _message(self, text):
        reason = {"stop": "end_turn", "length": "max_tokens"}.get(self.finish, self.finish)
        return {
            "id": "msg_" + ("0a" * 12 if self.as_ollama else "01XyZ"),
            "type": "message",
            "content": [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": text}],
            "stop_reason": reason,
            "usage": {
                "input_tokens": self.read - 7,
                "output_tokens": 5,
                "cache_read_input_tokens": 4,
                "cache_creation_input_tokens": 3,
            },
        }


class Server:
    """Answers each POST with `reply`: a `Say`, a `Raw`, None to hang, or a function giving one.

    With a `window`, it lists the model "sim" as Ollama does.
    """

    def __init__(self):
        self.reply, self.window, self.calls, self.lookups = Say(), None, [], 0
        self._closing = threading.Event()

    def __enter__(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.lookups += 1
                listing = {"models": [{"name": "sim:latest", "context_length": server.window}]}
                listed = server.window and self.path == "/api/ps"
                self.answer(Raw(200, listing) if listed else fault(404))

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                server.calls.append(seen := Seen(self.path, self.headers, body))
                reply = server.reply(seen) if callable(server.reply) else server.reply
                if reply is None:
                    server._closing.wait()
                else:
                    path = self.path.partition("?")[0]
                    self.answer(reply.raw(path) if isinstance(reply, Say) else reply)

            def answer(self, raw):
                data = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
                self.send_response(raw.status)
                headers = {"Content-Type": "application/json", "Content-Length": len(data)}
                for name, value in (headers | (raw.headers or {})).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *arguments):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()
