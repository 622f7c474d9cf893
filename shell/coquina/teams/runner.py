"""The one runner. It goes in waves, so that a run can be replayed from its saved steps."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, NamedTuple

from coquina.cost import Budget
from coquina.errors import Failure, FailureKind
from coquina.loop.shell import Shell
from coquina.loop.spending import as_budget
from coquina.teams.checkpoints import revived
from coquina.teams.graph import Graph
from coquina.teams.handoffs import Handoffs
from coquina.teams.performing import perform
from coquina.teams.results import Halt, Status, StepEnded, StepResult, StepStarted
from coquina.teams.run import Run
from coquina.teams.steps import Gate, State, Step
from coquina.teams.templates import rendered
from coquina.teams.terms import StepBreaker, Terms


class Plan:
    """A team as the runner sees it."""

    def __init__(self, graph: Graph, terms: Terms) -> None:
        self.graph, self.terms = graph, terms
        self.breaker = StepBreaker(terms.breaker) if terms.breaker else None
        steps = [step for step in graph.steps.values() if isinstance(step, Step)]
        self.handoffs = {s.name: Handoffs(s, graph.steps) for s in steps if s.handoff or s.delegate}
        self.nested: dict[str, Plan] = {
            s.name: s.work.plan for s in steps if hasattr(s.work, "plan")
        }
        inner = self.nested.values()
        has_own = terms.approve_each or len(steps) < len(graph.steps)
        self.can_wait: bool = not terms.pass_gates and (has_own or any(p.can_wait for p in inner))
        self.variables: set[str] = graph.variables.union(*(plan.variables for plan in inner))
        self.fingerprint: str = graph.fingerprint + "".join(plan.fingerprint for plan in inner)


@dataclass(frozen=True)
class Scope:
    """What the teams around a step impose on it."""

    prefix: str = ""
    budgets: tuple[Budget, ...] = ()
    turns: tuple[asyncio.Semaphore, ...] = ()
    retries: int | None = None
    approve_each: bool = False
    pass_gates: bool = False
    is_last: bool = True


class _Done(NamedTuple):
    result: StepResult
    given: Any


class Walk:
    """One team's way through its graph. It raises `Halt` if it gives no answer."""

    def __init__(self, plan: Plan, run: Run, item: Any, scope: Scope) -> None:
        self._plan, self._graph, self._terms, self._run = plan, plan.graph, plan.terms, run
        self._scope, self._state = scope, State(item, run.variables)
        self._visits: Counter[str] = Counter()
        self._halt: Halt | None = None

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
            finished = await _all(visits)
            if self._halt:
                raise self._halt
            for name, done in zip(wave, finished, strict=True):
                if done is None:
                    continue
                self._note(name, done.result)
                if not (targets := self._targets(name, done.result)):
                    ends[name] = done
                for target in targets:
                    pending.setdefault(target, {})[name] = done
        if not any(done.result.ok for done in ends.values()):
            raise _stopped_by(next(iter(ends.values())).result)
        self._state.previous = self._merged(ends, "")
        return self._state.previous if graph.output is None else self._rendered(graph.output)

    def _note(self, name: str, result: StepResult) -> None:
        self._state.history.append(replace(result, name=name) if self._scope.prefix else result)
        if isinstance(self._graph.steps[name], Gate):
            self._state.outputs[name] = {"approved": result.output, "note": result.note}
        elif result.ok:
            self._state.outputs[name] = result.output
            # Once it is written into another step's text, nothing marks its private fields.
            self._run.session.declare(result.output)

    def _merged(self, came: dict[str, _Done], to: str) -> Any:
        """One step's output, or several by name. What has none to give passes on its input."""

        def passed_on(name: str, done: _Done) -> Any:
            result, given = done
            if result.handed_to or not result.ok or isinstance(self._graph.steps[name], Gate):
                return result.handed_to.get(to) or given
            return result.output

        if len(came) > 1 and (good := {name: d for name, d in came.items() if d.result.ok}):
            return {name: passed_on(name, done) for name, done in good.items()}
        return passed_on(*next(iter(came.items()))) if came else self._state.input

    def _targets(self, name: str, result: StepResult) -> Iterable[str]:
        graph, is_gate = self._graph, isinstance(self._graph.steps[name], Gate)
        options = [tuple(result.handed_to)] if result.handed_to else self._applicable(name, result)
        for targets in options:
            spent = [t for t in targets if self._visits[t] == graph.steps[t].max_visits]
            if not spent and not (targets and self._visits.total() >= (graph.max_steps or 1e9)):
                return targets
        if options:
            message = f"Step {result.name} would go past the limit on steps or rounds."
            raise Halt("gave_up", Failure(FailureKind.STEP_LIMIT, message))
        if is_gate:
            raise _rejected(result.name)
        return ()

    def _applicable(self, name: str, result: StepResult) -> list[tuple[str, ...]]:
        routes = self._graph.routes[name]
        try:
            return [
                route.targets
                for route in routes
                if route.applies is None or (result.ok and route.applies(result.output))
            ]
        except Exception as error:
            message = f"A condition after step {result.name} raised {type(error).__name__}."
            raise Halt("failed", Failure(FailureKind.INPUT_ERROR, message)) from None

    async def _visit(self, name: str, came: dict[str, _Done], is_alone: bool) -> _Done | None:
        """A halt is only noted, so that the wave's other steps can finish and be saved."""
        step, given = self._graph.steps[name], self._merged(came, name)
        self._visits[name] += 1
        path, visit = self._scope.prefix + name, self._visits[name]
        is_last = self._scope.is_last and is_alone and not self._graph.successors[name]
        try:
            if isinstance(step, Gate):
                result = self._gate(path, visit, given)
            else:
                self._state.previous = given
                item = given if step.input is None else self._rendered(step.input)
                variables = {key: self._rendered(source) for key, source in step.variables.items()}
                result = await self._step(step, path, visit, item, variables, is_last)
            if not (result.ok or self._terms.keep_going):
                raise _stopped_by(result)
        except Halt as halt:
            # A failure outranks a wait, since nobody should approve a run that cannot finish.
            if self._halt is None or (self._halt.status == "waiting" != halt.status):
                self._halt = halt
            return None
        return _Done(result, given)

    def _rendered(self, source: Any) -> Any:
        try:
            return rendered(source, self._state)
        except Exception as error:
            message = f"Making a step's input raised {type(error).__name__}."
            raise Halt("failed", Failure(FailureKind.INPUT_ERROR, message)) from None

    def _gate(self, path: str, visit: int, pending: Any) -> StepResult:
        key = f"{path}#{visit}"
        decision = (True, "") if self._scope.pass_gates else self._run.decisions.get(key)
        if decision is None:
            waiting = Failure(FailureKind.WAITING, f"The run waits for a person at {path}.")
            raise Halt("waiting", waiting, key, pending)
        self._run.steps.append(result := StepResult(path, visit, decision[0], note=decision[1]))
        return result

    async def _step(
        self, step: Step, path: str, visit: int, item: Any, variables: dict[str, Any], is_last: bool
    ) -> StepResult:
        run, key = self._run, f"{path}#{visit}"
        if nested := self._plan.nested.get(step.name):
            return await self._nested(nested, step, path, visit, item, variables, is_last)
        if self._scope.approve_each and isinstance(step.work, Shell):
            gate = self._gate(f"before {path}", visit, item)
            if not gate.output:
                raise _rejected(gate.name)
        saved = run.saved.get(key)
        # A failure that stopped the run is tried again when it is resumed.
        if saved and (self._terms.keep_going or not saved["failure"]):
            run.steps.append(result := revived(saved, step.work))
            return result
        async with AsyncExitStack() as turns:
            for turn in self._scope.turns:
                await turns.enter_async_context(turn)
            if self._halt and self._halt.status != "waiting":
                raise self._halt
            if run.emit:
                run.emit(StepStarted(path, visit, run.id))
            result = await self._work(step, path, visit, item, variables, is_last)
        run.steps.append(result)
        if run.checkpoint:
            await run.checkpoint(key, result)
        if run.emit:
            run.emit(StepEnded(result))
        return result

    async def _work(
        self, step: Step, path: str, visit: int, item: Any, variables: dict[str, Any], is_last: bool
    ) -> StepResult:
        run, scope, breaker = self._run, self._scope, self._plan.breaker
        client = run.passed["client"]
        if breaker and (refusal := breaker.refusal(client, step.name)):
            return StepResult(path, visit, failure=refusal)
        options = run.passed | {"variables": {**self._state.variables, **variables}}
        if scope.budgets or scope.retries is not None:
            options |= {"within": scope.budgets, "retries": scope.retries}
        streams = run.streams_text and is_last and hasattr(step.work, "stream")
        run.has_streamed |= streams
        result = await perform(
            step,
            item,
            path,
            visit,
            session=run.session,
            options=options,
            handoffs=self._plan.handoffs.get(step.name),
            seconds=step.timeout or self._terms.step_timeout,
            emit=run.emit if streams else None,
        )
        if breaker:
            breaker.note(client, step.name, result.failure)
        return result

    async def _nested(
        self,
        plan: Plan,
        step: Step,
        path: str,
        visit: int,
        item: Any,
        variables: dict[str, Any],
        is_last: bool,
    ) -> StepResult:
        prefix = f"{path}/" if visit == 1 else f"{path}#{visit}/"
        scope = entered(replace(self._scope, prefix=prefix, is_last=is_last), plan.terms)
        walk, started = Walk(plan, self._run, item, scope), monotonic()
        walk._state.variables = {**self._state.variables, **variables}
        limits = [plan.terms.timeout, step.timeout or self._terms.step_timeout]
        try:
            output = await walk.output(min(filter(None, limits), default=None))
        except Halt as halt:
            if halt.status in ("waiting", "rejected") or not self._terms.keep_going:
                raise
            result = StepResult(path, visit, failure=halt.failure, seconds=monotonic() - started)
        else:
            result = StepResult(path, visit, output, seconds=monotonic() - started)
        self._run.steps.append(result)
        return result


def entered(outer: Scope, terms: Terms, turn: asyncio.Semaphore | None = None) -> Scope:
    """Add a team's own terms to those of the teams around it."""
    return Scope(
        outer.prefix,
        outer.budgets if terms.budget is None else (*outer.budgets, as_budget(terms.budget)),
        (*outer.turns, turn or asyncio.Semaphore(terms.concurrency)),
        outer.retries if terms.retries is None else terms.retries,
        outer.approve_each or terms.approve_each,
        outer.pass_gates or terms.pass_gates,
        outer.is_last,
    )


async def _all(visits: Sequence[Awaitable[_Done | None]]) -> list[_Done | None]:
    if len(visits) == 1:
        return [await visits[0]]
    tasks = [asyncio.ensure_future(visit) for visit in visits]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _stopped_by(result: StepResult) -> Halt:
    failure = result.failure or Failure(FailureKind.NOT_SENT, "")
    status: Status = "gave_up" if failure.kind is FailureKind.BUDGET else "failed"
    return Halt(status, Failure(failure.kind, f"Step {result.name}: {failure.message}"))


def _rejected(gate: str) -> Halt:
    return Halt("rejected", Failure(FailureKind.REJECTED, f"A person rejected the run at {gate}."))
