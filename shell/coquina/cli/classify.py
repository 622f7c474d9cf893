"""`coquina classify`: a table in, the same table with labels out."""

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
from coquina.cli.dry_run import stand_in
from coquina.cli.labelling import Labelling
from coquina.cli.prompt_stores import Pinned, open_store
from coquina.cli.state import State
from coquina.cli.summary import Summary
from coquina.cli.terminal import progress_bar, say
from coquina.cli.token_columns import TokenColumns
from coquina.errors import ConfigurationError
from coquina.models import LocalModel
from coquina.models.specs import AnyModel
from coquina.tables import (
    added_names,
    default_output,
    read_examples,
    read_labels,
    read_table,
    write_table,
)
from coquina_prompts import Prompt, PromptsUnavailable


def classify(
    source: options.Input,
    labels: Annotated[
        str | None,
        Option(metavar="A,B|FILE", help="The labels, or a YAML file of label: description."),
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="Default: IN.labelled, in its format. - is CSV on stdout.",
        ),
    ] = None,
    column: options.Columns = None,
    model: options.Model = None,
    client: options.Client = None,
    client_column: Annotated[
        str | None, Option(metavar="NAME", help="The column that names each row's client.")
    ] = None,
    key: Annotated[str | None, Option(help="Use the stored prompt with this key.")] = None,
    prompts: options.Prompts = None,
    var: options.Variables = None,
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
    fresh: options.Fresh = False,
    pack_size: Annotated[int | None, Option(min=1, help="Most rows in a call.")] = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    ocr: options.Ocr = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print each request, and send nothing.")
    ] = False,
) -> None:
    """Give each row of a table a label."""
    if client and client_column:
        raise ConfigurationError("Give --client or --client-column, not both.")
    if dry_run and ocr == "azure":
        raise ConfigurationError(
            "--ocr azure uploads pages, and --dry-run sends nothing. Drop one."
        )
    if prompts and not key:
        raise ConfigurationError("--prompts needs --key, the name of the prompt to use.")
    state, masker = State(), options.make_masker(keep, allow, ner)
    store = Pinned(open_store(prompts, state)) if key else None
    build = partial(
        Classifier,
        None if labels is None else read_labels(labels),
        model,
        instructions=instructions,
        examples=read_examples(examples) if examples else None,
        key=key,
        prompts=store,
        masker=masker,
        pack_size=pack_size,
    )
    build()  # A mistake shows before a large file is read, and before any state is made.
    output = output or default_output(source)
    _refuse_to_overwrite(output, labels, examples)
    expected = [*(column or ()), *([client_column] if client_column else ())]
    with read_table(
        source, columns=expected, encoding=encoding, separator=separator, sheet=sheet, ocr=ocr
    ) as table:
        columns = options.choose_columns(table, column or ())
        private = [table.column(name) for name in tokenise or ()]
        by_column = table.column(client_column) if client_column else None
        vault = state.vault() if not dry_run or state.has_vault() else None
        classifier = build(journal=Journal(vault, fresh=fresh) if vault else None)
        variables = options.assignments(var, "--var")
        job = Labelling(classifier, table, columns, client, by_column, variables)
        _announce(job, store, dry_run)
        if dry_run:
            show_requests(job)
            return
        if vault and private:
            finder = masker.without_exceptions()
            job.tokens = TokenColumns(vault, finder, table.header, private, columns)
        try:
            summary = _write(job, output)
        except KeyboardInterrupt:
            say("Interrupted. The answers so far are in the journal: run it again to go on.")
            raise
    summary.show()
    if output != "-":
        say(f"Wrote {output}")
    if summary.statuses["failed"]:
        raise typer.Exit(1)


def _refuse_to_overwrite(output: str, *inputs: str | Path | None) -> None:
    for path in inputs:
        with suppress(OSError):
            if path and Path(output).samefile(path):
                raise ConfigurationError(f"{output} is an input of this job. Choose another -o.")


def _announce(job: Labelling, store: Pinned | None, dry_run: bool) -> None:
    """Check each client's prompt and model, and say which are used."""
    lines: dict[str, None] = {}
    clients, classifier = job.clients(), job.classifier
    for client in clients:
        # Asked outside the `try`, since a refused token is an error for the whole job.
        with suppress(PromptsUnavailable):
            prompt = store.get(classifier.key, client=client) if store else None
            if store and len(clients) == 1:
                lines[_prompt_line(classifier, prompt)] = None
        try:
            with suppress(PromptsUnavailable):
                model = classifier.model_for(client)
                lines[_model_line(model)] = None
                if dry_run:
                    job.stand_ins[client] = stand_in(model)
            job.check(client)
        except ConfigurationError as error:
            job.refuse(client, error)
            if len(job.refused) == len(clients):
                raise
    for line in lines:
        say(line)


def _prompt_line(classifier: Classifier, prompt: Prompt | None) -> str:
    if prompt is None:
        return f"Prompt: none is stored for {classifier.key}, so the fallback is used."
    replaced = ", whose labels replace --labels" if prompt.labels and classifier.labels else ""
    return f"Prompt: {prompt.version_label}{replaced}."


def _model_line(model: AnyModel) -> str:
    if isinstance(model, LocalModel):
        return "Model: local (embedded; no text leaves this machine)."
    return f"Model: {model!r} (personal data is masked first)."


def _write(job: Labelling, output: str) -> Summary:
    summary, table = Summary(), job.table
    header = [*table.header, *added_names(table.header, RESULT_COLUMNS)]
    with (
        write_table(output, header, like=table) as writer,
        progress_bar("Labelling", len(table)) as report,
        closing(job.rows(report)) as labelled,
    ):
        for row, outcome in labelled:
            writer.write(row, result_cells(outcome))
            summary.add(outcome)
    return summary
