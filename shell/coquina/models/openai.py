"""OpenAI, and any server that speaks its Chat Completions or Responses API."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, Unpack

from coquina.errors import ConfigurationError
from coquina.models.errors import ErrorResponse
from coquina.models.http import HttpModel, ModelOptions
from coquina.models.openai_formats import (
    ChatAssembly,
    ResponsesAssembly,
    chat_body,
    read_chat,
    read_response,
    responses_body,
)
from coquina.models.protocol import Reply, Request
from coquina.models.wire import Assembly, SchemaMode

if TYPE_CHECKING:
    from openai import AsyncOpenAI


Api = Literal["chat", "responses"]

_ABOUT_LIMIT_FIELD = re.compile(r"max_completion_tokens")
_ABOUT_STREAM_OPTIONS = re.compile(r"stream_options")
_ABOUT_REASONING = re.compile(r"reasoning_effort")
_ABOUT_LOGPROBS = re.compile(r"log.?prob")

_RESPONSES_ONLY = re.compile(
    r"-(pro|codex|research|cyber)\b|^(computer-use|codex|gpt-daybreak)-",
)
_ABOUT_RESPONSES = re.compile(r"v1/responses|responses api")


class CompatibleModel(HttpModel):
    """The base of every provider that speaks OpenAI's formats. `GoogleModel` is the least example.

    `api` is "chat" or "responses". What a server turns out to reject is left out of later calls.
    """

    _headers_variable = "OPENAI_CUSTOM_HEADERS"

    def __init__(
        self, name: str, *, api: Api | None = None, **options: Unpack[ModelOptions]
    ) -> None:
        if api not in (None, "chat", "responses"):
            raise ConfigurationError('`api` must be "chat" or "responses".')
        self._asked_api = api
        super().__init__(name, **options)

    def _point_at(self, url: str) -> None:
        super()._point_at(url)
        self.api: Api = self._asked_api or "chat"
        self._limit_field = "max_tokens"
        self._offers_logprobs = self._takes_stream_options = self._reasons_with_tools = True

    def _package(self) -> ModuleType:
        import openai

        return openai

    def _connect(self) -> AsyncOpenAI:
        import openai

        client = openai.AsyncOpenAI(**self._client_options(self._key_headers()))
        if not self._inherits:
            client.organization = client.project = client.admin_api_key = None
        return client

    def _key_headers(self) -> dict[str, Any]:
        return {"Authorization": f"Bearer {self._api_key or 'none'}"}

    def _body(self, request: Request, mode: SchemaMode) -> dict[str, Any]:
        if request.logprobs and request.temperature is None and self._watch.is_ollama:
            # Ollama samples by default, and a small model then often draws its second-best label.
            request = replace(request, temperature=0)
        if request.logprobs and not self._offers_logprobs:
            request = replace(request, logprobs=False)
        if self.api == "responses":
            return responses_body(self.name, request, mode)
        body = chat_body(self.name, request, mode, self._limit_field)
        if not self._takes_stream_options:
            body.pop("stream_options", None)
        if request.tools and not self._reasons_with_tools:
            body["reasoning_effort"] = "none"
        return body

    # These go by the body, since another call may have changed `api` while this one waited.
    def _path(self, body: Mapping[str, Any]) -> str:
        return "/responses" if "input" in body else "/chat/completions"

    def _read(self, body: Mapping[str, Any], content: Any) -> Reply:
        return (read_response if "input" in body else read_chat)(content, self.name)

    def _assembly(self, body: Mapping[str, Any]) -> Assembly:
        return ResponsesAssembly() if "input" in body else ChatAssembly()

    def _adapt(self, body: Mapping[str, Any], response: ErrorResponse) -> bool:
        if ("logprobs" in body or "include" in body) and response.mentions(_ABOUT_LOGPROBS):
            self._offers_logprobs = False
            return True
        if "stream_options" in body and response.mentions(_ABOUT_STREAM_OPTIONS):
            self._takes_stream_options = False
            return True
        may_not_reason = "tools" in body and "messages" in body and "reasoning_effort" not in body
        if may_not_reason and response.mentions(_ABOUT_REASONING):
            self._reasons_with_tools = False
            return True
        if "max_tokens" in body and response.mentions(_ABOUT_LIMIT_FIELD):
            self._limit_field = "max_completion_tokens"
            return True
        return False


class OpenAIModel(CompatibleModel):
    """OpenAI's models, or with `base_url`, those of any compatible server.

    `base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY. Unless `api` says
    which, it uses Chat Completions, and Responses for those of OpenAI's own models that need it.
    """

    provider = "openai"
    spec_prefix = "openai"
    key_variables = ("OPENAI_API_KEY",)

    _home = "https://api.openai.com/v1"
    _url_variable = "OPENAI_BASE_URL"

    def _point_at(self, url: str) -> None:
        super()._point_at(url)
        if self._at_home:
            self._limit_field = "max_completion_tokens"
            if not self._asked_api and _RESPONSES_ONLY.search(
                self.name.removeprefix("ft:").partition(":")[0]
            ):
                self.api = "responses"

    @property
    def _takes_format_with_tools(self) -> bool:
        return f".{self.host}".endswith((".api.openai.com", ".openai.azure.com"))

    def _body(self, request: Request, mode: SchemaMode) -> dict[str, Any]:
        body = super()._body(request, mode)
        if self._at_home:
            body["store"] = False
        return body

    def _adapt(self, body: Mapping[str, Any], response: ErrorResponse) -> bool:
        # A model newer than our list says so itself.
        may_switch = self._at_home and not self._asked_api and "messages" in body
        if may_switch and response.mentions(_ABOUT_RESPONSES):
            self.api = "responses"
            return True
        return super()._adapt(body, response)
