"""The result of running an agent on one item."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from coquina.errors import Failure, RunFailed
from coquina.usage import NO_USAGE, Usage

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
    item: Any = field(default=None, repr=False)
    failure: Failure | None = None
    needs_review: bool = False
    confidence: float | None = None
    source: Source = "model"
    prompt_version: str = "fallback"
    model: str = ""
    usage: Usage = NO_USAGE
    review_reason: str = ""
    tool_calls: tuple[ToolUse, ...] = ()
    request_id: str = field(default="", compare=False)
    sent_alone: bool = field(default=False, repr=False, compare=False)

    @property
    def ok(self) -> bool:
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
