"""Anthropic, and any server that speaks its Messages API."""

from collections.abc import Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

from coquina.errors import ConfigurationError
from coquina.models.anthropic_messages import read_reply, request_body
from coquina.models.http_model import HttpModel
from coquina.models.protocol import Reply, Request
from coquina.models.schema_modes import SchemaMode
from coquina.models.streams import Assembly, MessagesAssembly

_MAX_TOKENS = 8192  # The API requires a limit, and thinking counts towards it.


class AnthropicModel(HttpModel):
    """`base_url` and `api_key` default to ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY."""

    provider = "anthropic"
    unsupported = ("temperature",)

    _prefix = "anthropic"
    _home = "https://api.anthropic.com"
    _url_variable = "ANTHROPIC_BASE_URL"
    _key_variables = ("ANTHROPIC_API_KEY",)
    _key_header = "x-api-key"
    _headers_variable = "ANTHROPIC_CUSTOM_HEADERS"
    _schema_modes = (SchemaMode.STRICT, SchemaMode.PROMPT)

    def check(self) -> None:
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
        return request_body(
            self.name,
            request,
            schema,
            # Other servers may accept a schema and ignore it, as Ollama does.
            spell_schema=schema is None or not self._at_home,
            max_tokens=request.max_output_tokens or min(room, _MAX_TOKENS),
        )

    def _read(self, body: Mapping[str, Any], content: Any) -> Reply:
        return read_reply(content, self.name)

    def _assembly(self, body: Mapping[str, Any]) -> Assembly:
        return MessagesAssembly()
