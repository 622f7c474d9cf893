"""The result of running an agent on one item, and the tokens that it took."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Generic, Literal, TypeVar

from coquina.errors import Failure, RunFailed


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens as the provider reported them.

    `input_tokens` includes those read from the provider's cache and those written to it.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        """The tokens in and out. Cached ones are counted once."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )

    def __radd__(self, zero: int) -> Usage:
        """Let `sum` start from its default."""
        return self if zero == 0 else NotImplemented

    def split(self, count: int) -> list[Usage]:
        """Return `count` near-equal shares that add up to this exactly."""
        if count == 1:
            return [self]
        totals = self.input_tokens, self.output_tokens, self.cached_tokens, self.cache_write_tokens
        # A share changes only where a remainder begins, so a pack needs five objects at most.
        edges = sorted({0, count, *(count - total % count for total in totals)})
        shares: list[Usage] = []
        for start, end in pairwise(edges):
            shares += [Usage(*((total + start) // count for total in totals))] * (end - start)
        return shares


NO_USAGE = Usage()


def estimate_tokens(text: str) -> int:
    """Guess a text's tokens without a tokenizer: four ASCII characters each, others dearer."""
    if text.isascii():
        return len(text) // 4 + 1
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return len(text) // 4 + extra_bytes // 3 + 1


Result_co = TypeVar("Result_co", covariant=True)
Source = Literal["model", "cache", "local", "human"]


@dataclass(frozen=True)
class ToolUse:
    """One call of a tool. `arguments`, `result` and `error` hold real values."""

    id: str
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict, repr=False)
    result: Any = field(default=None, repr=False)
    status: Literal["ok", "error", "timeout", "invalid", "refused"] = "ok"
    error: str = field(default="", repr=False)
    seconds: float = 0
    request_id: str = ""

    @property
    def ok(self) -> bool:
        """Whether the tool ran and returned. A call that timed out may still have taken effect."""
        return self.status == "ok"

    def __getstate__(self) -> dict[str, Any]:
        """An outcome always pickles, so a result that does not, such as a cursor, goes as text."""
        import pickle

        try:
            pickle.dumps(self.result)
        except Exception:
            return vars(self) | {"result": str(self.result)}
        return vars(self)


@dataclass(frozen=True)
class Outcome(Generic[Result_co]):
    """An answer, or the agent's fallback value with the reason for it. True only when `ok`."""

    value: Result_co
    """The answer, or what `on_failure` returned if there is none."""
    item: Any = field(default=None, repr=False)
    """The input, as it was given."""
    failure: Failure | None = None
    """Why there is no answer, or None."""
    needs_review: bool = False
    """Whether a person should look at it. It is true of every failure."""
    confidence: float | None = None
    """From 0 to 1, for a classifier whose model can tell. Otherwise None."""
    source: Source = "model"
    """Who answered: a chat model, the journal (`cache`), the embedded model or a person."""
    prompt_version: str = "fallback"
    """The stored prompt's version, or `fallback`, or `override` for a run's own `system`."""
    model: str = ""
    """The model that answered, which in a fallback chain may not be the first."""
    usage: Usage = NO_USAGE
    """This item's share of the tokens. An answer that was shared or saved has none."""
    review_reason: str = ""
    """Why an answer needs review. A failure's reason is in `failure`."""
    tool_calls: tuple[ToolUse, ...] = ()
    """The tools that were called, even if the run then failed."""
    request_id: str = field(default="", compare=False)
    """The run's id in traces. All the items of a job share one."""
    sent_alone: bool = field(default=False, repr=False, compare=False)
    """Whether it was kept out of the packs, because it seemed to give the model orders."""
    hidden_words: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """What masking hid, if it left too little to judge by. These may be real names: log none."""
    unread_tokens: int = field(default=0, repr=False, compare=False)
    """An estimate of the history, signatures and markup that a classifier left out of the item."""

    @property
    def ok(self) -> bool:
        """Whether there is an answer. An answer may still need review."""
        return self.failure is None

    def __bool__(self) -> bool:
        return self.ok

    def unwrap(self) -> Result_co:
        """Return the answer, or raise `RunFailed` rather than hand out the fallback."""
        if self.failure is not None:
            raise RunFailed(self.failure)
        return self.value


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `BatchAgent.run_sync`.

    `outcomes` has one entry per input: those finished, and the rest failed as `not_sent`.
    """

    def __init__(self, outcomes: list[Outcome[Any]] | None = None) -> None:
        super().__init__()
        self.outcomes = outcomes or []
