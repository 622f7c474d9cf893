"""`coquina eval`: a classifier's answers, scored against a column of known labels."""

import json
from contextlib import ExitStack
from typing import Annotated

import typer
from typer import Option

from coquina.batch.evaluation import Comparison, Evaluation, html_report
from coquina.batch.evaluation.wording import comparison_line
from coquina.cli.evaluate.against import Against
from coquina.cli.evaluate.known_table import KnownTable
from coquina.cli.evaluate.output import open_report, say_changes, say_details, say_summary
from coquina.cli.evaluate.side import Side
from coquina.cli.job_settings import JobSettings, with_job_settings
from coquina.cli.job_setup import JobSetup
from coquina.cli.summary import show_cascade
from coquina.cli.terminal import say, show
from coquina.errors import ConfigurationError
from coquina.tables.target import reporting


@with_job_settings
def evaluate(
    settings: JobSettings,
    label_column: Annotated[str, Option(metavar="NAME", help="The column with the true labels.")],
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
    against = Against(against_model, against_version, against_prompts, against_pack_size)
    known = KnownTable(settings, label_column)
    with ExitStack() as stack:
        # Opened first, so that a bad path shows before anything is paid for.
        page = None if report is None else open_report(stack, report, settings, known.table)
        result, comparison = _score(known, against)
        if page and report:
            with reporting(report):
                page.write(html_report(comparison or result).encode(errors="replace"))
    _tell(result, comparison, as_json)
    if report:
        say(f"Wrote {report}")
    is_too_low = min_accuracy is not None and result.accuracy < min_accuracy
    if is_too_low:
        say(f"The accuracy, {result.accuracy:.6g}, is below --min-accuracy {min_accuracy:g}.")
    if is_too_low or result.failed or (comparison and comparison.old.failed):
        raise typer.Exit(1)


def _score(known: KnownTable, against: Against) -> tuple[Evaluation, Comparison | None]:
    setups = [JobSetup(known.settings), *([against.setup(known.settings)] if against else [])]
    compares_packs = against.pack_size is not None
    sides = [Side(setup, known, compares_packs=compares_packs) for setup in setups]
    if compares_packs and sides[-1].is_local:
        raise ConfigurationError('"local" reads no packs. Drop --against-pack-size.')
    for side in sides:
        side.job.budget = setups[0].budget
    truth = sides[0].truth()
    result, comparison = sides[0].run(truth), None
    if against:
        comparison = result.compare(sides[1].run(sides[1].truth(truth), against.prompt_name()))
    show_cascade(setups[0].cascades)
    return result, comparison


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
