"""Takes a run from its start, or from where it was kept, to an outcome."""

import asyncio
import os
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from coquina import tracing
from coquina.dialogue import cancelled_work
from coquina.errors import Failure, FailureKind
from coquina.events import TextDelta
from coquina.listeners import notify
from coquina.loop.items import as_text
from coquina.loop.options import check_run_options
from coquina.loop.prompting import checked_client
from coquina.teams.checkpoints import revived
from coquina.teams.keeper import Keeper
from coquina.teams.plan import Plan, Scope
from coquina.teams.results import Halt, TeamOutcome, totals, visit_name
from coquina.teams.run import Run
from coquina.teams.runner import Walk
from coquina.teams.runs import CANCELLED, Data
from coquina.teams.terms import Terms
from coquina.teams.values import as_data, unpacked
from coquina_privacy import Session, VaultError
from coquina_privacy.vault.work import as_work

# The options of a run that go to each agent as they are.
PASSED_ON = ("model", "meter", "services")
_DATABASE_DOWN = Failure(
    FailureKind.UNAVAILABLE, "The run could not be saved. Resume it once its database is back."
)


def new_run(plan: Plan, item: Any, joining: Session | None, options: Mapping[str, Any]) -> Run:
    check_run_options({name: options.get(name) for name in ("user", "request_id", "variables")})
    variables, client = options.get("variables") or {}, checked_client(options.get("client"))
    plan.check_variables(variables, client)
    session, run_id = plan.masker.session(joining=joining), os.urandom(8).hex()
    session.declare(item)
    if variables:
        session.declare(variables)
    passed = _passed(options) | {
        "client": client,
        "user": options.get("user"),
        "request_id": options.get("request_id") or run_id,
    }
    return Run(run_id, item, session, passed, variables)


def kept_run(plan: Plan, data: Data, options: Mapping[str, Any]) -> Run:
    passed = _passed(options) | {n: data[n] for n in ("client", "user", "request_id")}
    steps = {key: revived(step) for key, step in data["steps"].items()}
    return Run(
        data["id"],
        unpacked(data["item"]),
        plan.masker.session(resuming=data["session"]),
        passed,
        unpacked(data["variables"]),
        steps=steps,
        loose_ends=set(takewhile(lambda key: steps[key].failure, reversed(steps))),
        shown=unpacked(data["shown"]),
        choices=dict(data["choices"]),
        spent_before=dict(data["spent"]),
        tool_rounds=dict(data.get("tool_rounds", {})),
    )


@as_work
async def conduct(
    plan: Plan,
    terms: Terms,
    run: Run,
    keeper: Keeper | None,
    outer: Scope,
    turn: asyncio.Semaphore | None = None,
) -> TeamOutcome[Any]:
    """`terms` are the plan's, with this run's overrides."""
    scope, seconds = outer.entering(terms, run, turn), terms.timeout
    if keeper:
        run.checkpoint = partial(keeper.checkpoint, run)
        seconds = seconds and max(seconds - keeper.data["seconds"], 0.001)
    about = {"coquina.client": run.passed["client"], "coquina.request.id": run.passed["request_id"]}
    with tracing.operation("invoke_workflow", terms.name or "team", about) as traced:
        walking = Walk(plan, run, scope, run.item, run.variables).output(seconds)
        try:
            outcome = (
                await _kept(run, walking, keeper) if keeper else (await _walked(run, walking))[0]
            )
        except asyncio.CancelledError:
            done = ((step.usage, step.tool_calls) for step in run.steps.values())
            cancelled_work.get([]).extend(done)
            raise
        if outcome.failure and outcome.status != "waiting":
            traced.failed(outcome.failure.kind)
    if outcome.failure and terms.on_failure:
        outcome = replace(outcome, value=terms.on_failure(run.item))
    if run.emit and run.streams_text and outcome.ok and not run.has_streamed:
        run.emit(TextDelta(as_text(as_data(outcome.value))))
    await notify(terms.listeners, [outcome])
    return outcome


async def _walked(run: Run, walking: Awaitable[Any]) -> tuple[TeamOutcome[Any], str]:
    """Return the outcome, and the key of the gate at which it waits."""
    try:
        return _outcome(run, await walking, None), ""
    except Halt as halt:
        return _outcome(run, None, halt), halt.key


async def _kept(run: Run, walking: Awaitable[Any], keeper: Keeper) -> TeamOutcome[Any]:
    try:
        outcome, gate = await _walked(run, keeper.hold(run, walking))
        if await keeper.finish(run, outcome, gate):
            return outcome
        halt = Halt("cancelled", CANCELLED)
    except BaseException as error:
        await keeper.release(run)
        if not isinstance(error, VaultError):
            raise
        halt = Halt("interrupted", _DATABASE_DOWN)
    return _outcome(run, None, halt)


def _passed(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in PASSED_ON if options.get(name) is not None}


def _outcome(run: Run, value: Any, halt: Halt | None) -> TeamOutcome[Any]:
    steps = tuple(run.steps.values())
    doubts = [f"Step {s.name}: {why}" for s in steps if (why := s.failure or s.review_reason)]
    return TeamOutcome(
        value,
        run.item,
        halt.failure if halt else None,
        needs_review=bool(halt or doubts),
        # A person at a gate must know that what they see may be doubtful.
        review_reason="" if halt and halt.status != "waiting" else " ".join(doubts),
        request_id=run.passed["request_id"],
        run_id=run.id,
        status=halt.status if halt else "done",
        gate=visit_name(halt.key) if halt else "",
        pending=halt.pending if halt else None,
        **totals(steps),
    )
