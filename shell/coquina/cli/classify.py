"""`coquina classify`: a table in, the same table with labels out."""

from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from coquina.batch.classifier import Classifier
from coquina.batch.journal import Journal
from coquina.batch.result_columns import RESULT_COLUMNS, result_cells
from coquina.cli import options
from coquina.cli.dry_run import dry_run as show_requests
from coquina.cli.state import State
from coquina.cli.summary import Summary
from coquina.cli.terminal import progress_bar, say
from coquina.cli.token_columns import TokenColumns
from coquina.errors import ConfigurationError
from coquina.models import LocalModel
from coquina.tables import Table, added_names, read_examples, read_labels, read_table, write_table


def classify(
    source: options.Input,
    labels: Annotated[
        str,
        Option(metavar="A,B|FILE", help="The labels, or a YAML file of label: description."),
    ],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="OUT", help="Default: IN.labelled.csv. - is stdout."),
    ] = None,
    column: options.Columns = None,
    model: options.Model = None,
    client: options.Client = None,
    instructions: Annotated[
        str | None, Option(metavar="TEXT", help="What the model should know. Sent as written.")
    ] = None,
    examples: Annotated[
        Path | None, Option(metavar="FILE", help="A table with `text` and `label` columns.")
    ] = None,
    keep: options.Keep = None,
    allow: options.Allow = None,
    ner: options.Ner = False,
    tokenise: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Write tokens in place of this column's personal data."),
    ] = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Ask again, whatever the journal holds.")
    ] = False,
    pack_size: Annotated[int | None, Option(min=1, help="Most rows in a call.")] = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print each request, and send nothing.")
    ] = False,
) -> None:
    """Give each row of a table a label."""
    state, masker = State(), options.make_masker(keep, allow, ner)
    build = partial(
        Classifier,
        read_labels(labels),
        model,
        instructions=instructions,
        examples=read_examples(examples) if examples else None,
        masker=masker,
        pack_size=pack_size,
    )
    chosen = build().model_for(client)
    with read_table(source, columns=column or (), encoding=encoding, separator=separator) as table:
        columns = options.choose_columns(table, column or ())
        private = [table.column(name) for name in tokenise or ()]
        if isinstance(chosen, LocalModel):
            say("Model: local (embedded; no text leaves this machine).")
        else:
            say(f"Model: {chosen!r} (personal data is masked first).")
        items = options.texts(table, columns)
        if dry_run:
            journal = Journal(state.vault(), fresh=fresh) if state.has_vault() else None
            show_requests(build(journal=journal), items, client)
            return
        output = output or _default_output(source)
        _refuse_to_overwrite(output, labels, examples)
        vault = state.vault()
        tokens = TokenColumns(vault, masker.without_exceptions(), table.header, private, columns)
        rows = tokens.apply(table.rows(), client) if private else table.rows()
        classifier = build(journal=Journal(vault, fresh=fresh))
        try:
            summary = _label(classifier, table, rows, items, client, output)
        except KeyboardInterrupt:
            say("Interrupted. The answers so far are in the journal: run it again to go on.")
            raise
    summary.show()
    if output != "-":
        say(f"Wrote {output}")
    if summary.statuses["failed"]:
        raise typer.Exit(1)


def _default_output(source: str) -> str:
    if source == "-":
        return "-"
    path = Path(source)
    return str(path.with_suffix(".labelled.tsv" if path.suffix == ".tsv" else ".labelled.csv"))


def _refuse_to_overwrite(output: str, *inputs: str | Path | None) -> None:
    for path in inputs:
        with suppress(OSError):
            if path and Path(output).samefile(path):
                raise ConfigurationError(f"{output} is an input of this job. Choose another -o.")


def _label(
    classifier: Classifier,
    table: Table,
    rows: Iterable[list[str]],
    items: Iterable[str],
    client: str | None,
    output: str,
) -> Summary:
    summary = Summary()
    header = [*table.header, *added_names(table.header, RESULT_COLUMNS)]
    with (
        write_table(output, header, like=table) as writer,
        progress_bar("Labelling", len(table)) as report,
        closing(classifier.iterate_sync(items, client=client, progress=report)) as outcomes,
    ):
        for row, outcome in zip(rows, outcomes, strict=True):
            writer.write(row, result_cells(outcome))
            summary.add(outcome)
    return summary
