"""What all providers share: settings, and finding a request that the server accepts."""

from __future__ import annotations

import copy
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any, ClassVar, Self, TypedDict
from urllib.parse import urlsplit

from coquina.errors import ConfigurationError, FailureKind
from coquina.models.errors import ErrorResponse
from coquina.models.pacing import read_limits
from coquina.models.protocol import ModelError, ModelInfo, Reply, Request
from coquina.models.transport import Received, Streamed, Transport, client_for, client_options
from coquina.models.wire import Assembly, SchemaLadder, SchemaMode
from coquina.outcome import estimate_tokens

_OLLAMA_MESSAGE_ID = re.compile(r"msg_[0-9a-f]{24}")
_DIGIT = re.compile(r"\d")
_REPEATED_MARK = re.compile(r"(\W)\1+")
_SMALLEST_USUAL_WINDOW = 2048
# Ollama keeps a prompt's first few tokens, and then a window, or half of one, from its end.
_FIRST_FEW = 16
_GUESS_ERROR = 1.4

# Statuses that may only mean a feature is not on offer, as 403 does for log-probabilities.
_OBJECTIONS = (403, 500, 501)
_ABOUT_FORMAT = re.compile(
    r"response.format|text\.format|output.(config|format)|json.object|schema|structured|grammar"
    r"|mime.type"
)


class ModelOptions(TypedDict, total=False):
    """The keywords that every provider's model takes."""

    base_url: str | None
    api_key: str | None
    headers: Mapping[str, str] | None
    timeout: float
    context_window: int | None
    requests_per_minute: float | None
    tokens_per_minute: float | None


