"""`coquina vault`: tokens, erasure and the key."""

from datetime import timedelta
from textwrap import shorten
from typing import Annotated

import typer
from typer import Option

from coquina.batch.journal import Journal
from coquina.cli import options
from coquina.cli.terminal import agrees, confirm, quote, say, show
from coquina.cost.meter import cost_in_words
from coquina.errors import ConfigurationError, counted
from coquina.masking import FileOptions
from coquina.workspace import Erasure, Workspace, decode_key
from coquina_privacy import AmbiguousNumber
from coquina_privacy.vault.errors import Doubt

app = typer.Typer(help="Swap personal data for tokens, erase it, change the key.")

_TEXTS_SHOWN = 3


@app.command()
def tokenise(
    values: options.Values = None, kind: options.Kind = None, client: options.Client = None
) -> None:
    """Print a token for each value. Without --kind, tokenise what is detected in each text."""
    lines, vault = options.given_or_piped(values), Workspace().vault
    if kind is None:
        results = vault.tokenise_texts(lines, client=client)
    else:
        tokens = iter(vault.tokenise(filter(str.strip, lines), kind=kind, client=client))
        results = [next(tokens) if line.strip() else "" for line in lines]
    show("\n".join(results))


@app.command()
def reveal(
    tokens: options.Values = None,
    client: options.Client = None,
    table: Annotated[str | None, Option(metavar="FILE", help="Reveal a whole table.")] = None,
    output: Annotated[str, Option("--output", "-o", help="Where that table goes.")] = "-",
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    ocr: options.Ocr = None,
) -> None:
    """Print tokens, or texts that hold them, with the real values. Each reveal is recorded."""
    if table is None:
        vault = Workspace().existing_vault()
        revealed = vault.reveal_data(options.given_or_piped(tokens), client=client)
        unknown = len(vault.tokens_in(revealed))
        show("\n".join(revealed))
    else:
        how = FileOptions(encoding=encoding, separator=separator, sheet=sheet, ocr=ocr)
        unknown = Workspace().reveal(table, output=output, client=client, **how)
    if unknown:
        say(
            f"{counted(unknown, 'token')} not found for {options.whose(client)}: "
            "erased, or another's."
        )
        raise typer.Exit(1)


@app.command()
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
    workspace, place = Workspace(), "every client" if all_clients else options.whose(client)
    workspace.existing_vault()  # Before anybody types values in.
    listed = [value for value in options.given_or_piped(values) if value.strip()]
    question = f"Erase {counted(len(listed), 'value')} from {place}, for good?"
    try:
        erased = workspace.forget(
            listed,
            client=client,
            all_clients=all_clients,
            kind=kind,
            columns=column,
            ask=None if yes else _is_theirs,
            confirm=lambda: confirm(question, yes),
        )
    except AmbiguousNumber as left:
        _report(Erasure(left.counts, workspace.files(client=client, all_clients=all_clients)))
        raise ConfigurationError(
            f"{left.problem} Leave out --yes to be asked, or name the person's --column or --kind."
        ) from None
    advice = "the spelling" if all_clients else "--client and the spelling, or try --all-clients"
    _report(erased, f"Nothing was found in {place}. Check {advice}.")


@app.command()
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

    def ask() -> None:
        if charges := [each for each in workspace.charges(client=client) if each.client == client]:
            say(f"Its usage will leave the cost report: {cost_in_words(charges)}.")
        confirm(f"Erase all of {options.whose(client)}, for good?", yes)

    _report(
        workspace.erase(client=client, confirm=ask),
        f"Nothing was stored for {options.whose(client)}.",
    )


@app.command()
def rotate(
    new_key: Annotated[
        str | None,
        Option(envvar="COQUINA_NEW_KEY", help="Needed when the key comes from COQUINA_KEY."),
    ] = None,
    yes: options.Yes = False,
) -> None:
    """Change the master key. Every token stays the same."""
    workspace = Workspace()
    if workspace.key_is_in_environment != (new_key is not None):
        raise ConfigurationError(
            "A key in COQUINA_KEY is rotated to the one in COQUINA_NEW_KEY (make one with "
            "`openssl rand -hex 32`). Set both, or neither to rotate the key file."
        )
    vault = workspace.existing_vault()
    confirm("Change the key? The old one will then open only older backups.", yes)
    if new_key is None:
        workspace.rotate_key_file()
        say(f"The new key is in {workspace.key_file}. Back it up.")
        say("The old one is beside it, as key.retired-*. Delete that when nothing else needs it.")
    else:
        vault.rotate(decode_key(new_key, "COQUINA_NEW_KEY"))
        say("The key is changed. Set COQUINA_KEY to the new one.")


@app.command()
def expire(
    days: Annotated[float, Option(min=0, max=36_500, help="Delete entries older than this.")],
    client: options.Client = None,
    yes: options.Yes = False,
) -> None:
    """Delete old journal entries, of one client or of all."""
    journal = Journal(Workspace().existing_vault())
    if client:
        journal.vault.check_client(client)
    confirm(f"Delete the journal's answers older than {days:g} days?", yes)
    show(f"journal: {journal.expire(timedelta(days=days), client=client)}")


@app.command()
def log(client: options.Client = None) -> None:
    """List the reveals: when, for which client, how many values."""
    for at, name, count in Workspace().existing_vault().reveal_log(client=client):
        show(f"{at.isoformat()}\t{name or '-'}\t{count}")


def _is_theirs(doubt: Doubt) -> bool:
    say(f"{doubt.number} is ambiguous. For {options.whose(doubt.client)} it is in {doubt.where}.")
    for text in doubt.texts[:_TEXTS_SHOWN]:
        quote(f"  {shorten(text, 200)}")
    return agrees("Is that this person's? Erase it too?")


def _report(erased: Erasure, if_nothing: str = "") -> None:
    for store, count in erased.counts.items():
        show(f"{store}: {count}")
    if if_nothing and not any(erased.counts.values()):
        say(if_nothing)
    if erased.files:
        say("Your files are not changed. Check these outputs and exports, and their inputs:")
        say("\n".join(f"  {path}" for path in erased.files))
    if erased.prompts_remain:
        say("Its prompts remain. `coquina prompts erase --client NAME` deletes them.")
