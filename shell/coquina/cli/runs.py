"""`coquina status`, `approve`, `reject`, `resume` and `cancel`: a team's run, from any process."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from coquina.cli import options
from coquina.cli.flags import with_flags
from coquina.cli.live import drop_typed_ahead
from coquina.cli.origin import Origin, make_ready
from coquina.cli.spending import cost_in_words
from coquina.cli.terminal import agrees, complain, say, show
from coquina.cost import Meter
from coquina.errors import ConfigurationError, FailureKind
from coquina.teams import Runs, StepEnded, StepResult, StepStarted, Team, TeamOutcome
from coquina.teams.results import visit_name
from coquina.teams.runs import Data
from coquina.teams.values import as_data, unpacked
from coquina.workspace import Workspace

if TYPE_CHECKING:
    from coquina_privacy import Vault

AsJson = Annotated[bool, Option("--json", help="Print the whole outcome.")]
RunId = Annotated[str, Argument(metavar="RUN", help="The id that `coquina run` printed.")]
Note = Annotated[str, Option(metavar="TEXT", help="Later steps can read it as {{GATE.note}}.")]
AtGate = Annotated[
    str | None, Option(metavar="NAME", help="The gate meant. Needed after a run's first decision.")
]


def status(
    run_id: Annotated[
        str | None, Argument(metavar="RUN", help="Default: list waiting runs.")
    ] = None,
    client: options.Client = None,
    as_json: AsJson = False,
) -> None:
    """Show how a team's run stands."""
    runs = Runs(Workspace().existing_vault())
    if run_id is not None:
        outcome = runs.status(run_id, client=_owner(runs, run_id, client))
        for step in () if as_json else outcome.steps:
            say(_line(step))
        _report(outcome, as_json)
        return
    waiting = [
        {"run_id": outcome.run_id, "client": name, "gate": outcome.gate}
        for name in ([client] if client else runs.clients())
        for outcome in runs.waiting(client=name)
    ]
    lines = ("\t".join(cell or "-" for cell in run.values()) for run in waiting)
    show(json.dumps(waiting) if as_json else "\n".join(lines) or "No run is waiting.")


def _deciding(approved: bool, summary: str) -> Callable[..., None]:
    def command(
        run_id: RunId,
        note: Note = "",
        gate: AtGate = None,
        client: options.Client = None,
        model: options.Model = None,
        timeout: options.Timeout = None,
        as_json: AsJson = False,
    ) -> None:
        team, vault, data = _reopened(run_id, client, model, timeout)
        if gate is None:
            gate = _confirmed_gate(data, command.__name__)
        decide = partial(team.decide_sync, approved=approved, note=note, gate=gate)
        follow(decide, run_id, vault, as_json, client=data["client"])

    command.__name__, command.__doc__ = "approve" if approved else "reject", summary
    return command


approve = _deciding(True, "Let a waiting run through its gate, and go on with it.")
reject = _deciding(False, "Turn a waiting run down. It takes its reject branch, or ends.")


