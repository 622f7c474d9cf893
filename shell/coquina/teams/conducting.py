"""Takes a run from its start, or from where it was kept, to an outcome."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from coquina import tracing
from coquina.cost import Budget
from coquina.errors import ConfigurationError
from coquina.events import TextDelta
from coquina.listeners import notify
from coquina.loop.items import as_text
from coquina.loop.prompting import checked_client
from coquina.teams.checkpoints import as_data
from coquina.teams.keeper import Keeper
from coquina.teams.results import Halt, TeamOutcome
from coquina.teams.run import Run
from coquina.teams.runner import Plan, Scope, Walk, entered
from coquina.teams.runs import CANCELLED, Data
from coquina.teams.terms import Terms
from coquina.usage import NO_USAGE
from coquina_privacy import Session, VaultError

# The options of a run that go to each agent as they are.
PASSED_ON = ("model", "meter", "services")


def new_run(plan: Plan, item: Any, joining: Session | None, options: Mapping[str, Any]) -> Run:
    variables = options.get("variables") or {}
    if missing := sorted(plan.variables.difference(variables)):
        raise ConfigurationError(
            f"{{{{{missing[0]}}}}} is neither a step nor a variable of this run."
        )
    session, run_id = plan.terms.masker.session(joining=joining), os.urandom(8).hex()
    session.declare(item)
    if variables:
        session.declare(variables)
    passed = _passed(plan.terms, options) | {
        "client": checked_client(options.get("client")),
        "user": options.get("user"),
        "request_id": options.get("request_id") or run_id,
    }
    return Run(run_id, item, session, passed, variables)


def kept_run(plan: Plan, data: Data, options: Mapping[str, Any]) -> Run:
    passed = _passed(plan.terms, options) | {n: data[n] for n in ("client", "user", "request_id")}
    return Run(
        data["id"],
        data["item"],
        plan.terms.masker.session(resuming=data["session"]),
        passed,
        data["variables"],
        saved=data["steps"],
        decisions={key: (approved, note) for key, (approved, note) in data["decisions"].items()},
    )


async def conduct(
    plan: Plan,
    terms: Terms,
    run: Run,
    keeper: Keeper | None,
    outer: Scope,
    turn: asyncio.Semaphore | None = None,
) -> TeamOutcome[Any]:
    """`terms` are the plan's, with this run's overrides."""
    scope, seconds = entered(outer, terms, turn), terms.timeout
    if keeper:
        run.checkpoint = partial(keeper.checkpoint, run)
        seconds = seconds and max(seconds - keeper.data["seconds"], 0.001)
        # A number is the ceiling of this run, before and after a gate together.
        if terms.budget is not None and not isinstance(terms.budget, Budget):
            keeper.budget = scope.budgets[-1]
            keeper.budget.spent = keeper.data["spent"]
    about = {"coquina.client": run.passed["client"], "coquina.request.id": run.passed["request_id"]}
    with tracing.operation("invoke_workflow", terms.name or "team", about) as traced:
        value, halt = None, None
        walking = Walk(plan, run, run.item, scope).output(seconds)
        try:
            value = await (keeper.hold(walking) if keeper else walking)
        except Halt as halted:
            halt = halted
        except BaseException:
            if keeper:
                with suppress(VaultError):
                    await keeper.release()
            raise
        outcome = _outcome(run, value, halt)
        if keeper and not await keeper.finish(outcome, halt.key if halt else ""):
            outcome = _outcome(run, None, Halt("cancelled", CANCELLED))
        if outcome.failure and outcome.status != "waiting":
            traced.failed(outcome.failure.kind)
    if outcome.failure and terms.on_failure:
        outcome = replace(outcome, value=terms.on_failure(run.item))
    if run.emit and outcome.ok and not run.has_streamed:
        run.emit(TextDelta(as_text(as_data(outcome.value))))
    await notify(terms.listeners, [outcome])
    return outcome


def _passed(terms: Terms, options: Mapping[str, Any]) -> dict[str, Any]:
    given = {"meter": terms.meter} if terms.meter else {}
    return given | {name: options[name] for name in PASSED_ON if options.get(name) is not None}


def _outcome(run: Run, value: Any, halt: Halt | None) -> TeamOutcome[Any]:
    steps, usage, doubts = tuple(run.steps), NO_USAGE, []
    for step in steps:
        usage += step.usage
        if problem := step.failure or step.review_reason:
            doubts.append(f"Step {step.name}: {problem}")
    return TeamOutcome(
        value,
        run.item,
        halt.failure if halt else None,
        needs_review=bool(halt or doubts),
        prompt_version=steps[-1].prompt_version if steps else "",
        usage=usage,
        review_reason="" if halt else " ".join(doubts),
        tool_calls=tuple(call for step in steps for call in step.tool_calls),
        request_id=run.passed["request_id"],
        run_id=run.id,
        status=halt.status if halt else "done",
        steps=steps,
        gate=halt.key.rpartition("#")[0] if halt else "",
        pending=halt.pending if halt else None,
    )
