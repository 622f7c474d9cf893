"""Azure OpenAI deployments."""

import asyncio
import re
import threading
import time
from collections.abc import Hashable, Mapping
from typing import Any, Protocol, Unpack
from urllib.parse import parse_qs, quote, urlencode

from coquina.errors import ConfigurationError, FailureKind
from coquina.models.http import ModelOptions, from_environment
from coquina.models.openai import Api, CompatibleModel
from coquina.models.protocol import ModelError

_SCOPE = "https://cognitiveservices.azure.com/.default"
_RENEW_EARLY = 120.0

_AFTER_THE_RESOURCE = re.compile(r"(?<!/)/openai(/v1(/.*)?|/deployments/.*|/responses)?$")


class Credential(Protocol):
    """A synchronous credential of azure-identity, or anything shaped like one."""

    def get_token(self, *scopes: str) -> Any:
        """Return an object with `token` and `expires_on`."""
        ...


class _EntraTokens:
    """Keeps one token fresh. With no credential, it uses `DefaultAzureCredential`."""

    def __init__(self, credential: Credential | None) -> None:
        self._given = self._credential = credential
        self._token, self._renew_at = "", 0.0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process signs in for itself.
        return _EntraTokens, (self._given,)

    def credential(self) -> Credential:
        if self._credential is None:
            try:
                from azure.identity import DefaultAzureCredential
            except ImportError:
                raise ConfigurationError(
                    "Entra sign-in needs an extra. Install it with: pip install 'coquina[azure]'"
                ) from None
            self._credential = DefaultAzureCredential()
        return self._credential

    async def token(self) -> str:
        if time.time() >= self._renew_at and (problem := await asyncio.to_thread(self._renew)):
            raise problem
        return self._token

    def _renew(self) -> ModelError | None:
        with self._lock:
            if time.time() < self._renew_at:
                return None
            try:
                access = self.credential().get_token(_SCOPE)
                self._token, self._renew_at = access.token, access.expires_on - _RENEW_EARLY
            except Exception as error:
                # Only the type is safe to keep. azure-core's Service errors are network faults.
                name = type(error).__name__
                passing = name.startswith("Service") or isinstance(error, OSError)
                kind = FailureKind.PROVIDER_ERROR if passing else FailureKind.AUTH
                return ModelError(kind, f"Entra gave no token ({name}).")
            return None


class AzureModel(CompatibleModel):
    """A deployment, on the v1 endpoint unless there is an `api_version`.

    The defaults are AZURE_OPENAI_ENDPOINT, AZURE_OPENAI_API_KEY and AZURE_OPENAI_API_VERSION.
    `entra` is True or a credential, to sign in with a token and no key.
    """

    provider = "azure"
    spec_prefix = "azure"
    key_variables = ("AZURE_OPENAI_API_KEY",)

    _url_variable = "AZURE_OPENAI_ENDPOINT"
    _key_header = "api-key"

    def __init__(
        self,
        name: str,
        *,
        api_version: str | None = None,
        entra: bool | Credential | None = None,
        api: Api | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        from coquina.settings import Settings

        self.api_version = api_version or from_environment("AZURE_OPENAI_API_VERSION")
        super().__init__(name, api=api, **options)
        if entra and options.get("api_key"):
            raise ConfigurationError("Pass `api_key` or `entra`, not both.")
        if entra is None and not options.get("api_key"):
            entra = Settings().coquina_azure_entra
        if entra:
            self._set_key(None)
            self._entra: _EntraTokens | None = _EntraTokens(None if entra is True else entra)

    @property
    def account(self) -> Hashable:
        """Equal for models that share a key or an Entra sign-in. Never log it."""
        return super().account, self._entra

    def check(self) -> None:
        """Raise `ConfigurationError` if it has neither a key nor a way to sign in with Entra."""
        if self._entra:
            self._entra.credential()
        elif not self._api_key:
            raise ConfigurationError(
                f"{self.name} needs an API key. Set AZURE_OPENAI_API_KEY or pass `api_key`; "
                "to sign in with Entra, set COQUINA_AZURE_ENTRA=1 or pass `entra=True`."
            )

    @property
    def _takes_format_with_tools(self) -> bool:
        return True

    def _set_key(self, api_key: str | None) -> None:
        super()._set_key(api_key)
        self._entra = None

    def _full_url(self, url: str) -> str:
        # The portal shows a whole target URL, and people paste it.
        url, _, query = url.partition("?")
        version = parse_qs(query).get("api-version", [self.api_version])[0]
        on_v1 = "/openai/v1" in url or version in ("v1", "preview")
        self.api_version = None if on_v1 else version
        resource = _AFTER_THE_RESOURCE.sub("", url.rstrip("/"))
        return f"{resource}/openai" if self.api_version else f"{resource}/openai/v1"

    def _path(self, body: Mapping[str, Any]) -> str:
        path = super()._path(body)
        if not self.api_version:
            return path
        if "messages" in body:
            path = f"/deployments/{quote(self.name, safe='')}{path}"
        return f"{path}?{urlencode({'api-version': self.api_version})}"

    def _key_headers(self) -> dict[str, Any]:
        key = {"api-key": self._api_key} if self._api_key else {}
        return {"Authorization": self._package().omit, **key}

    async def _call_options(self) -> dict[str, Any]:
        bearer = f"Bearer {await self._entra.token()}" if self._entra else self._package().omit
        return {"headers": {"Authorization": bearer}}
