"""The one runner, and the plan of a team that it follows.

Steps that can run together start together, so a resumed run takes the same path as the first.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from coquina.concurrency import gather, sharing_the_loop
from coquina.cost import Budget, Meter
from coquina.cost.budget import as_budget
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.listeners import Listener
from coquina.loop.context import masking_failure
from coquina.loop.items import as_text
from coquina.loop.options import checked_number
from coquina.loop.performer import Caller, PassedOptions, Performer
from coquina.outcome import NO_USAGE, Outcome, ToolUse, Usage
from coquina.teams.expressions import references, rendered
from coquina.teams.graph import Graph
from coquina.teams.results import Halt, Status, StepEnded, StepResult, StepStarted, visit_name
from coquina.teams.runs import Run, Runs
from coquina.teams.steps import Gate, State, Step, failed
from coquina.teams.values import adapter, as_data
from coquina_privacy import Masker

_CUT_SHORT = Failure(FailureKind.TIMEOUT, "It was stopped before it had finished.")
# To go on after one of these would be to get round a limit or a guardrail.
_NEVER_SKIPPED = (FailureKind.BUDGET, FailureKind.BLOCKED, FailureKind.MASKING)
# These say something about one input, and nothing about the agent.
_NOT_ITS_FAULT = (
    FailureKind.BLOCKED,
    FailureKind.EMPTY_INPUT,
    FailureKind.BUDGET,
    FailureKind.NO_ROUTE,
)
_REST_SECONDS = 30


@dataclass(frozen=True)
class Terms:
    """A team's options, checked and with their defaults."""

    name: str = ""
    description: str = ""
    capabilities: Sequence[str] = ()
    keywords: Sequence[str] = ()
    keep_going: bool = False
    retries: int | None = None
    step_timeout: float | None = None
    timeout: float | None = None
    concurrency: int = 8
    breaker: int | None = None
    budget: Budget | float | None = None
    approve_each: bool = False
    pass_gates: bool = False
    runs: Runs | None = None
    meter: Meter | None = None
    masker: Masker | None = None
    listeners: Sequence[Listener] = ()
    on_failure: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        checked_number("retries", self.retries, least=0)
        for name in ("concurrency", "breaker"):
            checked_number(name, getattr(self, name), least=1)
        for name in ("step_timeout", "timeout"):
            checked_number(name, getattr(self, name), least=0.001, kind=int | float)
        if self.budget is not None:
            as_budget(self.budget)
        if isinstance(self.capabilities, str) or isinstance(self.keywords, str):
            raise ConfigurationError("`capabilities` and `keywords` are lists of texts.")
        if not isinstance(self.masker, Masker | None):
            raise ConfigurationError("`masker` must be a Masker.")
        if not all(isinstance(each, Listener) for each in self.listeners):
            raise ConfigurationError("`listeners` is a list, as in [on_outcome(f)].")
        if not isinstance(self.runs, Runs | None):
            raise ConfigurationError("`runs` must be Runs(vault).")


