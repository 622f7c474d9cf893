"""`coquina run`, and the commands that follow a team's run from any process."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from coquina.batch.classifier import Classifier
from coquina.batch.columns import status_of
from coquina.cli import options
from coquina.cli.live import ask_approval, drop_typed_ahead
from coquina.cli.terminal import agrees, complain, say, show, with_flags
from coquina.cost import Meter
from coquina.cost.meter import cost_in_words
from coquina.errors import ConfigurationError, FailureKind
from coquina.loop.options import RunOptions
from coquina.origin import Origin, StoredRun, make_ready
from coquina.tables import read_text
from coquina.teams import Runs, StepEnded, StepResult, StepStarted, TeamOutcome
from coquina.teams.values import as_data
from coquina.workspace import Workspace

if TYPE_CHECKING:
    from coquina_privacy import Vault

AsJson = Annotated[bool, Option("--json", help="Print the whole outcome.")]
RunId = Annotated[str, Argument(metavar="RUN", help="The id that `coquina run` printed.")]
Note = Annotated[str, Option(metavar="TEXT", help="Later steps can read it as {{GATE.note}}.")]
AtGate = Annotated[
    str | None, Option(metavar="NAME", help="The gate meant. Needed after a run's first decision.")
]


def run(
    folder: options.AgentFolder,
    text: Annotated[str | None, Argument(help="The input, or - for standard input.")] = None,
    client: options.Client = None,
    user: options.User = None,
    model: options.Model = None,
    tools: options.Tools = None,
    var: options.Variables = None,
    keep: options.Keep = None,
    allow: options.Allow = None,
    ner: options.Ner = False,
    fresh: options.Fresh = False,
    budget: options.Dollars = None,
    timeout: options.Timeout = None,
    to: Annotated[
        str | None, Option(metavar="AGENT", help="For a router: skip routing, and use this agent.")
    ] = None,
    graph: Annotated[bool, Option("--graph", help="Print a team as Mermaid, and stop.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run an agent or a team that is declared in files."""
    origin = Origin(folder, model, tools=tools, keep=keep, allow=allow, ner=ner, fresh=fresh)
    if (graph or to) and not origin.is_team:
        raise ConfigurationError(f"--graph and --to need a team, and {folder} has no team.yaml.")
    if graph:
        show(origin.team(None, ask_approval).mermaid())
        return
    if text is None:
        raise ConfigurationError("Give the input after the folder, or - for standard input.")
    item, vault = read_text("-") if text == "-" else text, Workspace().vault
    variables = options.assignments(var, "--var")
    if origin.is_team:
        make_ready(team := origin.team(vault, ask_approval), client, timeout)
        how = {"client": client, "user": user, "variables": variables, "budget": budget, "to": to}
        _follow(team.run_sync, item, vault, as_json, origin=origin.data, **how)
        return
    make_ready(agent := origin.agent(vault, ask_approval), client, timeout)
    with Meter(vault) as meter:
        given = RunOptions(
            client=client, user=user, variables=variables, meter=meter, budget=budget
        )
        if isinstance(agent, Classifier):
            (outcome,) = agent.run_sync([item], **given)
        else:
            outcome = agent.run_sync(item, **given)
    if as_json:
        report = {
            "run_id": meter.run_id,
            "status": status_of(outcome),
            "output": outcome.value,
            "note": with_flags(str(outcome.failure or outcome.review_reason)),
            "source": outcome.source,
            "prompt_version": outcome.prompt_version,
            "model": outcome.model,
            "cost": meter.cost,
        }
        show(json.dumps(report))
    elif outcome:
        show(_readable(outcome.value))
    if outcome.review_reason:
        say(f"Needs review: {outcome.review_reason}")
    if not outcome:
        complain(str(outcome.failure))
        raise typer.Exit(1)


def status(
    run_id: Annotated[
        str | None, Argument(metavar="RUN", help="Default: list waiting runs.")
    ] = None,
    client: options.Client = None,
    as_json: AsJson = False,
) -> None:
    """Show how a team's run stands."""
    vault = Workspace().existing_vault()
    if run_id is not None:
        outcome = StoredRun(vault, run_id, client=client).status()
        for step in () if as_json else outcome.steps:
            say(_line(step))
        _report(outcome, as_json)
        return
    runs = Runs(vault)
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
        stored = StoredRun(Workspace().existing_vault(), run_id, client=client)
        make_ready(team := stored.team(model, ask_approval), stored.client, timeout)
        if gate is None:
            gate = _confirmed_gate(stored, command.__name__)
        decide = partial(team.decide_sync, approved=approved, note=note, gate=gate)
        _follow(decide, run_id, stored.vault, as_json, client=stored.client)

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
    stored = StoredRun(Workspace().existing_vault(), run_id, client=client)
    make_ready(team := stored.team(model, ask_approval), stored.client, timeout)
    _follow(team.resume_sync, run_id, stored.vault, as_json, client=stored.client)


def cancel(run_id: RunId, client: options.Client = None, as_json: AsJson = False) -> None:
    """Stop a run for good, in whichever process it is."""
    stored = StoredRun(Workspace().existing_vault(), run_id, client=client)
    was_open = stored.cancel()
    if as_json:
        show(json.dumps(_as_json(stored.status())))
    say(f"Run {run_id} is cancelled." if was_open else f"Run {run_id} had already ended.")


def _follow(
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


def _readable(value: object) -> str:
    data = as_data(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, indent=2)


def _confirmed_gate(stored: StoredRun, verb: str) -> str | None:
    """A later gate must be named, which a person at a terminal can do by saying yes to it."""
    has_person = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
    if not (has_person and stored.needs_gate and (now := stored.status()).status == "waiting"):
        return None
    drop_typed_ahead()
    question = f"Run {stored.id} now waits at {now.gate}.\n\n{_readable(now.pending)}"
    return now.gate if agrees(f"{question}\n\n{verb.capitalize()} this?") else None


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
        show(_readable(outcome.pending if is_waiting else outcome.value))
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
            "note": with_flags(str(step.failure or "")) or step.note or step.review_reason,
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
