"""OpenAI, and any server that speaks its Chat Completions or Responses API."""

import re
from collections.abc import Mapping
from typing import Any

from coquina.models.compatible import CompatibleModel
from coquina.models.http_errors import ErrorResponse
from coquina.models.protocol import Request
from coquina.models.schema_modes import SchemaMode

_RESPONSES_ONLY = re.compile(
    r"-(pro|codex|research|cyber)\b|^(computer-use|codex|gpt-daybreak)-",
)
_ABOUT_RESPONSES = re.compile(r"v1/responses|responses api")


class OpenAIModel(CompatibleModel):
    """`base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY.

    Unless `api` says which, it uses Chat Completions, and Responses for those of OpenAI's own
    models that need it.
    """

    provider = "openai"

    _prefix = "openai"
    _home = "https://api.openai.com/v1"
    _url_variable = "OPENAI_BASE_URL"
    _key_variables = ("OPENAI_API_KEY",)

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
