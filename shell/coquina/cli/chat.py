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
from coquina.cli.origin import make_ready
from coquina.cli.spending import cost_in_words
from coquina.cli.terminal import complain, say
from coquina.conversations import Conversations
from coquina.cost import Budget, Meter
from coquina.credentials import Credentials
from coquina.declared import load_agent
from coquina.errors import ConfigurationError
from coquina.teams.loading import is_team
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
    if is_team(folder):
        raise ConfigurationError(f"{folder} is a team, so it cannot talk. Use `coquina run`.")
    masker, vault = options.make_masker(keep, allow, ner), Workspace().vault
    agent = load_agent(
        folder,
        model,
        masker=masker,
        credentials=Credentials(vault),
        conversations=Conversations(vault),
        tool_pool=tools,
        approve=ask_approval,
    )
    if not isinstance(agent, Agent):
        raise ConfigurationError(f"{folder} has labels, so it cannot talk. Use `coquina run`.")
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
