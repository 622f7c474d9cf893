"""What a team is made of: steps, gates, and the edges between them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from coquina.concurrency import call_plain_or_async, is_fault
from coquina.errors import Failure, FailureKind
from coquina.loop.performer import Caller, PassedOptions, Performer, Profile, performer_of
from coquina.outcome import Outcome
from coquina.teams.results import StepResult

END = "end"


@dataclass(repr=False)
class State:
    """What a function that makes a step's `input` can read. Do not change it.

    `input` and `variables` are the team's own, and `previous` is what the step would otherwise be
    given. `history` has every visit so far, and `outputs` each step's latest output by name. A
    step that failed, or has not run, is missing from `outputs`.
    """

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
    """Leads to one step, to several at once, or to `END`. The first edge that applies is taken.

    `when` is a comparison such as "amount > 100", a list of them that must all hold, or a function
    of the step's output. If no edge applies, that branch of a graph ends with the step's output.
    """

    to: str | Sequence[str]
    when: When | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the steps that it leads to, without `END`."""
        names = [self.to] if isinstance(self.to, str) else self.to
        return tuple(name for name in names if name != END)


class EarlyExit(Edge):
    """Only saves work, so a failed step may be skipped without its condition being tested."""


@dataclass(frozen=True)
class Step:
    """A member of a team. `work` is an agent, a team, or a function of the input, plain or async.

    `input` is a template or a function of the `State`, and by default the output of the step
    before. `variables` fill the agent's prompt. `next` is a step's name, several to run at once, or
    `Edge`s. The agent may pass the work to a step in `handoff`, or give tasks to those in
    `delegate`. Every cycle needs a step with `max_visits`.

    A function fails by raising, or by returning a failed `Outcome`. A plain one that outlasts
    `timeout`, in seconds, cannot be stopped and may yet finish.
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

    @property
    def performer(self) -> Performer:
        """What Coquina runs for `work`. It changes with an agent's settings, so do not keep it."""
        return performer_of(self.work) or self._function

    @cached_property
    def _function(self) -> Performer:
        return _Function(self.work)

    def ways_on(self) -> list[str | Edge]:
        """Return `next` as a list."""
        return [self.next] if isinstance(self.next, str | Edge) else list(self.next or ())


@dataclass(frozen=True)
class Gate:
    """Waits for a person, and passes its input on. Each branch is a step's name, or a new step.

    With no `reject` branch, a rejection ends the run. A waiting run outlives its process only if
    the team has `runs=Runs(vault)`.
    """

    name: str
    _: KW_ONLY
    approve: Any = None
    reject: Any = None
    max_visits: int | None = None


class _Function(Performer):
    kind = "function"

    def __init__(self, function: Any) -> None:
        self._function = function

    @property
    def profile(self) -> Profile:
        """A function may describe itself by the attributes that an agent has for that."""
        own = partial(getattr, self._function)
        name = own("key", "") or own("__name__", "") or type(self._function).__name__.lower()
        if not isinstance(description := own("description", None), str):
            description = (self._function.__doc__ or "").strip()
        return Profile(name, description, own("capabilities", ()), own("keywords", ()))

    async def perform(self, item: Any, caller: Caller, options: PassedOptions) -> Outcome[Any]:
        try:
            value = await call_plain_or_async(partial(self._function, item))
        except BaseException as error:
            if not is_fault(error):
                raise
            return failed(Failure(FailureKind.INPUT_ERROR, f"It raised {type(error).__name__}."))
        # A function that runs an agent must not pass that agent's fallback off as an answer.
        return value if isinstance(value, Outcome) else Outcome(value, prompt_version="")


def failed(failure: Failure) -> Outcome[None]:
    return Outcome(None, failure=failure, prompt_version="")


def named(given: Sequence[object]) -> list[Step | Gate]:
    """Make a step of each member, called after its key or function unless it has a name."""
    steps = [each if isinstance(each, Step | Gate) else Step(each) for each in given]
    taken = {step.name for step in steps}
    numbers: Counter[str] = Counter()
    for index, step in enumerate(steps):
        if isinstance(step, Step) and not step.name:
            name = base = name_of(step.performer)
            while name in taken:
                numbers[base] += 1
                name = f"{base}-{numbers[base] + 1}"
            taken.add(name)
            steps[index] = replace(step, name=name)
    return steps


def name_of(performer: Performer) -> str:
    own = performer.profile.name.rpartition(".")[2]
    return "".join(c for c in own if c.isalnum() or c in "_-") or "step"
