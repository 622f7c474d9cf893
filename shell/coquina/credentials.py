"""A client's own key and endpoint for a provider, sealed in the vault."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary, WeakValueDictionary

from coquina.errors import ConfigurationError
from coquina.models import LocalModel, specs
from coquina.models.protocol import Movable, info_of
from coquina.models.specs import AnyModel, FallbackModel
from coquina_privacy.vault.record import Record
from coquina_prompts.prompt import client_name, stored_name

if TYPE_CHECKING:
    from coquina_privacy import Vault

PROVIDERS = tuple(provider.spec_prefix for provider in specs.PROVIDERS)
_SHORTEST_KEY_TO_HINT_AT = 16
_MODELS_KEPT = 1000


@dataclass(frozen=True)
class Credential:
    """What one client has stored for one provider. Its `repr` shows neither secret."""

    client: str
    provider: str
    api_key: str = field(repr=False)
    base_url: str | None = field(repr=False)

    @property
    def masked_key(self) -> str:
        """Stars, and the key's last four characters if it is long enough to spare them."""
        hint = self.api_key[-4:] if len(self.api_key) >= _SHORTEST_KEY_TO_HINT_AT else ""
        return f"****{hint}" if self.api_key else ""

    @property
    def masked_url(self) -> str:
        """The scheme and host alone, since the rest of a URL can hold a secret."""
        parts = urlsplit(self.base_url or "")
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if self.base_url else ""


class Credentials:
    """Each client's own API key and endpoint, sealed in the vault.

    Pass it to an agent as `credentials=`. A client with none stored uses the shared key.
    """

    def __init__(self, vault: Vault) -> None:
        if not hasattr(vault, "store"):
            raise ConfigurationError("Credentials need a Vault, as in Credentials(vault).")
        self._store = vault.store("credentials")
        # Pacing and health belong to a model object, so equal credentials must share one.
        self._copies: WeakKeyDictionary[Any, WeakValueDictionary[Hashable, Any]]
        self._copies = WeakKeyDictionary()
        # The others last only while a run uses them, or every key ever met would be kept.
        self._newest: deque[Any] = deque(maxlen=_MODELS_KEPT)

    def set(
        self, provider: str, *, client: str, api_key: str | None = None, base_url: str | None = None
    ) -> Credential:
        """Replace what the client has for this provider. An endpoint alone gets no real key."""
        key, url = (api_key or "").strip(), (base_url or "").strip() or None
        credential = Credential(_named(client), checked_provider(provider), key, url)
        if not key and not url:
            raise ConfigurationError("Give a key, a base URL, or both.")
        if not (key.isascii() and key.isprintable()) or " " in key:
            raise ConfigurationError("A key is one line of ASCII, with no spaces.")
        if url and not _is_web_address(url):
            raise ConfigurationError("The base URL must look like https://example.com/v1.")
        record = Record(credential.provider.encode(), asdict(credential))
        self._store.put([record], client=credential.client)
        return credential

    def remove(self, provider: str, *, client: str) -> bool:
        """Say whether there was anything to remove."""
        found = self._store.delete([checked_provider(provider).encode()], client=_named(client))
        if found:
            self._store.scrub("The credential is removed.")
        return bool(found)

    def list(self, *, client: str | None = None) -> Sequence[Credential]:
        """Return those of one client, or of all."""
        clients = self._store.clients() if client is None else [client]
        found = (data for name in clients for data in self._store.values(client=name))
        return [Credential(**data | {"client": stored_name(data["client"])}) for data in found]

    def apply(self, model: AnyModel, client: str | None) -> AnyModel:
        """Return the model as this client calls it. The vault is read each time."""
        if client is None or isinstance(model, LocalModel):
            return model
        found = self._store.get([provider.encode() for provider in PROVIDERS], client=client)
        own = {data["provider"]: Credential(**data) for data in found if data}
        return cast(AnyModel, self._copy(model, own)) if own else model

    def _copy(self, model: Any, own: dict[str, Credential]) -> Any:
        if isinstance(model, FallbackModel):
            members = tuple(self._copy(member, own) for member in model.members)
            return self._shared(model, members, lambda: FallbackModel(*members))
        info = info_of(model)
        if not (info.prefix and isinstance(model, Movable)) and info.provider in ("", *own):
            raise ConfigurationError(
                f"This client's credentials cannot reach inside {type(model).__name__}, which "
                "might use the shared ones. Wrap `credentials.apply(model, client)` and leave "
                "`credentials=` out, or set its `provider = None` if it needs none of them."
            )
        if (credential := own.get(info.prefix or "")) is None:
            return model
        # Always some key, or an endpoint on the shared host would inherit the shared one.
        key, url = credential.api_key or "none", credential.base_url
        return self._shared(
            model, (key, url), lambda: model.with_credentials(api_key=key, base_url=url)
        )

    def _shared(self, model: Any, account: Hashable, make: Callable[[], Any]) -> Any:
        copies = self._copies.setdefault(model, WeakValueDictionary())
        if (copy := copies.get(account)) is None:
            self._newest.append(copy := copies.setdefault(account, make()))
        return copy


def checked_provider(provider: str) -> str:
    """Return a provider's name in lower case, or raise `ConfigurationError`."""
    if (name := provider.strip().lower()) not in PROVIDERS:
        # Not quoted: it may be a key in the wrong place.
        raise ConfigurationError(f"The provider must be one of: {', '.join(PROVIDERS)}.")
    return name


def _named(client: str) -> str:
    if not (isinstance(client, str) and client.strip() and (name := client_name(client))):
        raise ConfigurationError("Credentials belong to a client. Name one.")
    return name


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
