"""`coquina eval`: a classifier's answers, scored against a column of known labels."""

import json
from collections import Counter
from dataclasses import replace
from typing import Annotated

import typer
from typer import Option

import coquina_prompts
from coquina.batch.evaluation import Comparison, Evaluation
from coquina.batch.evaluation import report as wording
from coquina.cli import options
from coquina.cli.labelling import LabellingSettings, print_request, show_cascade, with_settings
from coquina.cli.terminal import say, say_table, show
from coquina.errors import ConfigurationError, counted
from coquina.labelling import EarlierVersion, ScoredFile
from coquina.workspace import Workspace
from coquina_prompts import PromptSource

_MOST_CONFUSIONS = 10
_MOST_CHANGES = 50
_MOST_REASONS = 5


@with_settings
def evaluate(
    settings: LabellingSettings,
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
    if (against_version or against_prompts) and not settings.key:
        raise ConfigurationError("Comparing prompts needs --key, the name of the prompt.")
    workspace, masker = Workspace(), settings.masker()
    store, keywords = settings.store(workspace), settings.keywords(tokenise)
    file = ScoredFile(
        workspace,
        settings.source,
        label_column,
        masker=masker,
        dry_run=settings.dry_run,
        **keywords,
    )
    labels = file.labels(multi=settings.multi) if settings.labels is None and not store else None
    new, old = settings.classifier(masker, store, labels), None
    if {against_model, against_version, against_prompts, against_pack_size} != {None}:
        other = replace(
            settings,
            model=against_model or settings.model,
            prompts=against_prompts or settings.prompts,
            pack_size=against_pack_size or settings.pack_size,
        )
        store = other.store(workspace) if against_prompts else store
        if against_version:
            store = _rolled_back(store, settings, against_version)
        elif other == settings:
            raise ConfigurationError("Both sides are the same. Give --against-... another value.")
        old = other.classifier(masker, store, labels)
    if settings.dry_run:
        file.preview(new, old, on_request=print_request)
        return
    scores = file.evaluate(new, old, output=output, report=report)
    result, comparison = scores.evaluation, scores.comparison
    show_cascade(scores.cascades)
    _tell(result, comparison, as_json)
    if scores.unwritten:
        say(scores.unwritten)
        output = None
    for path in (output, report):
        if path and path != "-":
            say(f"Wrote {path}")
    is_too_low = min_accuracy is not None and result.accuracy < min_accuracy
    if is_too_low:
        say(f"The accuracy, {result.accuracy:.6g}, is below --min-accuracy {min_accuracy:g}.")
    if is_too_low or result.failed or (comparison and comparison.old.failed):
        raise typer.Exit(1)


def _rolled_back(
    store: PromptSource | None, settings: LabellingSettings, version: str
) -> EarlierVersion:
    (owner, _, number), key = version.rpartition("@"), settings.key or ""
    if not number.isdecimal():
        raise ConfigurationError("--against-version takes a version such as 3 or shared@3.")
    if not isinstance(store, coquina_prompts.SqlPrompts):
        raise ConfigurationError(
            "Only a database keeps earlier versions. For a folder or a server, name the other one "
            "with --against-prompts."
        )
    if owner:
        client = None if owner == "shared" else owner
    else:
        client = settings.client if store.history(key, client=settings.client) else None
    earlier = EarlierVersion(store, key, int(number), client=client)
    if client and not settings.client_column and earlier.prompt.client != settings.client:
        raise ConfigurationError("--against-version names another client. Check --client.")
    return earlier


def _tell(result: Evaluation, comparison: Comparison | None, as_json: bool) -> None:
    if as_json:
        compared = {"comparison": comparison.to_json()} if comparison else {}
        show(json.dumps(result.to_json() | compared))
    else:
        _say_details(result)
        if comparison:
            _say_changes(comparison)
    _say_summary(result, "New: " if comparison else "")
    if comparison:
        _say_summary(comparison.old, "Old: ")
        say(wording.comparison_line(comparison))


def _say_details(result: Evaluation) -> None:
    _say_grid(wording.label_grid(result))
    _say_grid(wording.confusion_grid(result, _MOST_CONFUSIONS))
    say(wording.review_line(result))
    _say_grid(wording.review_grid(result))


def _say_changes(comparison: Comparison) -> None:
    _say_grid(wording.change_grid(comparison, _MOST_CHANGES))
    if (more := len(comparison.changes) - _MOST_CHANGES) > 0:
        say(f"{counted(more, 'more row')} changed; --json and --report list them all.")


def _say_summary(result: Evaluation, title: str = "") -> None:
    say(title + wording.accuracy_line(result))
    if result.failed:
        say(wording.failure_line(result))
    reasons = Counter(str(row.failure) for row in result.rows if row.failure)
    for reason, count in reasons.most_common(_MOST_REASONS):
        say(f"{counted(count, 'row')} failed with {reason}")
    for line in wording.notes(result):
        say(line)


def _say_grid(grid: wording.Grid) -> None:
    say_table(grid.header, grid.rows, names=grid.names)