class StepBreaker:
    """Rests a step, for one client, after it has failed `limit` times in a row."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._failures: Counter[tuple[str | None, str]] = Counter()
        self._failed_at: dict[tuple[str | None, str], float] = {}

    def refusal(self, client: str | None, step: str) -> Failure | None:
        is_failing = self._failures[client, step] >= self._limit
        if not is_failing or monotonic() - self._failed_at[client, step] > _REST_SECONDS:
            return None
        message = f"It failed {self._limit} times in a row, so it rests for {_REST_SECONDS} s."
        return Failure(FailureKind.UNAVAILABLE, message)

    def note(self, client: str | None, step: str, failure: Failure | None) -> None:
        if failure is None:
            self._failures.pop((client, step), None)
        elif failure.kind not in _NOT_ITS_FAULT:
            self._failed_at[client, step] = monotonic()
            self._failures[client, step] += 1


class Plan(Performer):
    """A team as the runner sees it, whether it is the outermost or a step of another."""

    kind = "team"

    def __init__(self, graph: Graph, terms: Terms) -> None:
        self.graph, self.terms = graph, terms
        self.breaker = StepBreaker(terms.breaker) if terms.breaker else None

    @property
    def can_wait(self) -> bool:
        return (self.terms.approve_each or self.graph.has_gates) and not self.terms.pass_gates

    @property
    def fingerprint(self) -> str:
        """The same for teams among which a saved run can go on."""
        inner = "".join(team.fingerprint for team in self.graph.teams.values())
        return self.graph.fingerprint + "+" * self.terms.approve_each + inner

    def make_ready(self, client: str | None, timeout: float | None) -> None:
        for step in self.graph.working:
            step.performer.make_ready(client, timeout)

    def variables(self, client: str | None) -> list[str]:
        names = list(self.graph.variables)
        for step in self.graph.working:
            if own := step.performer.variables(client):
                names += [name for name in own if name not in step.variables]
        return names

    def check_variables(self, given: Collection[str], client: str | None) -> None:
        """Find one that is missing now, and not once steps are paid for and gates answered."""
        if missing := set(self.variables(client)).difference(given):
            raise ConfigurationError(
                f"{{{{{min(missing)}}}}} is neither a step nor a variable of this run. A run is "
                f'given its variables as it starts: `variables={{"{min(missing)}": ...}}`.'
            )


class Scope(NamedTuple):
    """What holds for a team's steps: its own terms, added to those of the teams around it."""

    run: Run
    caller: Caller
    options: PassedOptions
    prefix: str = ""
    is_last: bool = True
    # A step needs a slot in each of these teams.
    slots: tuple[asyncio.Semaphore, ...] = ()
    approve_each: bool = False
    pass_gates: bool = False

    def entering(self, terms: Terms, slots: asyncio.Semaphore | None = None) -> Scope:
        caller, options = self.caller, self.options.copy()
        if terms.budget is not None:
            budget = self.run.budget(self.prefix, terms.budget)
            caller = replace(caller, budgets=(*caller.budgets, budget))
        if terms.masker:
            caller = replace(caller, maskers=(*caller.maskers, terms.masker))
        if terms.meter and not options.get("meter"):
            options["meter"] = terms.meter
        if terms.retries is not None:
            options["retries"] = terms.retries
        return self._replace(
            caller=caller,
            options=options,
            slots=(*self.slots, slots or asyncio.Semaphore(terms.concurrency)),
            approve_each=self.approve_each or terms.approve_each,
            pass_gates=self.pass_gates or terms.pass_gates,
        )


