"""Does one step's work, whatever does it."""

import asyncio
from collections.abc import Mapping
from functools import partial
from time import monotonic
from typing import Any

from coquina.agent import Agent
from coquina.background import call_plain_or_async
from coquina.errors import Failure, FailureKind
from coquina.events import Emit
from coquina.outcome import Outcome
from coquina.teams.handoffs import Handoffs
from coquina.teams.members import as_item
from coquina.teams.results import StepResult
from coquina.teams.steps import Step
from coquina_privacy import Session


async def perform(
    step: Step,
    item: Any,
    name: str,
    visit: int,
    *,
    session: Session,
    options: Mapping[str, Any],
    handoffs: Handoffs | None,
    seconds: float | None,
    emit: Emit | None,
) -> StepResult:
    started = monotonic()
    if handoffs and isinstance(step.work, Agent):
        options = {**options, "more_tools": handoffs.tools}
    working = _outcome(step.work, item, session, emit, options)
    try:
        outcome = await (working if seconds is None else asyncio.wait_for(working, seconds))
    except TimeoutError:
        outcome = _failed(FailureKind.TIMEOUT, f"It took more than {seconds:g} s.")
    is_choice = not outcome.failure or outcome.failure.kind is FailureKind.HANDED_OFF
    handed_to = handoffs.chosen(outcome) if handoffs and is_choice else {}
    return StepResult(
        name,
        visit,
        outcome.value if outcome.ok else None,
        None if handed_to else outcome.failure,
        outcome.review_reason,
        outcome.tool_calls,
        handed_to,
        "",
        monotonic() - started,
        outcome.usage,
        outcome.prompt_version,
    )


async def _outcome(
    work: Any, item: Any, session: Session, emit: Emit | None, options: Mapping[str, Any]
) -> Outcome[Any]:
    if not hasattr(work, "_run_one"):
        try:
            return Outcome(await call_plain_or_async(partial(work, item)), prompt_version="")
        except Exception as error:
            return _failed(FailureKind.INPUT_ERROR, f"It raised {type(error).__name__}.")
    try:
        item = as_item(item, work)
    except (ValueError, TypeError):
        return _failed(
            FailureKind.INPUT_ERROR, "Its input is not of the type that its agent takes."
        )
    outcome: Outcome[Any] = await work._run_one(item, session, emit, **options)
    return outcome


def _failed(kind: FailureKind, message: str) -> Outcome[None]:
    return Outcome(None, failure=Failure(kind, message), prompt_version="")
