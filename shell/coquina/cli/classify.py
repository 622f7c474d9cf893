"""`coquina classify`: a table in, the same table with labels out."""

from contextlib import ExitStack
from typing import Annotated

import typer
from typer import Option

from coquina.batch.journal import basis_digest
from coquina.cli import options
from coquina.cli.batch_api import Batches, refuse_if_waiting
from coquina.cli.dry_run import show_requests
from coquina.cli.job_settings import JobSettings, with_job_settings
from coquina.cli.job_setup import JobSetup
from coquina.cli.outputs.writing import write_labelled
from coquina.cli.summary import Summary, show_cascade
from coquina.cli.terminal import say
from coquina.cli.turns import turn_at
from coquina.cost import Meter
from coquina.cost.meter import cost_in_words
from coquina.errors import ConfigurationError
from coquina.labelling.edits import LabelsAtStake, refuse_inputs
from coquina.labelling.ledger import Ledger, full_path
from coquina.labelling.rows import choose_columns
from coquina.tables import default_output
from coquina_privacy.vault.work import working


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
    tokenise: options.Tokenise = None,
    batch_api: Annotated[
        bool | None, Option(help="Use OpenAI's Batch API: half price, within a day.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Stay until that batch is finished.")] = False,
) -> None:
    """Give each row of a table a label."""
    if wait and not batch_api:
        raise ConfigurationError("--wait needs --batch-api.")
    setup = JobSetup(settings)
    output = output or default_output(settings.source)
    refuse_inputs(output, settings.labels, settings.examples)
    with working(), setup.read() as table, ExitStack() as stack:
        columns = choose_columns(table, settings.column or (), say)
        vault = setup.workspace.vault if batch_api else setup.vault()
        meter, name, batches = Meter(vault), _job_name(settings), None
        if not settings.dry_run:
            stack.enter_context(turn_at(name, setup.workspace.folder))
        if vault and batch_api:
            batches = Batches(vault, name, wait=wait, fresh=settings.fresh)
        elif vault and not settings.dry_run:
            refuse_if_waiting(vault, name, give_up=batch_api is False)
        job = setup.job(table, columns, vault, meter, tokenise=tokenise, batches=batches)
        if settings.dry_run or vault is None:
            show_requests(job, setup.budget)
            return
        if batches:
            stack.enter_context(batches.resumed(setup.budget))
        summary = Summary(job)
        try:
            with meter:
                write_labelled(job, output, Ledger(vault), summary.add, batches)
        except LabelsAtStake as kept:
            summary.show(meter)
            say(str(kept))
            raise typer.Exit(1) from None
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


def _job_name(given: JobSettings) -> bytes:
    """The same for a command that is run again, even with another output or budget."""
    task = given.client, given.key, given.labels, given.model, given.fresh
    return basis_digest([full_path(given.source), *task])
