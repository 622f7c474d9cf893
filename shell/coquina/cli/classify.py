"""`coquina classify`: a table in, the same table with labels out."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from coquina.batch.classifier import Classifier
from coquina.batch.journal import Journal
from coquina.cli import options
from coquina.cli.batch_api import Batches
from coquina.cli.dry_run import dry_run as show_requests
from coquina.cli.dry_run import stand_in
from coquina.cli.labelling import Labelling
from coquina.cli.output import refuse_to_overwrite, write_labelled
from coquina.cli.preflight import StandIn, preflight
from coquina.cli.prompt_stores import Pinned, open_store
from coquina.cli.saved_ocr import SavedOcr
from coquina.cli.spending import cost_in_words
from coquina.cli.state import State
from coquina.cli.terminal import say
from coquina.cli.token_columns import TokenColumns
from coquina.cost import Budget, Meter
from coquina.credentials import Credentials
from coquina.errors import ConfigurationError
from coquina.tables import (
    default_output,
    read_examples,
    read_labels,
    read_table,
)

if TYPE_CHECKING:
    from coquina.tables.documents import Ocr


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
    concurrency: Annotated[int | None, Option(min=1, help="Most calls at once.")] = None,
    requests_per_minute: options.Pace = None,
    tokens_per_minute: options.Pace = None,
    budget: options.Dollars = None,
    batch_api: Annotated[
        bool, Option("--batch-api", help="Use OpenAI's Batch API: half price, within a day.")
    ] = False,
    wait: Annotated[bool, Option("--wait", help="Stay until that batch is finished.")] = False,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    ocr: options.Ocr = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print each request and the cost, and send nothing.")
    ] = False,
) -> None:
    """Give each row of a table a label."""
    if client and client_column:
        raise ConfigurationError("Give --client or --client-column, not both.")
    if dry_run and ocr == "azure":
        raise ConfigurationError(
            "--ocr azure uploads pages, and --dry-run sends nothing. Drop one."
        )
    if wait and not batch_api:
        raise ConfigurationError("--wait needs --batch-api.")
    if prompts and not key:
        raise ConfigurationError("--prompts needs --key, the name of the prompt to use.")
    state, masker = State(), options.make_masker(keep, allow, ner)
    ceiling = None if budget is None else Budget(budget)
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
        concurrency=concurrency,
    )
    build()  # A mistake shows before a large file is read, and before any state is made.
    output = output or default_output(source)
    refuse_to_overwrite(output, labels, examples)
    expected = [*(column or ()), *([client_column] if client_column else ())]
    engine: Ocr | str | None = ocr
    # A page of mixed clients is not kept, since erasing one of them could not reach it.
    if ocr == "azure" and not client_column:
        from coquina.tables.documents import AzureOcr

        engine = SavedOcr(AzureOcr(), state.vault(), client, masker, fresh)
    with read_table(
        source, columns=expected, encoding=encoding, separator=separator, sheet=sheet, ocr=engine
    ) as table:
        columns = options.choose_columns(table, column or ())
        private = [table.column(name) for name in tokenise or ()]
        by_column = table.column(client_column) if client_column else None
        vault = state.vault() if not dry_run or batch_api or state.has_vault() else None
        meter = Meter(vault)
        classifier = build(
            journal=Journal(vault, fresh=fresh) if vault else None,
            credentials=Credentials(vault) if vault else None,
            meter=meter,
        )
        variables = options.assignments(var, "--var")
        job = Labelling(classifier, table, columns, client, by_column, variables)
        pace = {"requests_per_minute": requests_per_minute, "tokens_per_minute": tokens_per_minute}
        batches = Batches(vault, wait=wait, fresh=fresh) if vault and batch_api else None
        swap: StandIn | None = batches.stand_in if batches else None
        if dry_run:
            swap = partial(stand_in, batches)
        preflight(job, store, pace=pace, budget=ceiling, stand_in=swap)
        if dry_run:
            show_requests(job, ceiling)
            return
        job.budget = ceiling
        if vault and private:
            finder = masker.without_exceptions()
            job.tokens = TokenColumns(vault, finder, table.header, private, columns)
        try:
            with meter:
                summary = write_labelled(job, output, batches)
        except KeyboardInterrupt:
            say("Interrupted. The answers so far are in the journal: run it again to go on.")
            say(f"Cost so far: {cost_in_words(meter.charges)}.")
            raise
    summary.show(meter)
    if output != "-":
        say(f"Wrote {output}")
    if summary.statuses["failed"]:
        raise typer.Exit(1)
