"""`coquina run`: one input through an agent or a team that is declared in files."""

import json
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Argument, Option

from coquina.batch.classifier import Classifier
from coquina.batch.columns import status_of
from coquina.cli import options
from coquina.cli.flags import with_flags
from coquina.cli.origin import Origin, make_ready
from coquina.cli.runs import AsJson, follow, readable
from coquina.cli.terminal import complain, say, show
from coquina.cost import Meter
from coquina.errors import ConfigurationError
from coquina.loop.options import RunOptions
from coquina.tables import read_text
from coquina.teams.loading import is_team
from coquina.workspace import Workspace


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
    origin = Origin.of(folder, model, tools, keep, allow, ner, fresh)
    if (graph or to) and not is_team(folder):
        raise ConfigurationError(f"--graph and --to need a team, and {folder} has no team.yaml.")
    if graph:
        show(origin.team(None).mermaid())
        return
    if text is None:
        raise ConfigurationError("Give the input after the folder, or - for standard input.")
    item, vault = read_text("-") if text == "-" else text, Workspace().vault
    variables = options.assignments(var, "--var")
    if is_team(folder):
        make_ready(team := origin.team(vault), client, timeout)
        how = {"client": client, "user": user, "variables": variables, "budget": budget, "to": to}
        follow(team.run_sync, item, vault, as_json, origin=asdict(origin), **how)
        return
    make_ready(agent := origin.agent(vault), client, timeout)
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
        show(readable(outcome.value))
    if outcome.review_reason:
        say(f"Needs review: {outcome.review_reason}")
    if not outcome:
        complain(str(outcome.failure))
        raise typer.Exit(1)