class HttpModel(ABC):
    """A model behind an HTTP API, reached through its provider's package.

    To add a provider, subclass this (or `CompatibleModel`) in a module of its own, and list the
    class in `coquina.models.specs.PROVIDERS`. Share one object between runs: its pace, its health
    and what it has learned of the server belong to the object.
    """

    provider: ClassVar[str | None]
    """Whose list prices apply, as genai-prices names them."""
    spec_prefix: ClassVar[str]
    """What comes before the colon in a spec such as "openai:NAME"."""
    key_variables: ClassVar[tuple[str, ...]] = ()
    """The environment variables that may hold the API key. The first that is set is used."""
    pack_size: int | None = None
    """The most items that it is given in a call, unless the user says."""
    unsupported: tuple[str, ...] = ()
    """The settings of a run that it cannot apply."""

    _home: ClassVar[str] = ""
    _url_variable: ClassVar[str]
    _key_header: ClassVar[str] = "authorization"
    _headers_variable: ClassVar[str]
    _schema_modes: ClassVar[tuple[SchemaMode, ...]] = tuple(SchemaMode)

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
        """Nothing is sent until the first call, and a missing key is found by `check`.

        `timeout` is the seconds allowed for a call, or for a pause in a stream. `context_window`
        is in tokens. The two limits set the pace by hand, for all the runs that share this object.
        """
        if not name.strip():
            raise ConfigurationError(
                f'The model has no name. Write it as "{self.spec_prefix}:NAME".'
            )
        for setting, number in (
            ("timeout", timeout),
            ("requests_per_minute", requests_per_minute),
            ("tokens_per_minute", tokens_per_minute),
        ):
            if number is not None and not number > 0:
                raise ConfigurationError(f"`{setting}` must be a positive number.")
        self.name, self.timeout = name, timeout
        self.requests_per_minute, self.tokens_per_minute = requests_per_minute, tokens_per_minute
        self._headers = tuple((headers or {}).items())
        self._stated_window = context_window
        # Whether the headers that the package takes from the environment are meant for this model.
        self._inherits = self._headers_variable.lower().startswith(f"{self.spec_prefix}_")
        self._set_key(from_environment(*self.key_variables) if api_key is None else api_key)
        self._point_at(str(base_url or from_environment(self._url_variable) or self._home))

    def __repr__(self) -> str:
        return f"{self.name} at {self.host}"

    @property
    def host(self) -> str:
        """The server's name and port, without any password, so it is safe to show."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def endpoint(self) -> str:
        """The base URL. It is part of each journal key, so a new address asks everything anew."""
        return self.base_url

    @property
    def account(self) -> Hashable:
        """Equal for models that share a connection and a quota. It holds the key: never log it."""
        return self.spec_prefix, self.base_url, self._api_key, self._headers, self._inherits

    @property
    def context_window(self) -> int | None:
        """The window in tokens: as given, else as the server reports, else as listed, else None."""
        return self._stated_window or self._watch.window or self._listed_window()

    @property
    def info(self) -> ModelInfo:
        """What the shell asks about this model."""
        return ModelInfo(
            endpoint=self.endpoint,
            window=lambda: self.context_window,
            pack_size=self.pack_size or (1 if self._watch.is_ollama else None),
            requests_per_minute=self.requests_per_minute,
            tokens_per_minute=self.tokens_per_minute,
            account=self.account,
            unsupported=self.unsupported,
            provider=self.provider,
            prefix=self.spec_prefix,
        )

    def check(self) -> None:
        """Raise `ConfigurationError` if the provider needs a key and has none. It sends nothing."""
        if self._at_home and self.key_variables and not self._api_key:
            raise ConfigurationError(
                f"{self.name} needs an API key. Set {self.key_variables[0]} or pass `api_key`; "
                f"for a server of your own, set {self._url_variable} or pass `base_url`."
            )

    def with_credentials(self, *, api_key: str | None = None, base_url: str | None = None) -> Self:
        """Return this model under another account. Its key and headers stay with its host."""
        other = copy.copy(self)
        other._point_at(base_url or self.base_url)
        moved = urlsplit(other.base_url)[:2] != urlsplit(self.base_url)[:2]
        if moved:
            other._headers = ()
        if moved or api_key:
            # A key among the headers would take the place of the new one.
            other._headers = tuple(h for h in other._headers if h[0].lower() != self._key_header)
            other._inherits = False
            other._set_key(api_key)
        return other

    def connection(self) -> AbstractAsyncContextManager[Any]:
        """Lend the client of the provider's package, which this loop's calls share."""
        return client_for(self.account, self._connect)

    async def warm_up(self) -> None:
        """Load the provider's package and make its client. It sends nothing."""
        async with self.connection():
            pass

    def body(self, request: Request) -> dict[str, Any]:
        """Return the JSON that `complete` would post."""
        return self._body(request, self._mode(request))

    async def complete(self, request: Request) -> Reply:
        """Make one call, or raise `ModelError`. It neither masks nor retries: agents do that.

        If the server objects to the form of the request, it is asked again in a looser one.
        """
        first = mode = self._mode(request)
        while True:
            body = self._body(request, mode)
            streamed = (request.stream, self._assembly(body)) if request.stream else None
            response = await self._call(self._path(body), body, streamed)
            if not isinstance(response, ErrorResponse):
                break
            error = response.as_error()
            is_objection = error.kind is FailureKind.BAD_REQUEST or response.status in _OBJECTIONS
            if not is_objection or (request.stream and request.stream.has_shown_text):
                raise error
            # The server may object to how we asked, not to what: try its way.
            if self._adapt(body, response):
                continue
            can_step_down = request.schema and mode < SchemaMode.PROMPT
            if not (can_step_down and response.mentions(_ABOUT_FORMAT)):
                raise error
            mode = self._ladder.below(mode)
        if mode > first:
            self._ladder.remember(request, mode)
        content, headers = response
        reply = replace(self._read(body, content), limits=read_limits(headers))
        if not self._at_home or self._watch.is_ollama:
            await self._watch.check(request, reply, content, self._loaded_models)
        return reply

    @abstractmethod
    def _package(self) -> ModuleType: ...

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _body(self, request: Request, mode: SchemaMode) -> dict[str, Any]: ...

    @abstractmethod
    def _path(self, body: Mapping[str, Any]) -> str: ...

    @abstractmethod
    def _read(self, body: Mapping[str, Any], content: Any) -> Reply: ...

    @abstractmethod
    def _assembly(self, body: Mapping[str, Any]) -> Assembly: ...

    def _adapt(self, body: Mapping[str, Any], response: ErrorResponse) -> bool:
        """Learn from the rejection of `body`, and say whether the next body will differ."""
        return False

    async def _call_options(self) -> dict[str, Any]:
        return {}

    def _full_url(self, url: str) -> str:
        return url

    @property
    def _at_home(self) -> bool:
        return self.base_url == self._home

    @property
    def _takes_format_with_tools(self) -> bool:
        return self._at_home

    def _listed_window(self) -> int | None:
        return _listed_window(self.name)

    def _set_key(self, api_key: str | None) -> None:
        self._api_key = (api_key or "").strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise ConfigurationError(
                f"The key for {self.name} must be one line of ASCII. Copy it again."
            )

    def _point_at(self, url: str) -> None:
        """Use this server, and forget what the last one turned out to accept."""
        if not url:
            raise ConfigurationError(
                f"{self.name} needs an endpoint. Set {self._url_variable} or pass `base_url`."
            )
        self.base_url = self._full_url(url.strip().rstrip("/"))
        if urlsplit(self.base_url).scheme not in ("http", "https") or not self.host:
            raise ConfigurationError("The base URL must start with http:// or https:// and a host.")
        self._ladder = SchemaLadder(self._schema_modes)
        self._watch = _TruncationWatch(self.name, is_ollama=self.spec_prefix == "ollama")

    def _mode(self, request: Request) -> SchemaMode:
        # vLLM, Ollama and others enforce a format on every token, which leaves no room for a tool
        # call. The model then makes its answer up.
        if request.tools and not self._takes_format_with_tools:
            return SchemaMode.PROMPT
        return self._ladder.first(request)

    def _client_options(self, credentials: Mapping[str, Any]) -> dict[str, Any]:
        unwanted, wanted = [], dict(self._headers)
        if not self._inherits:
            lines = (from_environment(self._headers_variable) or "").split("\n")
            unwanted = [line.partition(":")[0].strip() for line in lines if ":" in line]
            wanted = {**credentials, **wanted}
        account = {"base_url": self.base_url, "api_key": self._api_key or "none"}
        return account | client_options(self._package(), wanted, unwanted)

    async def _loaded_models(self) -> Any:
        """Ask an Ollama server what it has loaded."""
        response = await self._call(self.base_url.removesuffix("/v1") + "/api/ps", None)
        return None if isinstance(response, ErrorResponse) else response[0]

    async def _call(
        self, path: str, body: dict[str, Any] | None, streamed: Streamed | None = None
    ) -> ErrorResponse | Received:
        async with self.connection() as client:
            line = Transport(self._package(), client, self.host, self.timeout, self._call_options)
            return await line.call(path, body, streamed)


