"""What a team's run gives back, and the events on the way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from coquina.errors import Failure
from coquina.outcome import NO_USAGE, Outcome, Result_co, ToolUse, Usage

Status = Literal[
    "done",
    "failed",
    "timed_out",
    "gave_up",
    "rejected",
    "cancelled",
    "waiting",
    "running",
    "interrupted",
]


@dataclass(frozen=True)
class StepResult:
    """One visit to a step. A nested team's steps are named `team/step`.

    `handed_to` names the steps that it passed the work to, each with its task if it set one.
    A gate's `output` says whether it was approved, and `note` is what the person added.
    """

    name: str
    visit: int = 1
    output: Any = field(default=None, repr=False)
    failure: Failure | None = None
    review_reason: str = ""
    tool_calls: tuple[ToolUse, ...] = ()
    handed_to: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    note: str = field(default="", repr=False)
    seconds: float = 0
    usage: Usage = NO_USAGE
    prompt_version: str = ""
    is_gate: bool = False

    @property
    def ok(self) -> bool:
        return self.failure is None


@dataclass(frozen=True)
class TeamOutcome(Outcome[Result_co]):
    """It is `ok` only if its status is `done`. `pending` is what waits at the `gate`."""

    run_id: str = ""
    status: Status = "done"
    steps: tuple[StepResult, ...] = ()
    gate: str = ""
    pending: Any = field(default=None, repr=False)

    def step(self, name: str) -> StepResult:
        """Return the last visit to a step. Raises KeyError if it did not run."""
        return {step.name: step for step in self.steps}[name]


@dataclass(frozen=True)
class StepStarted:
    name: str
    visit: int
    run_id: str


@dataclass(frozen=True)
class StepEnded:
    step: StepResult


def totals(steps: tuple[StepResult, ...]) -> dict[str, Any]:
    """The fields of a `TeamOutcome` that follow from its steps."""
    return {
        "steps": steps,
        "prompt_version": steps[-1].prompt_version if steps else "",
        "usage": sum((step.usage for step in steps), NO_USAGE),
        "tool_calls": tuple(call for step in steps for call in step.tool_calls),
    }


def visit_name(key: str) -> str:
    """A first visit goes by the step's name, and a later one by `name#2`."""
    return key.removesuffix("#1")


class Halt(Exception):
    """Ends a run short of an answer. A gate that waits gives its `key` and what is `pending`."""

    def __init__(
        self, status: Status, failure: Failure, key: str = "", pending: Any = None
    ) -> None:
        super().__init__(status)
        self.status, self.failure, self.key, self.pending = status, failure, key, pending
