"""`coquina classify`: a table in, the same table with labels out."""

from typing import Annotated

import typer
from typer import Option

from coquina.batch.columns import STATUSES
from coquina.batch.journal import basis_digest
from coquina.cli import options
from coquina.cli.labelling import LabellingSettings, print_request, show_cascade, with_settings
from coquina.cli.terminal import say, say_table
from coquina.errors import ConfigurationError
from coquina.labelling import BatchPending, LabelReport, LabelsAtStake
from coquina.labelling.ledger import full_path
from coquina.workspace import Workspace


@with_settings
def classify(
    settings: LabellingSettings,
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
    workspace, source, keywords = Workspace(), settings.source, settings.keywords(tokenise)
    classifier = settings.classifier(settings.masker(), settings.store(workspace))
    if settings.dry_run:
        workspace.dry_run(
            source, classifier, batch_api=bool(batch_api), on_request=print_request, **keywords
        )
        return
    # Earlier releases named a labelling by its options as they were typed.
    typed = settings.client, settings.key, settings.labels, settings.model, settings.fresh
    try:
        report = workspace.label(
            source,
            classifier,
            output=output,
            batch_api=batch_api,
            wait=wait,
            former_name=basis_digest([full_path(source), *typed]),
            **keywords,
        )
    except BatchPending as pending:
        say(str(pending))
        raise typer.Exit(3) from None
    except LabelsAtStake as kept:
        _show(kept.report)
        say(str(kept))
        raise typer.Exit(1) from None
    _show(report)
    show_cascade(report.cascades)
    if report.output != "-":
        say(f"Wrote {report.output}")
    if report.failed:
        raise typer.Exit(1)


def _show(report: LabelReport) -> None:
    counts = sorted(report.counts.items(), key=lambda each: -each[1].total())
    rows = [[name, *(f"{own[status]:,}" for status in STATUSES)] for name, own in counts]
    say_table(["client" if report.by_client else "label", *STATUSES], rows)
    for line in report.summary():
        say(line)
