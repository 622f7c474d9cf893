"""`coquina eval`: a classifier's answers, scored against a column of known labels."""

import json
from contextlib import ExitStack
from typing import Annotated

import typer
from typer import Option

from coquina.batch.evaluation import Comparison, Evaluation, html_report
from coquina.batch.evaluation.report import comparison_line
from coquina.cli import options
from coquina.cli.dry_run import show_requests
from coquina.cli.evaluate.against import Against
from coquina.cli.evaluate.known_table import KnownTable
from coquina.cli.evaluate.output import open_report, say_changes, say_details, say_summary
from coquina.cli.evaluate.side import Side
from coquina.cli.job_settings import JobSettings, with_job_settings
from coquina.cli.job_setup import JobSetup
from coquina.cli.summary import show_cascade
from coquina.cli.terminal import say, show
from coquina.errors import ConfigurationError
from coquina.labelling.edits import refuse_inputs
from coquina.tables.target import reporting


@with_job_settings
def evaluate(
    settings: JobSettings,
    label_column: Annotated[str, Option(metavar="NAME", help="The column with the true labels.")],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="OUT", help="Also write the scored rows, labelled."),
    ] = None,
    tokenise: options.Tokenise = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as one object.")] = False,
    min_accuracy: Annotated[
        float | None, Option(metavar="SHARE", help="Exit with 1 below this, such as 0.9.")
    ] = None,
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="Write a page with the matrix and curves.")
    ] = None,
    against_model: Annotated[
        str | None, Option(metavar="SPEC", help="Compare with this model.")
    ] = None,
    against_version: Annotated[
        str | None, Option(metavar="N", help="Compare with this prompt version: 3 or shared@3.")
    ] = None,
    against_prompts: Annotated[
        str | None, Option(metavar="FOLDER|URL", help="Compare with the prompt that is here.")
    ] = None,
    against_pack_size: Annotated[
        int | None, Option(metavar="N", min=1, help="Compare with this many rows in a call.")
    ] = None,
) -> None:
    """Score the labels that a job gives against known ones."""
    if min_accuracy is not None and not 0 <= min_accuracy <= 1:
        raise ConfigurationError("--min-accuracy is a share from 0 to 1, such as 0.9.")
    if as_json and output == "-":
        raise ConfigurationError("--json and -o - both use standard output. Give -o a file.")
    if output:
        refuse_inputs(output, settings.labels, settings.examples)
    against = Against(against_model, against_version, against_prompts, against_pack_size)
    known = KnownTable(settings, label_column)
    sides = _sides(known, against, tokenise if output else None)
    truth = sides[0].truth()
    if settings.dry_run:
        for side in sides:
            show_requests(side.job, side.setup.budget)
        return
    with ExitStack() as stack:
        # Opened first, so that a bad path shows before anything is paid for.
        page = None if report is None else open_report(stack, report, settings, known.table)
        result, comparison = sides[0].run(truth, output=output), None
        for old in sides[1:]:
            comparison = result.compare(old.run(old.truth(truth), against.prompt_name()))
        if page and report:
            with reporting(report):
                page.write(html_report(comparison or result).encode(errors="replace"))
    show_cascade(sides[0].setup.cascades)
    _tell(result, comparison, as_json)
    if sides[0].why_unwritten:
        say(sides[0].why_unwritten)
        output = None
    for path in (output, report):
        if path and path != "-":
            say(f"Wrote {path}")
    is_too_low = min_accuracy is not None and result.accuracy < min_accuracy
    if is_too_low:
        say(f"The accuracy, {result.accuracy:.6g}, is below --min-accuracy {min_accuracy:g}.")
    if is_too_low or result.failed or (comparison and comparison.old.failed):
        raise typer.Exit(1)


def _sides(known: KnownTable, against: Against, tokenise: list[str] | None) -> list[Side]:
    """Return the new side, and the old one if there is one."""
    compares_packs = against.pack_size is not None
    new = Side(JobSetup(known.settings), known, compares_packs=compares_packs, tokenise=tokenise)
    if not against:
        return [new]
    old = Side(against.setup(known.settings), known, compares_packs=compares_packs)
    if compares_packs and old.is_local:
        raise ConfigurationError('"local" reads no packs. Drop --against-pack-size.')
    old.job.budget = new.job.budget
    return [new, old]


def _tell(result: Evaluation, comparison: Comparison | None, as_json: bool) -> None:
    if as_json:
        compared = {"comparison": comparison.to_json()} if comparison else {}
        show(json.dumps(result.to_json() | compared))
    else:
        say_details(result)
        if comparison:
            say_changes(comparison)
    say_summary(result, "New: " if comparison else "")
    if comparison:
        say_summary(comparison.old, "Old: ")
        say(comparison_line(comparison))
