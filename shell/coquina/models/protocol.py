"""What the shell asks of a model: messages in, parts or a typed error out."""

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Protocol, TypeGuard, TypeVar, cast, runtime_checkable

from coquina.errors import Failure, FailureKind
from coquina.outcome import NO_USAGE, Usage

T = TypeVar("T")

LONGEST_WAIT = 120.0


@dataclass(frozen=True, slots=True)
class Allowance:
    """`limit` is for a minute. `reset` is the seconds until it is whole again, if stated."""

    limit: float
    remaining: float
    reset: float | None


@dataclass(frozen=True, slots=True)
class RateLimits:
    """What a response's headers said is left of the provider's limits."""

    requests: Allowance | None = None
    tokens: Allowance | None = None


@dataclass(frozen=True, slots=True)
class Text:
    """A piece of what the model says. Its `repr` leaves the text out."""

    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Thinking:
    """A piece of the model's reasoning. It is never read as the answer."""

    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """The model's wish to run a tool. `arguments` is JSON text, which may be malformed."""

    id: str
    name: str
    arguments: str = field(repr=False)


Part = Text | Thinking | ToolCall


class Token(NamedTuple):
    """A piece of a reply's text, in UTF-8, and its log-probability."""

    spelling: bytes
    logprob: float


class Native(NamedTuple):
    """A reply in its provider's own form, which that model needs back whole, signatures and all."""

    owner: str
    data: Any


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a request. Its text has been masked by the time a model sees it.

    An assistant's message may make `calls`, and a tool's answers the one with `call_id`.
    """

    role: Literal["system", "user", "assistant", "tool"]
    text: str = field(repr=False)
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    is_error: bool = False
    native: Native | None = field(default=None, repr=False, compare=False)

    def texts(self) -> list[str]:
        """Return all of it that takes up the model's window."""
        return [self.text, *(call.arguments for call in self.calls)]

    def as_sent_by(self, owner: str) -> Any:
        """Return the message in its provider's own form, or None if another model wrote it."""
        return self.native.data if self.native and self.native.owner == owner else None


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model is told of it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]


class Stream(Protocol):
    """Takes a reply's pieces as they come. Once it has shown text, no call may start over."""

    @property
    def has_shown_text(self) -> bool:
        """Whether the user has seen some of this reply."""
        ...

    def begin(self) -> None:
        """Note that a reply starts, and drop what an earlier attempt left unshown."""
        ...

    def send(self, part: Text | Thinking) -> None:
        """Take the next piece."""
        ...


@dataclass(frozen=True, slots=True)
class ReplySchema:
    """The JSON Schema of the reply. `strict` says that it fits the strict subset."""

    name: str
    schema: Mapping[str, Any]
    strict: bool


@dataclass(frozen=True, slots=True)
class Request:
    """One call. Settings that are None are left to the provider.

    `logprobs` and `stream` are wishes: a model that offers neither just returns its reply.
    In a `BatchAgent`'s call, `items` repeats each masked item of the last message, as JSON, and
    `complaint` repeats what a retry has added to the end of the first message. A deferred model
    shows `approvers` the requests that it is about to pay for, and each may raise `ModelError`.
    """

    messages: tuple[Message, ...]
    schema: ReplySchema | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    logprobs: bool = False
    tools: tuple[ToolSpec, ...] = ()
    stream: Stream | None = field(default=None, repr=False, compare=False)
    items: tuple[str, ...] = field(default=(), repr=False, compare=False)
    complaint: str = field(default="", repr=False, compare=False)
    approvers: tuple["Approver", ...] = field(default=(), repr=False, compare=False)

    def texts(self) -> list[str]:
        """All that takes up the model's window, but for the reply's schema."""
        said = [text for message in self.messages for text in message.texts()]
        return said + [f"{tool.description}{tool.parameters}" for tool in self.tools]


Approver = Callable[[Sequence[Request]], None]
# The id that an item had in its pack, and what the reply wrote under that id.
Entries = tuple[int, list[Any]]


