"""What the shell asks of a model: messages in, parts or a typed error out."""

import math
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from coquina.errors import Failure, FailureKind
from coquina.outcome import NO_USAGE, Usage

_DURATION = re.compile(r"([0-9.]+)(ms|s|m|h|d|$)")
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86_400}
_NAMINGS = ("x-ratelimit-{field}-{unit}", "anthropic-ratelimit-{unit}-{field}")


@dataclass(frozen=True, slots=True)
class Allowance:
    """`limit` is for a minute. `reset` is the seconds until it is whole again, if stated."""

    limit: float
    remaining: float
    reset: float | None


@dataclass(frozen=True, slots=True)
class RateLimits:
    requests: Allowance | None = None
    tokens: Allowance | None = None


def read_limits(headers: Mapping[str, str]) -> RateLimits | None:
    """Read OpenAI's or Anthropic's headers. Their names must be in lower case."""
    stated = {name: value for name, value in headers.items() if "ratelimit" in name}
    if not stated:
        return None
    limits = RateLimits(_allowance(stated, "requests"), _allowance(stated, "tokens"))
    return limits if limits.requests or limits.tokens else None


def _allowance(headers: Mapping[str, str], unit: str) -> Allowance | None:
    for naming in _NAMINGS:
        limit, remaining, reset = (
            headers.get(naming.format(field=field, unit=unit), "")
            for field in ("limit", "remaining", "reset")
        )
        try:
            if 0 < float(limit) < math.inf and 0 <= float(remaining) < math.inf:
                return Allowance(float(limit), float(remaining), _seconds(reset))
        except ValueError:
            continue
    return None


def _seconds(reset: str) -> float | None:
    try:
        if ":" in reset:
            return max(datetime.fromisoformat(reset).timestamp() - time.time(), 0)
        parts = _DURATION.findall(reset)
        return sum(float(number) * _SECONDS[unit] for number, unit in parts) if parts else None
    except ValueError:
        return None


LONGEST_WAIT = 120.0


@dataclass(frozen=True, slots=True)
class Text:
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Thinking:
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class ToolCall:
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
    """An assistant's message may make `calls`, and a tool's answers the one with `call_id`."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = field(repr=False)
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    is_error: bool = False
    native: Native | None = field(default=None, repr=False, compare=False)

    def texts(self) -> list[str]:
        return [self.text, *(call.arguments for call in self.calls)]

    def as_sent_by(self, owner: str) -> Any:
        return self.native.data if self.native and self.native.owner == owner else None


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]


class Stream(Protocol):
    """Takes a reply's pieces as they come. Once it has shown text, no call may start over."""

    @property
    def has_shown_text(self) -> bool: ...

    def begin(self) -> None: ...

    def send(self, part: Text | Thinking) -> None: ...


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
    In a `BatchAgent`'s call, `items` repeats each masked item of the last message, as JSON.
    """

    messages: tuple[Message, ...]
    schema: ReplySchema | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    logprobs: bool = False
    tools: tuple[ToolSpec, ...] = ()
    stream: Stream | None = field(default=None, repr=False, compare=False)
    items: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def texts(self) -> list[str]:
        """All that takes up the model's window, but for the reply's schema."""
        said = [text for message in self.messages for text in message.texts()]
        return said + [f"{tool.description}{tool.parameters}" for tool in self.tools]


@dataclass(frozen=True, slots=True)
class Reply:
    """`model` names who answered, where that is not the model that was asked."""

    parts: tuple[Part, ...]
    finish: Literal["stop", "length", "refusal"] = "stop"
    usage: Usage = NO_USAGE
    limits: RateLimits | None = None
    model: str = ""
    tokens: tuple[Token, ...] = field(default=(), repr=False)
    native: Native | None = field(default=None, repr=False, compare=False)

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(part for part in self.parts if isinstance(part, ToolCall))

    @property
    def text(self) -> str:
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
    """A chat model.

    These members are optional:

    - `context_window`, in tokens, sizes packs.
    - `pack_size` is the most items that it should be given in a call, unless the user says.
    - `requests_per_minute` and `tokens_per_minute` set its pace by hand.
    - `guarded(guard)` returns what a run calls in its place. By default that is `guard(self)`,
      which paces it and stops it in an outage; a model made of `members` guards each.
    - `endpoint` tells the journal two models of one name apart.
    - `account` is equal for models that a rejected key stops together.
    - `unsupported` names the settings of `Request` that it cannot apply.
    - `provider` says whose list prices apply, as genai-prices names them.
    - `with_credentials(api_key=, base_url=)` returns the same model under another account.
    - `await warm_up()` loads what a call needs, so that the time is not put down to the server.
    - `check()` raises `ConfigurationError` before a run if the model cannot work.
    """

    @property
    def name(self) -> str: ...

    async def complete(self, request: Request) -> Reply:
        """Make one call, without retrying. Raise `ModelError` if it gives no reply."""
        ...


def is_deferred(model: object) -> bool:
    """Say whether its answers may come hours later, as a batch's do."""
    return getattr(model, "is_deferred", False)


def is_miscounted(ids: Collection[int], count: int, *, is_finished: bool) -> bool:
    """Say whether the answers to a pack of `count` items may have slipped onto their neighbours.

    A model that skips or repeats an item and keeps counting ends too early or too late.
    """
    if not ids:
        return False
    ends_early = is_finished and max(ids) == len(ids) < count
    return ends_early or min(ids) < 1 or max(ids) > count
