"""`coquina vault`: tokens, erasure and the key."""

from datetime import timedelta
from typing import Annotated

import typer
from more_itertools import chunked
from typer import Option

from coquina.batch.journal import Journal
from coquina.cli import erasure, options
from coquina.cli.terminal import confirm, counted, say, show
from coquina.errors import ConfigurationError
from coquina.labelling.ledger import Ledger
from coquina.labelling.rows import SavedOcr
from coquina.tables import read_table, write_table
from coquina.workspace import Workspace, decode_key
from coquina_privacy import Masker

app = typer.Typer(help="Swap personal data for tokens, erase it, change the key.")

_ROWS_IN_A_REVEAL = 10_000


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
    vault = Workspace().existing_vault()
    unknown = 0
    if table is None:
        revealed = vault.reveal_data(options.given_or_piped(tokens), client=client)
        unknown = len(vault.tokens_in(revealed))
        show("\n".join(revealed))
    else:
        engine = SavedOcr(vault, client, Masker(), is_owned=True) if ocr == "azure" else ocr
        source = read_table(table, encoding=encoding, separator=separator, sheet=sheet, ocr=engine)
        with source, write_table(output, source.header, like=source) as writer:
            for rows in chunked(source.rows(), _ROWS_IN_A_REVEAL):
                revealed = vault.reveal_data(rows, client=client)
                unknown += len(vault.tokens_in(revealed))
                for before, after in zip(rows, revealed, strict=True):
                    # A cell that held no token is written as it was read, with its type.
                    pairs = zip(before, after, strict=True)
                    writer.write([old if old == new else new for old, new in pairs])
        Ledger(vault).note_export(output, client)
    if unknown:
        say(
            f"{counted(unknown, 'token')} not found for {options.whose(client)}: "
            "erased, or another's."
        )
        raise typer.Exit(1)


app.command()(erasure.forget)
app.command()(erasure.erase)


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
    erasure.report({"journal": journal.expire(timedelta(days=days), client=client)})


@app.command()
def log(client: options.Client = None) -> None:
    """List the reveals: when, for which client, how many values."""
    for at, name, count in Workspace().existing_vault().reveal_log(client=client):
        show(f"{at.isoformat()}\t{name or '-'}\t{count}")