@dataclass(slots=True, repr=False)
class _Visit:
    """One visit to a step. `is_last` says that its output will be the run's."""

    plan: Plan
    scope: Scope
    step: Step
    path: str
    number: int
    item: Any
    variables: dict[str, Any]
    is_last: bool

    @property
    def id(self) -> str:
        return f"{self.path}#{self.number}"

    async def result(self) -> StepResult:
        """A step that is cancelled gives no result, so it records what it had done itself."""
        step, plan, run, started = self.step, self.plan, self.scope.run, monotonic()
        if plan.breaker and (refusal := plan.breaker.refusal(run.client, step.name)):
            return StepResult(self.path, self.number, failure=refusal)
        done: list[tuple[Usage, tuple[ToolUse, ...]]] = []
        working = self._outcome(performer := step.performer, lambda *work: done.append(work))
        seconds = step.timeout or plan.terms.step_timeout
        try:
            outcome = await (working if seconds is None else asyncio.wait_for(working, seconds))
        except (TimeoutError, asyncio.CancelledError) as error:
            usage = sum((usage for usage, _ in done), NO_USAGE)
            calls = tuple(call for _, calls in done for call in calls)
            if isinstance(error, asyncio.CancelledError):
                cut = StepResult(self.path, self.number, failure=_CUT_SHORT, usage=usage)
                run.record(self.id, replace(cut, tool_calls=calls, seconds=monotonic() - started))
                raise
            late = Failure(FailureKind.TIMEOUT, f"It took more than {seconds or 0:g} s.")
            outcome = replace(failed(late), usage=usage, tool_calls=calls)
        failure, handoffs = outcome.failure, plan.graph.handoffs.get(step.name)
        if not failure:
            # Once it is written into another step's text, nothing marks its private fields.
            run.session.declare(outcome.value, performer.output_type)
        is_choice = not failure or failure.kind is FailureKind.HANDED_OFF
        handed_to = handoffs.chosen(outcome) if handoffs and is_choice else {}
        result = StepResult(
            self.path,
            self.number,
            None if failure else outcome.value,
            None if handed_to else failure,
            outcome.review_reason,
            outcome.tool_calls,
            handed_to,
            seconds=monotonic() - started,
            usage=outcome.usage,
            prompt_version=outcome.prompt_version,
        )
        if plan.breaker:
            plan.breaker.note(run.client, step.name, result.failure)
        return result

    async def _outcome(self, performer: Performer, on_cancel: Callable[..., None]) -> Outcome[Any]:
        run, caller, options = self.scope.run, self.scope.caller, self.scope.options
        if performer.kind == "function":
            return await performer.perform(self.item, caller, options)
        # It would be sent "null", and would answer that. A run may start from its variables alone.
        if self.item is None and run.item is not None and performer.item_type in (str, None):
            return failed(Failure(FailureKind.EMPTY_INPUT, "Its input has no value."))
        try:
            item = _as_type(self.item, performer.item_type)
        except (ValueError, TypeError):
            message = "Its input is not of the type that its agent takes."
            return failed(Failure(FailureKind.INPUT_ERROR, message))
        try:
            # What the run's session has once replaced, the agent hides too.
            for masker in caller.maskers:
                if masker is not performer.masker:
                    data = as_data([item, self.variables])
                    mask = partial(masker.session(joining=run.session).mask_data, data)
                    await sharing_the_loop(len(str(data)), mask)
        except Exception as error:
            return failed(masking_failure(error))
        streams = performer.converses and run.streams_text and self.is_last
        run.has_streamed |= streams
        handoffs = self.plan.graph.handoffs.get(self.step.name)
        caller = replace(
            caller,
            emit=run.emit if streams else None,
            tools=handoffs.tools if handoffs else (),
            tool_record=run.tool_record(self.id, run.checkpoint) if run.checkpoint else None,
            is_repeat="#" in visit_name(self.id),
            on_cancel=on_cancel,
        )
        return await performer.perform(item, caller, options | {"variables": self.variables})


def _as_type(value: Any, wanted: Any) -> Any:
    """Give an agent the type of item that it declares. Raises ValueError if the value is none."""
    if wanted is None or type(value) is wanted:
        return value
    if wanted is str:
        return as_text(value)
    if isinstance(wanted, type) and type(value) is not dict and isinstance(value, wanted):
        return value
    return adapter(wanted).validate_python(value, from_attributes=True)


class _Done(NamedTuple):
    """`value` is what the step passes on. With a `fault`, that is only its input."""

    result: StepResult
    value: Any
    fault: StepResult | None


