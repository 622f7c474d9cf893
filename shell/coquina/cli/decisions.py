"""`coquina decisions`: what people decided, as a table."""

from typing import Annotated

from typer import Option

from coquina.batch.columns import label_cell
from coquina.batch.decisions import Decisions
from coquina.cli import options
from coquina.cli.outputs.ledger import Ledger
from coquina.cli.terminal import counted, say
from coquina.errors import ConfigurationError
from coquina.tables import read_labels, write_table
from coquina.tables.formats import table_of
from coquina.workspace import Workspace


def decisions(
    labels: options.Labels = None,
    key: options.Key = None,
    client: options.Client = None,
    output: Annotated[str, Option("--output", "-o", metavar="OUT", help="A table.")] = "-",
) -> None:
    """Export people's decisions, with their real text, for `eval` or --examples."""
    if not labels and not key:
        raise ConfigurationError("Name the task: --key, or else the job's --labels.")
    named = read_labels(labels) if labels else None
    vault = Workspace().existing_vault()
    found = Decisions(vault, labels=named, key=key, client=client).export()
    rows = [[d.text, label_cell(d.labels), d.decided_at.isoformat(" ", "seconds")] for d in found]
    with (
        table_of(["text", "label", "decided_at"], rows) as table,
        write_table(output, table.header, like=table) as writer,
    ):
        for row in table.rows():
            writer.write(row)
    Ledger(vault).note_export(output, client)
    advice = "" if found or client else " Those of a client need --client."
    say(f"{counted(len(found), 'decision')}.{advice}")