def from_environment(*variables: str) -> str | None:
    """Return the first of these variables that is set and not blank, however it is cased."""
    given = {name.upper(): value.strip() for name, value in os.environ.items()}
    return next(filter(None, map(given.get, variables)), None)


@cache
def _listed_window(name: str) -> int | None:
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(), name).model.context_window
    except LookupError:
        return None


class _TruncationWatch:
    """Compares the tokens that a server says it read with its window and with what was sent."""

    def __init__(self, name: str, *, is_ollama: bool) -> None:
        self.is_ollama = is_ollama
        self.window: int | None = None
        self._names = {name.lower(), f"{name.lower()}:latest"}
        self._asked = False

    async def check(
        self,
        request: Request,
        reply: Reply,
        content: Mapping[str, Any],
        loaded_models: Callable[[], Awaitable[Any]],
    ) -> None:
        read = reply.usage.input_tokens
        if not read:
            return
        self.is_ollama = is_ollama = self.is_ollama or _from_ollama(content)
        if is_ollama and (not self._asked or self._ollama_cut(request, read)):
            # The window is settled when the model loads, so it may have changed since we asked.
            with suppress(ModelError):
                self.window = self._window_in(await loaded_models()) or self.window
                self._asked = True
        if self._ollama_cut(request, read) if is_ollama else _any_server_cut(request, read):
            raise ModelError(
                FailureKind.TOO_LONG,
                f"The input is too long for the model: the server read only {read:,} tokens of "
                "it. On Ollama, raise OLLAMA_CONTEXT_LENGTH or the model's num_ctx.",
                limits=reply.limits,
            )

    def _window_in(self, listing: Any) -> int | None:
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            for model in listing["models"]:
                if model["name"].lower() in self._names:
                    return int(model["context_length"])
        return None

    def _ollama_cut(self, request: Request, read: int) -> bool:
        if self.window is not None and read >= self.window:
            return True
        half = (self.window or _SMALLEST_USUAL_WINDOW) // 2
        # Numbers and most languages take far more tokens than words, so there a cut shows only
        # by where the count ends.
        if read >= half and read % half <= _FIRST_FEW:
            return _likely_tokens(request) > read * _GUESS_ERROR or read < _words(request)
        could_overflow = read >= half // 8 or sum(map(estimate_tokens, request.texts())) > half
        return could_overflow and read < _words(request)


def _any_server_cut(request: Request, read: int) -> bool:
    # Some servers make their counts up, and then give small ones.
    return _SMALLEST_USUAL_WINDOW // 2 < read < _words(request)


def _from_ollama(content: Mapping[str, Any]) -> bool:
    if content.get("type") == "message":
        return bool(_OLLAMA_MESSAGE_ID.fullmatch(str(content.get("id"))))
    return content.get("system_fingerprint") == "fp_ollama"


def _words(request: Request) -> int:
    """No tokenizer spends less than a token on a word, so this is a floor."""
    return sum(len(message.text.split()) for message in request.messages)


def _likely_tokens(request: Request) -> int:
    text = _REPEATED_MARK.sub(r"\1", " ".join(request.texts()))
    # Local models spend a token on each digit.
    rest, digits = _DIGIT.subn("", text)
    return estimate_tokens(rest) + digits