class Walk:
    """One team's way through its graph. It raises `Halt` if it gives no answer."""

    def __init__(
        self,
        plan: Plan,
        scope: Scope,
        item: Any,
        variables: Mapping[str, object],
        outer: Walk | None = None,
    ) -> None:
        self._plan, self._graph, self._terms, self._run = plan, plan.graph, plan.terms, scope.run
        self._scope, self._state = scope, State(item, variables)
        self._visits: dict[str, int] = {}
        self._halt: Halt | None = None
        self._outer = outer

    async def output(self, seconds: float | None) -> Any:
        try:
            return await asyncio.wait_for(self._waves(), seconds)
        except TimeoutError:
            late = Failure(FailureKind.TIMEOUT, "The run's time ran out.")
            raise Halt("timed_out", late) from None

    async def _waves(self) -> Any:
        graph = self._graph
        # By step, what has come to it and from where.
        pending: dict[str, dict[str, _Done]] = {name: {} for name in graph.start}
        ends: dict[str, _Done] = {}
        while pending:
            wave = {name: pending.pop(name) for name in graph.ready(pending)}
            is_alone = len(wave) == 1 and not pending and not ends and graph.output is None
            visits = [self._visit(name, came, is_alone) for name, came in wave.items()]
            finished = [await visits[0]] if len(visits) == 1 else await gather(visits)
            if self._halt:
                raise self._halt
            passed = {name: done for name, done in zip(wave, finished, strict=True) if done}
            for name, done in passed.items():
                self._note(name, done.result)
            for name, done in passed.items():
                if not (targets := self._targets(name, done.result)):
                    ends[name] = done
                for target in targets:
                    pending.setdefault(target, {})[name] = done
        return self._answer(ends)

    def _answer(self, ends: dict[str, _Done]) -> Any:
        state, output = self._state, self._graph.output
        state.previous, fault = self._merged(ends, "")
        if not fault and (read := {name for name, *_ in references(output)} - state.outputs.keys()):
            fault = next((step for step in state.history if step.name in read), None)
        if fault:
            raise _stopped_by(fault)
        return state.previous if output is None else self._rendered(output)

    def _note(self, name: str, result: StepResult) -> None:
        self._state.history.append(replace(result, name=name) if self._scope.prefix else result)
        if result.is_gate:
            self._state.outputs[name] = {"approved": result.output, "note": result.note}
        elif result.failure:
            self._state.outputs.pop(name, None)
        else:
            self._state.outputs[name] = result.output

    def _merged(self, came: dict[str, _Done], to: str) -> tuple[Any, StepResult | None]:
        """Return one step's output or several by name, and the failure if all of them failed."""
        if len(came) > 1 and (good := {name: d for name, d in came.items() if not d.fault}):
            return {name: d.result.handed_to.get(to) or d.value for name, d in good.items()}, None
        for done in came.values():
            return done.result.handed_to.get(to) or done.value, done.fault
        return self._state.input, None

    def _targets(self, name: str, result: StepResult) -> Iterable[str]:
        graph, visits, choices = self._graph, self._visits, self._run.choices
        if (visit_id := f"{result.name}#{result.visit}") in choices:
            return choices[visit_id]
        options = [tuple(result.handed_to)] if result.handed_to else self._applicable(name, result)
        is_spent = graph.max_steps and len(self._state.history) >= graph.max_steps
        still_open = (
            targets
            for targets in options or [()]
            if not any(is_spent or visits.get(t, 0) == graph.steps[t].max_visits for t in targets)
        )
        if (targets := next(still_open, None)) is None:
            message = f"Step {result.name} would go past the limit on steps or rounds."
            raise Halt("gave_up", Failure(FailureKind.STEP_LIMIT, message))
        if name in graph.choosers:
            choices[visit_id] = targets
        return targets

    def _applicable(self, name: str, result: StepResult) -> list[tuple[str, ...]]:
        try:
            return [
                route.targets
                for route in self._graph.routes[name]
                if route.applies is None or (result.ok and route.applies(result.output))
            ]
        except Exception as error:
            message = f"A condition after step {result.name} raised {type(error).__name__}."
            raise Halt("failed", Failure(FailureKind.INPUT_ERROR, message)) from None

    def _may_skip(self, name: str, failure: Failure) -> bool:
        """A step whose output picks the way on is a check, which no run may go round."""
        is_check = name in self._graph.choosers
        return self._terms.keep_going and not is_check and failure.kind not in _NEVER_SKIPPED

    async def _visit(self, name: str, came: dict[str, _Done], is_alone: bool) -> _Done | None:
        """A halt is only noted, so that the wave's other steps can finish and be saved."""
        step, (given, fault) = self._graph.steps[name], self._merged(came, name)
        number = self._visits[name] = self._visits.get(name, 0) + 1
        try:
            if isinstance(step, Gate):
                path, may_reject = self._scope.prefix + name, bool(self._graph.routes[name][1:])
                return _Done(*self._gate(path, number, given, may_reject), fault)
            result = await self._step(self._prepared(step, number, given, is_alone))
            if not result.failure:
                return _Done(result, given if result.handed_to else result.output, None)
            if not self._may_skip(name, result.failure):
                raise _stopped_by(result)
            return _Done(result, given, result)
        except Halt as halt:
            # A failure outranks a wait, since nobody should approve a run that cannot finish.
            if self._halt is None or (self._halt.status == "waiting" != halt.status):
                self._halt = halt
            return None

    def _prepared(self, step: Step, number: int, given: Any, is_alone: bool) -> _Visit:
        scope, path = self._scope, self._scope.prefix + step.name
        self._state.previous = given
        item = given if step.input is None else self._rendered(step.input)
        variables = dict(self._state.variables)
        for name, source in step.variables.items():
            variables[name] = self._rendered(source)
        if scope.approve_each and step.performer.kind == "agent":
            _, item = self._gate(f"before {path}", number, item, may_reject=False)
        is_last = scope.is_last and is_alone and not self._graph.successors[step.name]
        return _Visit(self._plan, scope, step, path, number, item, variables, is_last)

    def _rendered(self, source: Any) -> Any:
        try:
            value = rendered(source, self._state)
        except Exception as error:
            message = f"Making a step's input raised {type(error).__name__}."
            raise Halt("failed", Failure(FailureKind.INPUT_ERROR, message)) from None
        self._run.session.declare(value)
        return value

    def _gate(
        self, path: str, number: int, pending: Any, may_reject: bool
    ) -> tuple[StepResult, Any]:
        """Return the decision, and the very value that the person saw."""
        run, visit_id = self._run, f"{path}#{number}"
        if visit_id not in run.steps:
            if not self._scope.pass_gates:
                message = f"The run waits for a person at {visit_name(visit_id)}."
                raise Halt("waiting", Failure(FailureKind.WAITING, message), visit_id, pending)
            run.record(visit_id, StepResult(path, number, True, is_gate=True))
        if not (run.steps[visit_id].output or may_reject):
            message = f"A person rejected the run at {path}."
            raise Halt("rejected", Failure(FailureKind.REJECTED, message))
        return run.steps[visit_id], run.shown.get(visit_id, pending)

    async def _step(self, visit: _Visit) -> StepResult:
        run, name, visit_id = self._run, visit.step.name, visit.id
        if saved := run.steps.get(visit_id):
            is_loose = saved.failure == _CUT_SHORT or visit_id in run.loose_ends
            if not saved.failure or (self._may_skip(name, saved.failure) and not is_loose):
                return saved
        if nested := self._graph.teams.get(name):
            run.record(visit_id, result := await self._nested(nested, visit))
            return result
        taken = []
        try:
            # Innermost first, or a narrow team's queue would hold the slots of the whole run.
            for slot in reversed(self._scope.slots):
                await slot.acquire()
                taken.append(slot)
            if halt := self._ending():
                raise halt
            if run.emit:
                run.emit(StepStarted(visit.path, visit.number, run.id))
            result = await visit.result()
        finally:
            for slot in taken:
                slot.release()
        run.record(visit_id, result)
        if run.checkpoint:
            await run.checkpoint()
        if run.emit:
            run.emit(StepEnded(result))
        return result

    def _ending(self) -> Halt | None:
        """Why no more steps may start: this team, or one around it, cannot finish."""
        own = self._halt if self._halt and self._halt.status != "waiting" else None
        return (self._outer._ending() if self._outer else None) or own

    async def _nested(self, plan: Plan, visit: _Visit) -> StepResult:
        run, prefix = self._run, visit_name(visit.id) + "/"
        scope = self._scope._replace(prefix=prefix, is_last=visit.is_last).entering(plan.terms)
        walk = Walk(plan, scope, visit.item, visit.variables, self)
        limits = [plan.terms.timeout, visit.step.timeout or self._terms.step_timeout]
        limit, clock = min(filter(None, limits), default=None), f"{prefix}seconds"
        before = run.spent_before.get(clock, 0)
        output, failure, started = None, None, monotonic() - before
        try:
            output = await walk.output(limit and max(limit - before, 0.001))
        except Halt as halt:
            run.spent_before[clock] = monotonic() - started
            is_a_persons = halt.status in ("waiting", "rejected")
            if is_a_persons or self._ending() or not self._may_skip(visit.step.name, halt.failure):
                raise
            failure = halt.failure
        return StepResult(visit.path, visit.number, output, failure, seconds=monotonic() - started)


def _stopped_by(result: StepResult) -> Halt:
    failure = result.failure or Failure(FailureKind.NOT_SENT, "")
    status: Status = "gave_up" if failure.kind is FailureKind.BUDGET else "failed"
    return Halt(status, Failure(failure.kind, f"Step {result.name}: {failure.message}"))