@dataclass(frozen=True, slots=True)
class Reply:
    """What a model said, in parts, and why it stopped.

    `model` names who answered, where that is not the model that was asked. A deferred model has
    read its replies already, and gives `entries` in place of text, by the ids of this request.
    """

    parts: tuple[Part, ...]
    finish: Literal["stop", "length", "refusal"] = "stop"
    usage: Usage = NO_USAGE
    limits: RateLimits | None = None
    model: str = ""
    tokens: tuple[Token, ...] = field(default=(), repr=False)
    native: Native | None = field(default=None, repr=False, compare=False)
    entries: Mapping[int, Entries] | None = field(default=None, repr=False)

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """The tool calls among its parts, in order."""
        return tuple(part for part in self.parts if isinstance(part, ToolCall))

    @property
    def text(self) -> str:
        """Its text parts joined, without the thinking."""
        return "".join(part.text for part in self.parts if isinstance(part, Text))


class ModelError(Exception):
    """A call that gave no reply. The message must not quote the request or the response.

    `retry_after` is the wait in seconds that the provider asked for. `lasting` says that every
    other call would fail the same way, as with an unknown model name.
    """

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        retry_after: float | None = None,
        lasting: bool = False,
        limits: RateLimits | None = None,
    ) -> None:
        super().__init__(kind, message, retry_after, lasting, limits)
        self.limits = limits
        self.kind = FailureKind(kind)
        self.failure = Failure(self.kind, message)
        self.retry_after = retry_after
        self.lasting = lasting or kind in (FailureKind.AUTH, FailureKind.QUOTA)
        self.is_unconfirmed = False

    def __str__(self) -> str:
        return str(self.failure)

    @property
    def is_final(self) -> bool:
        """Whether it is no use to retry soon."""
        return self.lasting or (self.retry_after or 0) > LONGEST_WAIT

    @property
    def is_rejection(self) -> bool:
        """Whether it says that the key, the model's name or the address is wrong."""
        return self.lasting and self.kind in (FailureKind.AUTH, FailureKind.BAD_REQUEST)

    def as_unconfirmed(self) -> "ModelError":
        """Return a rejection as this call's alone, since a firewall or a proxy may have sent it."""
        message = f"This call was turned away, though others got through: {self.failure.message}"
        error = ModelError(self.kind, message, limits=self.limits)
        error.lasting, error.is_unconfirmed = False, True
        return error


@runtime_checkable
class Model(Protocol):
    """A chat model. It needs only `name` and `complete`.

    It may say more about itself through `info` (see `Described`), and do more by fitting
    `Checkable`, `Guardable`, `Warmable`, `Movable` or `Previewable`.

    A model without `info` may have any of these plain attributes, which mean what the fields of
    `ModelInfo` do: `endpoint`, `context_window` (a number), `pack_size`, `requests_per_minute`,
    `tokens_per_minute`, `account`, `unsupported`, `provider` and `members`.
    """

    @property
    def name(self) -> str:
        """What logs, bills and journal keys call it."""
        ...

    async def complete(self, request: Request) -> Reply:
        """Make one call, without retrying. Raise `ModelError` if it gives no reply."""
        ...


Guard = Callable[[Model], Model]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelInfo:
    """All that the shell asks about a model. Read it with `info_of`."""

    endpoint: str = field(default="", repr=False)
    """Tells two models of one name apart. Answers saved under another endpoint are not found."""
    window: Callable[[], int | None] = field(default=lambda: None, repr=False, compare=False)
    """Returns the context window in tokens. It is a function because a call may reveal it."""
    pack_size: int | None = None
    """The most items that it should be given in a call, unless the user says."""
    requests_per_minute: float | None = None
    """A pace set by hand. Without it, the provider's headers and refusals set the pace."""
    tokens_per_minute: float | None = None
    """The same for tokens."""
    account: Hashable = field(default=None, repr=False)
    """Equal for models that a rejected key stops together. It may hold the API key."""
    unsupported: Sequence[str] = ()
    """The settings of `Request` that it cannot apply. A run that sets one is refused."""
    provider: str | None = ""
    """Whose list prices apply, as genai-prices names them. None says that it calls no provider."""
    prefix: str | None = None
    """The word that names its kind in a spec, under which a client's credentials are kept."""
    price_factor: float = 1.0
    """The share of the list price that is billed."""
    is_deferred: bool = False
    """Whether its answers may come hours later, as the Batch API's do."""
    client: str | None = None
    """The one client whose records a deferred model keeps."""
    is_dry_run: bool = False
    """Whether it only shows requests, so that a job must store nothing."""
    members: Sequence[Model] = ()
    """The models that answer for it, in order of preference."""
    identities: Sequence[tuple[str, str]] = field(default=(), repr=False)
    """For a stand-in, `identities_of` the model whose saved answers it is to find."""


