"""A team as the runner sees it, and the run that it shares with the teams nested in it."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any, NamedTuple

from coquina.batch.classifier import Classifier
from coquina.conversations import from_data, to_data
from coquina.cost import Budget, Meter
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.events import Emit
from coquina.loop.performer import ToolRecord
from coquina.models import Message
from coquina.outcome import Outcome
from coquina.teams.graph import Graph
from coquina.teams.members import described, prompt_variables
from coquina.teams.results import StepResult
from coquina.teams.steps import Gate, Step
from coquina.teams.terms import Terms
from coquina.teams.values import stored
from coquina.tools import Tool, tool
from coquina_privacy import Masker, Session

_REST_SECONDS = 30
# These say something about one input, and nothing about the agent.
_NOT_ITS_FAULT = {
    FailureKind.BLOCKED,
    FailureKind.EMPTY_INPUT,
    FailureKind.BUDGET,
    FailureKind.NO_ROUTE,
}


class StepBreaker:
    """Rests a step, for one client, after it has failed `limit` times in a row."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._failures: Counter[tuple[str | None, str]] = Counter()
        self._failed_at: dict[tuple[str | None, str], float] = {}

    def refusal(self, client: str | None, step: str) -> Failure | None:
        key = client, step
        if self._failures[key] < self._limit or monotonic() - self._failed_at[key] > _REST_SECONDS:
            return None
        message = f"It failed {self._limit} times in a row, so it rests for {_REST_SECONDS} s."
        return Failure(FailureKind.UNAVAILABLE, message)

    def note(self, client: str | None, step: str, failure: Failure | None) -> None:
        if failure is None:
            self._failures.pop((client, step), None)
        elif failure.kind not in _NOT_ITS_FAULT:
            self._failed_at[client, step] = monotonic()
            self._failures[client, step] += 1


class Handoffs:
    def __init__(self, step: Step, steps: Mapping[str, Step | Gate]) -> None:
        self._step = step
        self._targets: dict[str, str] = {}
        self.tools: list[Tool] = []
        for name in step.handoff:
            self._offer(_transfer, f"transfer_to_{name}", steps[name])
        for name in step.delegate:
            self._offer(_ask, f"ask_{name}", steps[name])

    def _offer(self, function: Callable[..., Any], name: str, target: Step | Gate) -> None:
        about = described(target.work) if isinstance(target, Step) else ""
        made = tool(function, name=name, description=f"{function.__doc__} {about}".strip())
        made.ends_run = True
        self.tools.append(made)
        self._targets[name] = target.name

    def chosen(self, outcome: Outcome[Any]) -> dict[str, str | None]:
        """Return whom the agent chose, each with its task. A classifier chooses by its label."""
        if outcome.ok:
            is_label = isinstance(self._step.work, Classifier)
            return {outcome.value: None} if is_label and outcome.value in self._step.handoff else {}
        chosen: dict[str, str | None] = {}
        for call in outcome.tool_calls:
            if call.ok and (name := self._targets.get(call.name)):
                if name in self._step.handoff:
                    return {name: None}  # The work can be in only one pair of hands.
                chosen[name] = "\n\n".join(filter(None, [chosen.get(name), call.arguments["task"]]))
        return chosen


async def _transfer() -> None:
    """Hand the whole request over to this colleague."""


async def _ask(task: str) -> None:
    """Give this colleague a task, with all that they need to know. You will see their answer."""


