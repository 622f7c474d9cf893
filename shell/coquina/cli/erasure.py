"""`coquina vault forget` and `erase`, which also say what they cannot reach."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

from typer import Option

from coquina.cli import options
from coquina.cli.terminal import agrees, confirm, counted, say, show
from coquina.cost import read_charges
from coquina.cost.meter import cost_in_words
from coquina.errors import ConfigurationError
from coquina.labelling.ledger import EXPORTS, Ledger
from coquina.workspace import Workspace
from coquina_privacy import AmbiguousNumber, ClientError

if TYPE_CHECKING:
    from coquina_privacy.vault.errors import Doubt

_TEXTS_SHOWN = 3


def forget(
    values: options.Values = None,
    kind: options.Kind = None,
    client: options.Client = None,
    all_clients: Annotated[
        bool, Option("--all-clients", help="Erase them for every client, and for none.")
    ] = False,
    column: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The column in which a short number is the person's."),
    ] = None,
    yes: options.Yes = False,
) -> None:
    """Erase one person's values from every store. Give each of them: name, email, phone."""
    if client and all_clients:
        raise ConfigurationError("Give --client or --all-clients, not both.")
    vault = Workspace().existing_vault()
    listed = [value for value in options.given_or_piped(values) if value.strip()]
    if not listed:
        raise ConfigurationError("No value was given, so nothing was erased.")
    if not all_clients:
        try:
            vault.check_client(client)
        except ClientError as error:
            raise ConfigurationError(f"{error} Check --client, or try --all-clients.") from None
    place = "every client" if all_clients else options.whose(client)
    confirm(f"Erase {counted(len(listed), 'value')} from {place}, for good?", yes)
    ask, problem = None if yes else _is_theirs, ""
    try:
        counts = vault.forget(
            listed, kind=kind, client=client, all_clients=all_clients, columns=column, ask=ask
        )
    except AmbiguousNumber as ambiguous:
        counts, problem = ambiguous.counts, ambiguous.problem
    report(counts)
    if not (problem or any(counts.values())):
        advice = (
            "the spelling" if all_clients else "--client and the spelling, or try --all-clients"
        )
        say(f"Nothing was found in {place}. Check {advice}.")
    _name_files(Ledger(vault).paths(vault.clients() if all_clients else [client]))
    if problem:
        raise ConfigurationError(
            f"{problem} Leave out --yes to be asked, or name the person's --column or --kind."
        )


def _is_theirs(doubt: Doubt) -> bool:
    say(f"{doubt.number} is ambiguous. For {options.whose(doubt.client)} it is in {doubt.where}.")
    for text in doubt.texts[:_TEXTS_SHOWN]:
        say(f"  {shorten(text, 200)}")
    return agrees("Is that this person's? Erase it too?")


def erase(
    client: options.Client = None,
    no_client: Annotated[
        bool, Option("--no-client", help="Erase what was stored with no --client.")
    ] = False,
    yes: options.Yes = False,
) -> None:
    """Destroy a client's key, and everything stored under it."""
    if bool(client) == no_client:
        raise ConfigurationError("Say whose data to erase: --client NAME, or --no-client.")
    workspace = Workspace()
    vault = workspace.existing_vault()
    has_prompts = client and _has_prompts(workspace, client)
    if client and not has_prompts:
        vault.check_client(client)
    if charges := [each for each in read_charges(vault, client=client) if each.client == client]:
        say(f"Its usage will leave the cost report: {cost_in_words(charges)}.")
    paths = Ledger(vault).paths([client])
    confirm(f"Erase all of {options.whose(client)}, for good?", yes)
    counts = vault.erase(client=client)
    counts.pop(EXPORTS, None)  # Only their paths were kept, and those are listed below.
    report(counts)
    if not any(counts.values()):
        say(f"Nothing was stored for {options.whose(client)}.")
    _name_files(paths)
    if has_prompts:
        say("Its prompts remain. `coquina prompts erase --client NAME` deletes them.")


def report(counts: Mapping[str, int]) -> None:
    for store, count in counts.items():
        show(f"{store}: {count}")


def _name_files(paths: Collection[str]) -> None:
    if paths:
        say("Your files are not changed. Check these outputs and exports, and their inputs:")
        say("\n".join(f"  {path}" for path in paths))


def _has_prompts(workspace: Workspace, client: str) -> bool:
    return any(prompt.client == client for prompt in workspace.prompts.current())
