"""Microsoft Entra tokens for Azure."""

import asyncio
import threading
import time
from typing import Any, Protocol

from coquina.errors import ConfigurationError, FailureKind
from coquina.models.protocol import ModelError

_SCOPE = "https://cognitiveservices.azure.com/.default"
_RENEW_EARLY = 120.0


class Credential(Protocol):
    """A synchronous credential of azure-identity, or anything shaped like one."""

    def get_token(self, *scopes: str) -> Any: ...


class EntraTokens:
    """Keeps one token fresh. With no credential, it uses `DefaultAzureCredential`."""

    def __init__(self, credential: Credential | None) -> None:
        self._given = self._credential = credential
        self._token, self._renew_at = "", 0.0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process signs in for itself.
        return EntraTokens, (self._given,)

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