@dataclass(repr=False)
class Run:
    """Steps and gates are keyed as "team/step#visit"."""

    id: str
    item: Any
    session: Session
    # The options that each agent's run gets.
    passed: dict[str, Any]
    variables: Mapping[str, object]
    emit: Emit | None = None
    streams_text: bool = False
    has_streamed: bool = False
    steps: dict[str, StepResult] = field(default_factory=dict)
    # Failed steps on which nothing has been built, so that they can be tried again.
    loose_ends: Collection[str] = ()
    # What the person saw, at each gate that was decided.
    shown: Mapping[str, Any] = field(default_factory=dict)
    # Where conditions led, since a function may say otherwise when the run is replayed.
    choices: dict[str, Sequence[str]] = field(default_factory=dict)
    # By team, the dollars and seconds that it spent before a wait.
    spent_before: dict[str, float] = field(default_factory=dict)
    # By team, its budget with that budget's reading at zero.
    budgets: dict[str, tuple[Budget, float]] = field(default_factory=dict)
    # A run that is kept has a `checkpoint`, which stores the `unsaved` steps.
    checkpoint: Callable[[], Awaitable[None]] | None = None
    unsaved: dict[str, dict[str, Any]] = field(default_factory=dict)
    # By step that has yet to succeed, the messages of its tool calls.
    tool_rounds: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def tool_record(self, key: str, checkpoint: Callable[[], Awaitable[None]]) -> ToolRecord:
        async def save(messages: Sequence[Message]) -> None:
            self.tool_rounds[key] = to_data(list(messages))
            await checkpoint()

        return ToolRecord(from_data(self.tool_rounds.get(key, [])), save)

    def record(self, key: str, result: StepResult) -> None:
        # A step that is tried again keeps the bill and the tool calls of its failed attempt.
        if failed := self.steps.pop(key, None):
            calls = failed.tool_calls + result.tool_calls
            result = replace(result, usage=failed.usage + result.usage, tool_calls=calls)
        self.steps[key] = result
        if result.ok:
            self.tool_rounds.pop(key, None)
        if self.checkpoint:
            # As data at once, before a later step can alter the output.
            self.unsaved[key] = stored(result)

    def budget(self, team: str, given: Budget | float) -> Budget:
        """A number is the ceiling before and after a gate together."""
        if isinstance(given, Budget):
            self.budgets[team] = given, given.spent
            return given
        budget = Budget(given)
        budget.spent = self.spent_before.get(team, 0)
        self.budgets[team] = budget, 0
        return budget

    def spent(self) -> dict[str, float]:
        now = {team: budget.spent - zero for team, (budget, zero) in self.budgets.items()}
        return {**self.spent_before, **now}


class Plan:
    def __init__(self, graph: Graph, terms: Terms) -> None:
        self.graph, self.terms = graph, terms
        self.breaker = StepBreaker(terms.breaker) if terms.breaker else None
        # Even with masking off, the run carries pseudonyms between the agents that do mask.
        self.masker = (terms.masker or Masker()).without_exceptions()
        steps = [step for step in graph.steps.values() if isinstance(step, Step)]
        self.handoffs = {s.name: Handoffs(s, graph.steps) for s in steps if s.handoff or s.delegate}
        self.nested: dict[str, Plan] = {
            s.name: s.work.plan for s in steps if hasattr(s.work, "plan")
        }
        inner = self.nested.values()
        has_own = terms.approve_each or len(steps) < len(graph.steps)
        self.has_gates: bool = has_own or any(plan.can_wait for plan in inner)
        self.can_wait: bool = self.has_gates and not terms.pass_gates
        own = graph.fingerprint + "+" * terms.approve_each
        self.fingerprint: str = own + "".join(plan.fingerprint for plan in inner)
        self._steps = steps

    def check_variables(self, given: Collection[str], client: str | None) -> None:
        """Find one that is missing now, and not once steps are paid for and gates answered."""
        if missing := self._variables(client).difference(given):
            raise ConfigurationError(
                f"{{{{{min(missing)}}}}} is neither a step nor a variable of this run. A run is "
                f'given its variables as it starts: `variables={{"{min(missing)}": ...}}`.'
            )

    def _variables(self, client: str | None) -> set[str]:
        names = set(self.graph.variables)
        for step in self._steps:
            inner = self.nested.get(step.name)
            if own := inner._variables(client) if inner else prompt_variables(step.work, client):
                names |= {*own} - step.variables.keys()
        return names


class Scope(NamedTuple):
    prefix: str = ""
    is_last: bool = True
    budgets: tuple[Budget, ...] = ()
    turns: tuple[asyncio.Semaphore, ...] = ()
    maskers: tuple[Masker, ...] = ()
    meter: Meter | None = None
    retries: int | None = None
    approve_each: bool = False
    pass_gates: bool = False

    def entering(self, terms: Terms, run: Run, turn: asyncio.Semaphore | None = None) -> Scope:
        """Add a team's own terms to those of the teams around it."""
        budgets = () if terms.budget is None else (run.budget(self.prefix, terms.budget),)
        return Scope(
            self.prefix,
            self.is_last,
            self.budgets + budgets,
            (*self.turns, turn or asyncio.Semaphore(terms.concurrency)),
            (*self.maskers, terms.masker) if terms.masker else self.maskers,
            self.meter or terms.meter,
            self.retries if terms.retries is None else terms.retries,
            self.approve_each or terms.approve_each,
            self.pass_gates or terms.pass_gates,
        )
