"""The one runner. It goes in waves, so that a run can be replayed from its saved steps."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from coquina.concurrency import call_plain_or_async, gather, is_fault, sharing_the_loop
from coquina.errors import Failure, FailureKind
from coquina.loop.base import Shell
from coquina.loop.context import masking_failure
from coquina.loop.performer import Caller, Performer
from coquina.outcome import NO_USAGE, Outcome, ToolUse, Usage
from coquina.teams.expressions import references, rendered
from coquina.teams.members import as_item, is_agent, item_type, output_type
from coquina.teams.plan import Plan, Run, Scope
from coquina.teams.results import Halt, Status, StepEnded, StepResult, StepStarted, visit_name
from coquina.teams.steps import Gate, State, Step
from coquina.teams.values import as_data

CUT_SHORT = Failure(FailureKind.TIMEOUT, "It was stopped before it had finished.")


@dataclass(slots=True, repr=False)
class Visit:
    """One turn of a step. `is_last` says that its output will be the run's."""

    step: Step
    path: str
    number: int
    item: Any
    variables: dict[str, Any]
    is_last: bool

    @property
    def key(self) -> str:
        return f"{self.path}#{self.number}"


async def perform(visit: Visit, plan: Plan, scope: Scope, run: Run) -> StepResult:
    """A step that is cancelled gives no result, so it records what it had done itself."""
    step, client, started = visit.step, run.passed["client"], monotonic()
    if plan.breaker and (refusal := plan.breaker.refusal(client, step.name)):
        return StepResult(visit.path, visit.number, failure=refusal)
    done: list[tuple[Usage, tuple[ToolUse, ...]]] = []
    caller = Caller(run.session, on_cancel=lambda *work: done.append(work))
    working = _ask(visit, plan, scope, run, caller) if is_agent(step.work) else _call(visit)
    seconds = step.timeout or plan.terms.step_timeout
    try:
        outcome = await (working if seconds is None else asyncio.wait_for(working, seconds))
    except (TimeoutError, asyncio.CancelledError) as error:
        so_far: dict[str, Any] = {
            "usage": sum((usage for usage, _ in done), NO_USAGE),
            "tool_calls": tuple(call for _, calls in done for call in calls),
        }
        if isinstance(error, asyncio.CancelledError):
            so_far |= {"failure": CUT_SHORT, "seconds": monotonic() - started}
            run.record(visit.key, StepResult(visit.path, visit.number, **so_far))
            raise
        late = Failure(FailureKind.TIMEOUT, f"It took more than {seconds or 0:g} s.")
        outcome = replace(_failed(late), **so_far)
    failure, handoffs = outcome.failure, plan.handoffs.get(step.name)
    if not failure:
        # Once it is written into another step's text, nothing marks its private fields.
        run.session.declare(outcome.value, output_type(step.work))
    is_choice = not failure or failure.kind is FailureKind.HANDED_OFF
    handed_to = handoffs.chosen(outcome) if handoffs and is_choice else {}
    result = StepResult(
        visit.path,
        visit.number,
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
        plan.breaker.note(client, step.name, result.failure)
    return result


async def _call(visit: Visit) -> Outcome[Any]:
    try:
        value = await call_plain_or_async(partial(visit.step.work, visit.item))
    except BaseException as error:
        if not is_fault(error):
            raise
        return _failed(Failure(FailureKind.INPUT_ERROR, f"It raised {type(error).__name__}."))
    # A function that runs an agent must not pass that agent's fallback off as an answer.
    return value if isinstance(value, Outcome) else Outcome(value, prompt_version="")


async def _ask(visit: Visit, plan: Plan, scope: Scope, run: Run, caller: Caller) -> Outcome[Any]:
    work = visit.step.work
    performer: Performer = work.coquina_definition
    # It would be sent "null", and would answer that. A run may start from its variables alone.
    if visit.item is None and run.item is not None and item_type(work) in (str, None):
        return _failed(Failure(FailureKind.EMPTY_INPUT, "Its input has no value."))
    try:
        item = as_item(visit.item, work)
    except (ValueError, TypeError):
        message = "Its input is not of the type that its agent takes."
        return _failed(Failure(FailureKind.INPUT_ERROR, message))
    try:
        for masker in scope.maskers:
            # What the run's session has once replaced, the agent hides too.
            if masker is not performer.masker:
                data, session = (
                    as_data([item, visit.variables]),
                    masker.session(joining=run.session),
                )
                await sharing_the_loop(len(str(data)), partial(session.mask_data, data))
    except Exception as error:
        return _failed(masking_failure(error))
    options = run.passed | {"variables": visit.variables}
    if scope.meter:
        options.setdefault("meter", scope.meter)
    if scope.retries is not None:
        options["retries"] = scope.retries
    services = options.pop("services", None)
    caller = replace(caller, budgets=scope.budgets, maskers=scope.maskers, services=services)
    if performer.converses:
        streams, handoffs = run.streams_text and visit.is_last, plan.handoffs.get(visit.step.name)
        run.has_streamed |= streams
        caller = replace(
            caller,
            emit=run.emit if streams else None,
            tools=handoffs.tools if handoffs else (),
            tool_record=run.tool_record(visit.key, run.checkpoint) if run.checkpoint else None,
            is_repeat="#" in visit_name(visit.key),
        )
    return await performer.perform(item, caller, options)


def _failed(failure: Failure) -> Outcome[None]:
    return Outcome(None, failure=failure, prompt_version="")


# To go on after one of these would be to get round a limit or a guardrail.
_NEVER_SKIPPED = (FailureKind.BUDGET, FailureKind.BLOCKED, FailureKind.MASKING)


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
        run: Run,
        scope: Scope,
        item: Any,
        variables: Mapping[str, object],
        outer: Walk | None = None,
    ) -> None:
        self._plan, self._graph, self._terms, self._run = plan, plan.graph, plan.terms, run
        self._scope, self._state = scope, State(item, variables)
        self._visits: dict[str, int] = {}
        self._halt: Halt | None = None
        self._outer = outer

    async def output(self, seconds: float | None) -> Any:
        try:
            return await (
                self._waves() if seconds is None else asyncio.wait_for(self._waves(), seconds)
            )
        except TimeoutError:
            raise Halt(
                "timed_out", Failure(FailureKind.TIMEOUT, "The run's time ran out.")
            ) from None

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
        if (key := f"{result.name}#{result.visit}") in choices:
            return choices[key]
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
            choices[key] = targets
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
                may_reject = bool(self._graph.routes[name][1:])
                return _Done(
                    *self._gate(self._scope.prefix + name, number, given, may_reject), fault
                )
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

    def _prepared(self, step: Step, number: int, given: Any, is_alone: bool) -> Visit:
        scope, path = self._scope, self._scope.prefix + step.name
        self._state.previous = given
        item = given if step.input is None else self._rendered(step.input)
        variables = dict(self._state.variables)
        for key, source in step.variables.items():
            variables[key] = self._rendered(source)
        if scope.approve_each and isinstance(step.work, Shell):
            _, item = self._gate(f"before {path}", number, item, may_reject=False)
        is_last = scope.is_last and is_alone and not self._graph.successors[step.name]
        return Visit(step, path, number, item, variables, is_last)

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
        run, key = self._run, f"{path}#{number}"
        if key not in run.steps:
            if not self._scope.pass_gates:
                message = f"The run waits for a person at {visit_name(key)}."
                raise Halt("waiting", Failure(FailureKind.WAITING, message), key, pending)
            run.record(key, StepResult(path, number, True, is_gate=True))
        if not (run.steps[key].output or may_reject):
            message = f"A person rejected the run at {path}."
            raise Halt("rejected", Failure(FailureKind.REJECTED, message))
        return run.steps[key], run.shown.get(key, pending)

    async def _step(self, visit: Visit) -> StepResult:
        run, name, key = self._run, visit.step.name, visit.key
        if saved := run.steps.get(key):
            is_loose = saved.failure == CUT_SHORT or key in run.loose_ends
            if not saved.failure or (self._may_skip(name, saved.failure) and not is_loose):
                return saved
        if nested := self._plan.nested.get(name):
            run.record(key, result := await self._nested(nested, visit))
            return result
        taken = []
        try:
            # Innermost first, or a narrow team's queue would hold the turns of the whole run.
            for turn in reversed(self._scope.turns):
                await turn.acquire()
                taken.append(turn)
            if halt := self._ending():
                raise halt
            if run.emit:
                run.emit(StepStarted(visit.path, visit.number, run.id))
            result = await perform(visit, self._plan, self._scope, run)
        finally:
            for turn in taken:
                turn.release()
        run.record(key, result)
        if run.checkpoint:
            await run.checkpoint()
        if run.emit:
            run.emit(StepEnded(result))
        return result

    def _ending(self) -> Halt | None:
        """Why no more steps may start: this team, or one around it, cannot finish."""
        own = self._halt if self._halt and self._halt.status != "waiting" else None
        return (self._outer._ending() if self._outer else None) or own

    async def _nested(self, plan: Plan, visit: Visit) -> StepResult:
        prefix = visit_name(visit.key) + "/"
        scope = self._scope._replace(prefix=prefix, is_last=visit.is_last)
        scope, run = scope.entering(plan.terms, self._run), self._run
        walk = Walk(plan, run, scope, visit.item, visit.variables, self)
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
