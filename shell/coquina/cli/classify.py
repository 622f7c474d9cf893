"""`coquina classify`: a table in, the same table with labels out."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import typer
from typer import Option

from coquina.cli.batch_api import Batches
from coquina.cli.dry_run import dry_run as show_requests
from coquina.cli.dry_run import stand_in
from coquina.cli.job_settings import JobSettings, with_job_settings
from coquina.cli.job_setup import JobSetup
from coquina.cli.outputs.guard import refuse_inputs
from coquina.cli.outputs.ledger import Ledger
from coquina.cli.outputs.writing import write_labelled
from coquina.cli.preflight import StandIn
from coquina.cli.row_cells import choose_columns
from coquina.cli.spending import cost_in_words
from coquina.cli.summary import show_cascade
from coquina.cli.terminal import say
from coquina.cli.token_columns import TokenColumns
from coquina.cost import Meter
from coquina.errors import ConfigurationError
from coquina.tables import default_output


@with_job_settings
def classify(
    settings: JobSettings,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="Default: IN.labelled, in its format. - is CSV on stdout.",
        ),
    ] = None,
    tokenise: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Write tokens in place of this column's personal data."),
    ] = None,
    batch_api: Annotated[
        bool, Option("--batch-api", help="Use OpenAI's Batch API: half price, within a day.")
    ] = False,
    wait: Annotated[bool, Option("--wait", help="Stay until that batch is finished.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print each request and the cost, and send nothing.")
    ] = False,
) -> None:
    """Give each row of a table a label."""
    if dry_run and settings.ocr == "azure":
        raise ConfigurationError(
            "--ocr azure uploads pages, and --dry-run sends nothing. Drop one."
        )
    if wait and not batch_api:
        raise ConfigurationError("--wait needs --batch-api.")
    setup = JobSetup(settings)
    if dry_run and settings.cascade:
        say("The cascade chooses rows by their answers, so this shows the job without it.")
        setup = JobSetup(replace(settings, cascade=None))
    output = output or default_output(settings.source)
    refuse_inputs(output, settings.labels, settings.examples)
    with setup.read() as table:
        columns = choose_columns(table, settings.column or ())
        private = [table.column(name) for name in tokenise or ()]
        state = setup.state
        vault = state.vault() if not dry_run or batch_api or state.has_vault() else None
        meter = Meter(vault)
        batches = Batches(vault, wait=wait, fresh=settings.fresh) if vault and batch_api else None
        swap: StandIn | None = batches.stand_in if batches else None
        if dry_run:
            swap = partial(stand_in, batches)
        job = setup.job(table, columns, vault, meter, swap)
        if dry_run or vault is None:
            show_requests(job, setup.budget)
            return
        job.budget = setup.budget
        if private:
            finder = setup.masker.without_exceptions()
            job.tokens = TokenColumns(vault, finder, table.header, private, columns)
        try:
            with meter:
                summary = write_labelled(job, output, Ledger(vault), batches)
        except KeyboardInterrupt:
            say("Interrupted. The answers so far are in the journal: run it again to go on.")
            say(f"Cost so far: {cost_in_words(meter.charges)}.")
            raise
    summary.show(meter)
    show_cascade(setup.cascades)
    if output != "-":
        say(f"Wrote {output}")
    if summary.statuses["failed"]:
        raise typer.Exit(1)
