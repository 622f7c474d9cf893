"""`coquina vault forget` and `erase`, which also say what they cannot reach."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from coquina.cli import options
from coquina.cli.outputs.ledger import Ledger
from coquina.cli.spending import cost_in_words
from coquina.cli.state import State
from coquina.cli.terminal import confirm, counted, say, show
from coquina.cost import read_charges
from coquina.errors import ConfigurationError

if TYPE_CHECKING:
    from coquina_privacy import Vault


def forget(
    values: options.Values = None,
    kind: options.Kind = None,
    client: options.Client = None,
    all_clients: Annotated[
        bool, Option("--all-clients", help="Erase them for every client, and for none.")
    ] = False,
    yes: options.Yes = False,
) -> None:
    """Erase one person's values from every store. Give each of them: name, email, phone."""
    if client and all_clients:
        raise ConfigurationError("Give --client or --all-clients, not both.")
    vault = State().existing_vault()
    listed = [value for value in options.given_or_piped(values) if value.strip()]
    if not listed:
        raise ConfigurationError("No value was given, so nothing was erased.")
    place = "every client" if all_clients else options.whose(client)
    confirm(f"Erase {counted(len(listed), 'value')} from {place}, for good?", yes)
    clients = vault.clients() if all_clients else [client]
    counts = Counter({"tokens": 0})
    for each in clients:
        counts.update(vault.forget(listed, kind=kind, client=each))
    report(counts)
    if not counts.total():
        advice = (
            "the spelling" if all_clients else "--client and the spelling, or try --all-clients"
        )
        say(f"Nothing was found in {place}. Check {advice}.")
    _name_outputs(_outputs(vault, clients))


def erase(
    client: options.Client = None,
    no_client: Annotated[
        bool, Option("--no-client", help="Erase what was stored with no --client.")
    ] = False,
    yes: options.Yes = False,
) -> None:
    """Destroy a client's key, and everything stored under it."""
    from coquina_prompts.agent_file import suggestion

    if bool(client) == no_client:
        raise ConfigurationError("Say whose data to erase: --client NAME, or --no-client.")
    state = State()
    vault = state.existing_vault()
    if client not in (known := vault.clients()):
        near = suggestion(client or "", filter(None, known))
        say(f"Nothing is stored for {options.whose(client)}.{near}")
    elif charges := [charge for charge in read_charges(vault) if charge.client == client]:
        say(f"Its usage will leave the cost report: {cost_in_words(charges)}.")
    outputs = _outputs(vault, [client])
    confirm(f"Erase all of {options.whose(client)}, for good?", yes)
    report(vault.erase(client=client))
    _name_outputs(outputs)
    if client and _has_prompts(state, client):
        say("Its prompts remain. `coquina prompts erase --client NAME` deletes them.")


def report(counts: Mapping[str, int]) -> None:
    for store, count in counts.items():
        show(f"{store}: {count}")


def _outputs(vault: Vault, clients: Collection[str | None]) -> list[str]:
    parts = (part for file in Ledger(vault).files() for part in file.values())
    paths = dict.fromkeys(part.path for part in parts if part.client in clients)
    return [path for path in paths if path and Path(path).is_file()]


def _name_outputs(paths: list[str]) -> None:
    if paths:
        say("Your files are not changed. Check these outputs, and the inputs that they came from:")
        say("\n".join(f"  {path}" for path in paths))


def _has_prompts(state: State, client: str) -> bool:
    from coquina_prompts import SqlPrompts

    return any(prompt.client == client for prompt in SqlPrompts(state.database_url()).current())
