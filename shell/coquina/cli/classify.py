"""`coquina classify`: a table in, the same table with labels out."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from coquina.batch.classifier import Classifier
from coquina.batch.result_columns import RESULT_COLUMNS, result_cells
from coquina.cli import options
from coquina.cli.dry_run import dry_run as show_requests
from coquina.cli.summary import Summary
from coquina.cli.terminal import progress_bar, say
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
    pack_size: Annotated[int | None, Option(min=1, help="Most rows in a call.")] = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print each request, and send nothing.")
    ] = False,
) -> None:
    """Give each row of a table a label."""
    classifier = Classifier(
        read_labels(labels),
        model,
        instructions=instructions,
        examples=read_examples(examples) if examples else None,
        masker=options.make_masker(keep, allow, ner),
        pack_size=pack_size,
    )
    with read_table(source, columns=column or (), encoding=encoding, separator=separator) as table:
        columns = options.choose_columns(table, column or ())
        chosen = classifier.model_for(client)
        if isinstance(chosen, LocalModel):
            say("Model: local (embedded; no text leaves this machine).")
        else:
            say(f"Model: {chosen!r} (personal data is masked first).")
        if dry_run:
            show_requests(classifier, options.texts(table, columns), client)
            return
        output = output or _default_output(source)
        _refuse_to_overwrite(output, labels, examples)
        summary = _label(classifier, table, columns, client, output)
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
    classifier: Classifier, table: Table, columns: list[int], client: str | None, output: str
) -> Summary:
    summary = Summary()
    header = [*table.header, *added_names(table.header, RESULT_COLUMNS)]
    items = options.texts(table, columns)
    with (
        write_table(output, header, like=table) as writer,
        progress_bar("Labelling", len(table)) as report,
        closing(classifier.iterate_sync(items, client=client, progress=report)) as outcomes,
    ):
        for row, outcome in zip(table.rows(), outcomes, strict=True):
            writer.write(row, result_cells(outcome))
            summary.add(outcome)
    return summary
