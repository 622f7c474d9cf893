"""Does one step's work, whether an agent or a function does it."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Any

from coquina.agent import Agent
from coquina.background import call_plain_or_async, sharing_the_loop
from coquina.dialogue import cancelled_work
from coquina.errors import Failure, FailureKind
from coquina.faults import is_fault
from coquina.loop.context import masking_failure
from coquina.outcome import Outcome, ToolUse
from coquina.teams.members import as_item, is_agent, item_type, output_type
from coquina.teams.plan import Plan, Scope
from coquina.teams.results import StepResult, visit_name
from coquina.teams.run import Run
from coquina.teams.steps import Step
from coquina.teams.values import as_data
from coquina.usage import NO_USAGE, Usage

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
    working = _ask(visit, plan, scope, run) if is_agent(step.work) else _call(visit)
    seconds = step.timeout or plan.terms.step_timeout
    done: list[tuple[Usage, tuple[ToolUse, ...]]] = []
    token = cancelled_work.set(done)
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
    finally:
        cancelled_work.reset(token)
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


async def _ask(visit: Visit, plan: Plan, scope: Scope, run: Run) -> Outcome[Any]:
    work = visit.step.work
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
            if masker is not getattr(work, "_masker", None):
                data, session = (
                    as_data([item, visit.variables]),
                    masker.session(joining=run.session),
                )
                await sharing_the_loop(len(str(data)), partial(session.mask_data, data))
    except Exception as error:
        return _failed(masking_failure(error))
    options = run.passed | {"variables": visit.variables}
    if scope.maskers:
        options["maskers"] = scope.maskers
    if run.checkpoint and isinstance(work, Agent):
        options["record"] = run.tool_record(visit.key, run.checkpoint)
    if scope.meter:
        options.setdefault("meter", scope.meter)
    if scope.budgets or scope.retries is not None:
        options |= {"within": scope.budgets, "retries": scope.retries}
    if (handoffs := plan.handoffs.get(visit.step.name)) and isinstance(work, Agent):
        options["more_tools"] = handoffs.tools
    if "#" in visit_name(visit.key) and isinstance(work, Agent):
        options["is_repeat"] = True
    streams = run.streams_text and visit.is_last and hasattr(work, "stream")
    run.has_streamed |= streams
    outcome: Outcome[Any] = await work._run_one(
        item, run.session, run.emit if streams else None, **options
    )
    return outcome


def _failed(failure: Failure) -> Outcome[None]:
    return Outcome(None, failure=failure, prompt_version="")