@runtime_checkable
class Described(Protocol):
    """A model that declares its `ModelInfo`. Its plain attributes are then not read."""

    @property
    def info(self) -> ModelInfo:
        """Read several times in each run, so it must be quick."""
        ...


@runtime_checkable
class Checkable(Protocol):
    """A model that can tell before a run that it will not work."""

    def check(self) -> None:
        """Raise `ConfigurationError` if it cannot work. Send nothing."""
        ...


@runtime_checkable
class Guardable(Protocol):
    """A model that decides what is paced, and stopped in an outage."""

    def guarded(self, guard: Guard) -> Model:
        """Return what a run calls in its place. One made of `members` guards each of them."""
        ...


@runtime_checkable
class Warmable(Protocol):
    """A model whose first call would be slow for reasons of its own."""

    async def warm_up(self) -> None:
        """Load what a call needs, so that the time is not put down to the server."""
        ...


@runtime_checkable
class Movable(Protocol):
    """A model that can be called under a client's own account."""

    def with_credentials(self, *, api_key: str | None = None, base_url: str | None = None) -> Model:
        """Return the same model under another account, and leave this one as it is."""
        ...


@runtime_checkable
class Previewable(Protocol):
    """A model that a dry run can show the requests of."""

    def body(self, request: Request) -> dict[str, Any]:
        """Return the JSON that `complete` would post."""
        ...


_fitting: dict[tuple[int, object], bool] = {}


def _fits(model: object, protocol: Callable[..., T]) -> TypeGuard[T]:
    """Remember `isinstance` for each model: on a protocol, it takes a thirtieth of a whole run."""
    if (fits := _fitting.get(known := (id(model), protocol))) is None:
        # What a wrapper forwards with `__getattr__` describes the model inside, and not itself.
        is_own = protocol is not Described or "info" in dir(model)
        fits = is_own and isinstance(model, cast(type, protocol))
        # A model with no weak references cannot tell us when its id is free, so it is not kept.
        with suppress(TypeError):
            weakref.finalize(model, _fitting.pop, known, None)
            _fitting[known] = fits
    return fits


def info_of(model: object) -> ModelInfo:
    """Return what a model declares, or else what its plain attributes say.

    Read it once for a run or a job, and not for each item.
    """
    if _fits(model, Described) and isinstance(info := model.info, ModelInfo):
        return info

    def stated(attribute: str, default: Any = None) -> Any:
        try:
            return attrgetter(attribute)(model)
        except AttributeError:
            return default

    return ModelInfo(
        endpoint=stated("endpoint", type(model).__qualname__),
        window=partial(stated, "context_window"),
        pack_size=stated("pack_size"),
        requests_per_minute=stated("requests_per_minute"),
        tokens_per_minute=stated("tokens_per_minute"),
        account=stated("account"),
        unsupported=stated("unsupported") or (),
        provider=stated("provider", ""),
        members=stated("members", ()),
    )


def check_model(model: object) -> None:
    """Raise `ConfigurationError` if the model can tell that it will not work."""
    if _fits(model, Checkable):
        model.check()


def guarded(model: Model, guard: Guard) -> Model:
    """Return what a run calls in the model's place: `guard(model)`, unless the model decides."""
    return model.guarded(guard) if _fits(model, Guardable) else guard(model)


def members_of(model: Any) -> list[Any]:
    """Return the models of a fallback chain, or else the model itself."""
    return [each for member in info_of(model).members for each in members_of(member)] or [model]


def identities_of(model: Any) -> list[tuple[str, str]]:
    """Return the endpoint and name of a model; or of a chain's first, its first two, and so on.

    A member's answers are saved under the chain up to it, so a longer chain finds them too.
    """
    info = info_of(model)
    if info.identities or not info.members:
        return list(info.identities) or [(info.endpoint, model.name)]
    first, *later = info.members
    chains = [[first, *later[: count + 1]] for count in range(len(later))]
    named = [(chain_endpoint(chain), ",".join(each.name for each in chain)) for chain in chains]
    return [(info_of(first).endpoint, first.name), *named]


def chain_endpoint(members: Sequence[Model]) -> str:
    """Join the members' endpoints. A class name that stands in for one is left out."""
    endpoints = ((info_of(member).endpoint, type(member).__qualname__) for member in members)
    return ",".join(endpoint for endpoint, default in endpoints if endpoint and endpoint != default)
