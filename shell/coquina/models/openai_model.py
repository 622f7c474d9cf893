"""OpenAI, and any server that speaks its Chat Completions API."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from coquina.errors import ConfigurationError, FailureKind
from coquina.models.chat_completions import SchemaMode, read_reply, request_body
from coquina.models.connections import TELEMETRY_HEADERS, client_for
from coquina.models.http_errors import ErrorResponse
from coquina.models.limits import read_limits
from coquina.models.protocol import ModelError, Reply, Request

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_OPENAI_URL = "https://api.openai.com/v1"
_CONNECT_SECONDS = 5.0
_ABOUT_FORMAT = re.compile(r"response.format|json.schema|json.object|schema|structured|grammar")
_ABOUT_LIMIT_FIELD = re.compile(r"max_completion_tokens")


class OpenAIModel:
    """A model behind the Chat Completions API.

    `base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY. `timeout` is the
    seconds allowed for one whole call. Give `context_window`, in tokens, for a small model.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 120,
        context_window: int | None = None,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
    ) -> None:
        from coquina.settings import Settings

        settings = Settings()
        if api_key is None and settings.openai_api_key:
            api_key = settings.openai_api_key.get_secret_value()
        self.name = name
        self.base_url = str(base_url or settings.openai_base_url or _OPENAI_URL).rstrip("/")
        self.timeout = timeout
        self.requests_per_minute, self.tokens_per_minute = requests_per_minute, tokens_per_minute
        self._api_key = (api_key or "").strip()
        self._headers = tuple((headers or {}).items())
        self._stated_window = context_window
        # What this server turned out to accept.
        self._modes: dict[str, SchemaMode] = {}
        self._limit_field = "max_completion_tokens" if self._is_openai else "max_tokens"
        if not name.strip():
            raise ConfigurationError('The model has no name. Write it as "openai:NAME".')
        if urlsplit(self.base_url).scheme not in ("http", "https") or not self.host:
            raise ConfigurationError("The base URL must look like http://localhost:8000/v1.")
        if not timeout > 0:
            raise ConfigurationError("`timeout` must be a positive number of seconds.")

    def __repr__(self) -> str:
        return f"{self.name} at {self.host}"

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def endpoint(self) -> str:
        return self.base_url

    @property
    def account(self) -> Hashable:
        return self.base_url, self._api_key, self._headers

    @property
    def _is_openai(self) -> bool:
        return self.base_url == _OPENAI_URL

    @cached_property
    def context_window(self) -> int | None:
        if self._stated_window:
            return self._stated_window
        from genai_prices import Usage, calc_price

        try:
            return calc_price(Usage(), self.name).model.context_window
        except LookupError:
            return None

    def check(self) -> None:
        if self._is_openai and not self._api_key:
            raise ConfigurationError(
                f"{self.name} needs an API key. Set OPENAI_API_KEY or pass `api_key`; "
                "for a server of your own, set OPENAI_BASE_URL or pass `base_url`."
            )

    def body(self, request: Request) -> dict[str, Any]:
        """Return the JSON that `complete` would post."""
        return request_body(self.name, request, self._mode(request), self._limit_field)

    async def complete(self, request: Request) -> Reply:
        first = mode = self._mode(request)
        while True:
            limit_field = self._limit_field
            response = await self._post(request_body(self.name, request, mode, limit_field))
            if not isinstance(response, ErrorResponse):
                if mode > first:
                    self._modes[_schema_key(request)] = mode
                content, limits = response
                return replace(read_reply(content), limits=limits)
            error = response.as_error()
            if error.kind is not FailureKind.BAD_REQUEST and response.status not in (500, 501):
                raise error
            # The server may object to how we asked, not to what: try its way.
            if request.schema and mode < SchemaMode.PROMPT and response.mentions(_ABOUT_FORMAT):
                mode = SchemaMode(mode + 1)
            elif limit_field == "max_tokens" and response.mentions(_ABOUT_LIMIT_FIELD):
                self._limit_field = "max_completion_tokens"
            else:
                raise error

    def _mode(self, request: Request) -> SchemaMode:
        best = SchemaMode.STRICT if request.schema and request.schema.strict else SchemaMode.JSON
        return self._modes.get(_schema_key(request), best) if self._modes else best

    async def _post(self, body: dict[str, Any]) -> Any:
        import httpx2
        import openai

        client = await client_for(self.account, self._connect)
        if self._is_openai:
            body["store"] = False
        try:
            async with asyncio.timeout(self.timeout):
                # Bytes in and out: the package's typed methods cost twice the CPU.
                response = await client.post(
                    "/chat/completions", content=json.dumps(body).encode(), cast_to=httpx2.Response
                )
        except openai.APIStatusError as error:
            return ErrorResponse.read(error.status_code, error.body, error.response.headers)
        except TimeoutError:
            problem = FailureKind.TIMEOUT, f"No reply from {self.host} in {self.timeout:g} s."
        except openai.APIConnectionError:
            problem = FailureKind.PROVIDER_ERROR, f"The connection to {self.host} failed."
        else:
            try:
                content = json.loads(response.content)
            except (ValueError, RecursionError):
                content = None
            if isinstance(content, dict) and content.get("error"):
                return ErrorResponse.read(200, content, response.headers)
            return content, read_limits(response.headers)
        # Raised out here, so that it is not chained to an exception that holds the request.
        raise ModelError(*problem)

    def _connect(self) -> AsyncOpenAI:
        import openai

        headers: dict[str, Any] = dict.fromkeys(TELEMETRY_HEADERS, openai.omit)
        return openai.AsyncOpenAI(
            base_url=self.base_url,
            api_key=self._api_key or "none",
            default_headers=headers | dict(self._headers),
            max_retries=0,
            timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultAioHttpClient(follow_redirects=False),
        )


def _schema_key(request: Request) -> str:
    return json.dumps(request.schema.schema) if request.schema else ""
