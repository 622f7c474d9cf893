"""`coquina run`: one input through an agent declared in files."""

import json
from typing import Annotated

import typer
from typer import Argument, Option

from coquina.batch.classifier import Classifier
from coquina.batch.journal import Journal
from coquina.batch.result_columns import status_of
from coquina.cli import options
from coquina.cli.live import ask_approval
from coquina.cli.state import State
from coquina.cli.terminal import complain, say, show
from coquina.cost import Meter
from coquina.credentials import Credentials
from coquina.declared import load_agent
from coquina.loop.shell import RunOptions
from coquina.tables import read_text


def run(
    folder: options.AgentFolder,
    text: Annotated[str, Argument(help="The input, or - for standard input.")],
    client: options.Client = None,
    model: options.Model = None,
    tools: options.Tools = None,
    var: options.Variables = None,
    keep: options.Keep = None,
    allow: options.Allow = None,
    ner: options.Ner = False,
    fresh: options.Fresh = False,
    budget: options.Dollars = None,
    as_json: Annotated[bool, Option("--json", help="Print the whole outcome.")] = False,
) -> None:
    """Run an agent that is declared in files."""
    masker, vault = options.make_masker(keep, allow, ner), State().vault()
    journal, credentials = Journal(vault, fresh=fresh), Credentials(vault)
    agent = load_agent(
        folder,
        model,
        masker=masker,
        journal=journal,
        credentials=credentials,
        tool_pool=tools,
        approve=ask_approval,
    )
    item = read_text("-") if text == "-" else text
    variables = options.assignments(var, "--var")
    with Meter(vault) as meter:
        how = RunOptions(client=client, variables=variables, meter=meter, budget=budget)
        if isinstance(agent, Classifier):
            (outcome,) = agent.run_sync([item], **how)
        else:
            outcome = agent.run_sync(item, **how)
    if as_json:
        report = {
            "run_id": meter.run_id,
            "status": status_of(outcome),
            "output": outcome.value,
            "note": str(outcome.failure or outcome.review_reason),
            "source": outcome.source,
            "prompt_version": outcome.prompt_version,
            "model": outcome.model,
            "cost": meter.cost,
        }
        show(json.dumps(report))
    elif outcome:
        value = outcome.value
        show(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2))
    if outcome.review_reason:
        say(f"Needs review: {outcome.review_reason}")
    if not outcome:
        complain(str(outcome.failure))
        raise typer.Exit(1)
