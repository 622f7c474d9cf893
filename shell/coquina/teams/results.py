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

    It has an `output`, or else a `failure`. `visit` counts from 1. `handed_to` names the steps that
    it passed the work to, each with its task if it set one. A gate's `output` says whether it was
    approved, and `note` is what the person added. If the step failed and the run was resumed,
    `usage` and `tool_calls` include those of the failed attempt.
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
        """Whether the step did not fail. A gate that was rejected is `ok` too: see its `output`."""
        return self.failure is None


@dataclass(frozen=True)
class TeamOutcome(Outcome[Result_co]):
    """How a team's run ended, or where it stands. It is `ok` only if its `status` is `done`.

    Otherwise `status` is `failed`, `timed_out`, `gave_up` (at a limit on steps or cost),
    `rejected`, `cancelled`, `interrupted`, `running` or `waiting`. So a run that is not `ok` may
    only be waiting: `pending` is then what the person at the `gate` is to look at, and `run_id`
    is for `decide`. `usage` and `tool_calls` are those of all its `steps`.
    """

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
    """A streamed event: a step has begun. Gates, and steps that were saved earlier, send none."""

    name: str
    visit: int
    run_id: str


@dataclass(frozen=True)
class StepEnded:
    """A streamed event: a step has ended. It may have failed, so test `step.ok`."""

    step: StepResult


def totals(steps: tuple[StepResult, ...]) -> dict[str, Any]:
    """The fields of a `TeamOutcome` that follow from its steps."""
    return {
        "steps": steps,
        "prompt_version": steps[-1].prompt_version if steps else "",
        "usage": sum((step.usage for step in steps), NO_USAGE),
        "tool_calls": tuple(call for step in steps for call in step.tool_calls),
    }


def visit_name(visit_id: str) -> str:
    """A visit's id is `team/step#number`. Its name leaves the number out of a first visit."""
    return visit_id.removesuffix("#1")


class Halt(Exception):
    """Ends a run short of an answer. A gate that waits gives its visit's id and what is pending."""

    def __init__(self, status: Status, failure: Failure, gate: str = "", pending: Any = None):
        super().__init__(status)
        self.status, self.failure, self.gate, self.pending = status, failure, gate, pending
