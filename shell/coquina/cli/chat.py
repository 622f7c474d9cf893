"""`coquina chat`: a conversation with an agent declared in files."""

import sys
import uuid
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer import Option

from coquina.agent import Agent, TurnOptions
from coquina.cli import options
from coquina.cli.live import LiveText, ask_approval
from coquina.cli.terminal import complain, say
from coquina.cost import Budget, Meter
from coquina.cost.meter import cost_in_words
from coquina.origin import Origin, make_ready
from coquina.workspace import Workspace
from coquina_privacy import VaultError

_LEAVING = ("/exit", "/quit")


def chat(
    folder: options.AgentFolder,
    conversation: Annotated[
        str | None, Option(metavar="ID", help="Go on with this one. Default: start a new one.")
    ] = None,
    client: options.Client = None,
    user: options.User = None,
    model: options.Model = None,
    tools: options.Tools = None,
    var: options.Variables = None,
    keep: options.Keep = None,
    allow: options.Allow = None,
    ner: options.Ner = False,
    budget: options.Dollars = None,
    timeout: options.Timeout = None,
) -> None:
    """Talk to an agent that is declared in files. Each line is a turn; /exit or Ctrl-D ends it."""
    origin = Origin(folder, model, tools=tools, keep=keep, allow=allow, ner=ner)
    agent = origin.chat_agent(vault := Workspace().vault, ask_approval)
    make_ready(agent, client, timeout)
    conversation = conversation or uuid.uuid4().hex[:8]
    say(f"To come back to this, add: --conversation {conversation}")
    with Meter(vault) as meter:
        how = TurnOptions(
            client=client,
            user=user,
            conversation=conversation,
            variables=options.assignments(var, "--var"),
            meter=meter,
            budget=None if budget is None else Budget(budget),
        )
        answered = [_take_turn(agent, line, how) for line in _lines()]
    say(f"Cost: {cost_in_words(meter.charges)}.")
    if not all(answered):
        raise typer.Exit(1)


def _lines() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line or line.strip().lower() in _LEAVING:
            return
        if line.strip():
            yield line.strip()


def _take_turn(agent: Agent[Any, Any], line: str, how: TurnOptions) -> bool:
    try:
        outcome = LiveText().follow(agent.stream_sync(line, **how))
    except VaultError as error:
        complain(str(error))  # Nothing was sent, and the database may be back for the next line.
        return False
    if outcome.review_reason:
        say(f"Needs review: {outcome.review_reason}")
    if not outcome:
        complain(str(outcome.failure))
    return outcome.ok