def resume(
    run_id: RunId,
    client: options.Client = None,
    model: options.Model = None,
    timeout: options.Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Go on with a run that was interrupted or failed, without repeating its finished steps."""
    team, vault, data = _reopened(run_id, client, model, timeout)
    follow(team.resume_sync, run_id, vault, as_json, client=data["client"])


def cancel(run_id: RunId, client: options.Client = None, as_json: AsJson = False) -> None:
    """Stop a run for good, in whichever process it is."""
    runs = Runs(Workspace().existing_vault())
    was_open = runs.cancel(run_id, client=(client := _owner(runs, run_id, client)))
    if as_json:
        show(json.dumps(_as_json(runs.status(run_id, client=client))))
    say(f"Run {run_id} is cancelled." if was_open else f"Run {run_id} had already ended.")


def follow(
    go: Callable[..., TeamOutcome[Any]], subject: str, vault: Vault, as_json: bool, **how: Any
) -> None:
    """Run or continue a team, showing its steps as they go, and exit as its outcome says."""
    run_id = ""

    def on_event(event: object) -> None:
        nonlocal run_id
        if isinstance(event, StepStarted):
            say(f"{event.name}..." if run_id else f"Run {event.run_id}\n{event.name}...")
            run_id = event.run_id
        elif isinstance(event, StepEnded):
            say(_line(event.step))

    try:
        with Meter(vault) as meter:
            outcome = go(subject, meter=meter, on_event=on_event, **how)
    except KeyboardInterrupt:
        if run_id:
            say(f"Its finished steps are saved. To go on: coquina resume {run_id}")
        raise
    say(f"Cost: {cost_in_words(meter.charges)}.")
    _report(outcome, as_json)


def readable(value: object) -> str:
    data = as_data(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, indent=2)


def _confirmed_gate(data: Data, verb: str) -> str | None:
    """A later gate must be named, which a person at a terminal can do by saying yes to it."""
    has_person = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
    if not (has_person and data["status"] == "waiting" and data["shown"]):
        return None
    gate, pending = visit_name(data["gate"]), readable(unpacked(data["pending"]))
    drop_typed_ahead()
    question = f"Run {data['id']} now waits at {gate}.\n\n{pending}\n\n{verb.capitalize()} this?"
    return gate if agrees(question) else None


def _owner(runs: Runs, run_id: str, client: str | None) -> str | None:
    for name in [client] if client else runs.clients():
        if runs.find(run_id, name):
            return name
    whose = f" of client {client}" if client else ""
    raise ConfigurationError(
        f"There is no run {run_id}{whose}. Only a team's runs are kept, until they are erased. "
        "`coquina status` lists those that wait."
    )


def _reopened(
    run_id: str, client: str | None, model: str | None, timeout: float | None
) -> tuple[Team, Vault, Data]:
    runs = Runs(vault := Workspace().existing_vault())
    client = _owner(runs, run_id, client)
    data = runs.load(run_id, client)
    if not isinstance(kept := data["origin"], dict) or "folder" not in kept:
        raise ConfigurationError(
            f"Run {run_id} was started from Python, so its team must go on there."
        )
    origin = Origin(**kept)
    team = replace(origin, model=model or origin.model).team(vault)
    make_ready(team, client, timeout)
    return team, vault, data


def _line(step: StepResult) -> str:
    if step.is_gate:
        return f"{step.name}: {'approved' if step.output else 'rejected'}"
    ending = f"passed to {', '.join(step.handed_to)}" if step.handed_to else step.failure or "done"
    return f"{step.name}: {ending} ({step.seconds:.1f} s, {step.usage.total_tokens:,} tokens)"


def _report(outcome: TeamOutcome[Any], as_json: bool) -> None:
    is_waiting, run_id = outcome.status == "waiting", outcome.run_id
    if as_json:
        show(json.dumps(_as_json(outcome)))
    elif outcome or is_waiting:
        show(readable(outcome.pending if is_waiting else outcome.value))
    if outcome.review_reason:
        say(f"Needs review: {outcome.review_reason}")
    if is_waiting:
        command = shlex.join(["coquina", "approve", run_id, "--gate", outcome.gate])
        say(f"Waiting at {outcome.gate}. Go on with `{command}`, or `reject`.")
        raise typer.Exit(3)
    if outcome.status in ("running", "rejected"):
        say(f"Run {run_id} is {outcome.status}.")
    elif not outcome:
        complain(str(outcome.failure))
        # A resumed run has had its rounds, though its budget is new.
        is_spent = (
            outcome.status == "gave_up"
            and outcome.failure
            and outcome.failure.kind is FailureKind.STEP_LIMIT
        )
        if outcome.status != "cancelled" and not is_spent:
            say(f"To try again from there: coquina resume {run_id}")
        raise typer.Exit(1)


def _as_json(outcome: TeamOutcome[Any]) -> dict[str, Any]:
    steps = [
        {
            "name": step.name,
            "ok": step.ok,
            "output": as_data(step.output),
            "note": str(step.failure or step.note or step.review_reason),
            "tools": [call.name for call in step.tool_calls],
            "seconds": round(step.seconds, 3),
            "tokens": step.usage.total_tokens,
        }
        for step in outcome.steps
    ]
    return {
        "run_id": outcome.run_id,
        "status": outcome.status,
        "output": as_data(outcome.value),
        "note": with_flags(str(outcome.failure or outcome.review_reason)),
        "gate": outcome.gate,
        "pending": as_data(outcome.pending),
        "steps": steps,
    }
