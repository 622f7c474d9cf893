"""What a team is made of: steps, gates, and the edges between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from coquina.teams.results import StepResult

END = "end"


@dataclass(repr=False)
class State:
    """What a step's `input` function can read. `outputs` has each step's latest, by name."""

    input: Any
    variables: Mapping[str, object]
    previous: Any = None
    outputs: dict[str, Any] = field(default_factory=dict)
    history: list[StepResult] = field(default_factory=list)


# A template such as "Answer {{input}} with {{analyst.summary}}", or a function.
Source = str | Callable[[State], Any]
# A comparison such as "amount > 100", several that must all hold, or a function of the output.
When = str | Sequence[str] | Callable[[Any], object]


@dataclass(frozen=True)
class Edge:
    """Leads to one step, to several at once, or to `END`. The first edge that applies is taken."""

    to: str | Sequence[str]
    when: When | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        names = [self.to] if isinstance(self.to, str) else self.to
        return tuple(name for name in names if name != END)


class EarlyExit(Edge):
    """Only saves work, so a failed step may be skipped without its condition being tested."""


@dataclass(frozen=True)
class Step:
    """`work` is an agent, a team, or a function of the input, plain or async.

    The input is by default the output of the step before. `variables` fill the agent's prompt.
    The agent may pass the work to a step in `handoff`, or give tasks to those in `delegate`.
    Every cycle needs a step with `max_visits`.
    """

    work: Any
    _: KW_ONLY
    name: str = ""
    input: Source | None = None
    variables: Mapping[str, Source] = field(default_factory=dict)
    next: str | Edge | Sequence[str | Edge] | None = None
    handoff: Sequence[str] = ()
    delegate: Sequence[str] = ()
    max_visits: int | None = None
    timeout: float | None = None

    def ways_on(self) -> list[str | Edge]:
        """`next`, as a list."""
        return [self.next] if isinstance(self.next, str | Edge) else list(self.next or ())


@dataclass(frozen=True)
class Gate:
    """Waits for a person, and passes its input on. Each branch is a step's name, or a new step.

    With no `reject` branch, a rejection ends the run.
    """

    name: str
    _: KW_ONLY
    approve: Any = None
    reject: Any = None
    max_visits: int | None = None


def named(given: Sequence[object]) -> list[Step | Gate]:
    """Make a step of each member, called after its key or function unless it has a name."""
    steps = [each if isinstance(each, Step | Gate) else Step(each) for each in given]
    taken = {step.name for step in steps}
    numbers: Counter[str] = Counter()
    for index, step in enumerate(steps):
        if isinstance(step, Step) and not step.name:
            name = base = name_of(step.work)
            while name in taken:
                numbers[base] += 1
                name = f"{base}-{numbers[base] + 1}"
            taken.add(name)
            steps[index] = replace(step, name=name)
    return steps


def name_of(work: object) -> str:
    own = getattr(work, "key", "") or getattr(work, "__name__", "") or type(work).__name__.lower()
    return "".join(c for c in own.rpartition(".")[2] if c.isalnum() or c in "_-") or "step"
