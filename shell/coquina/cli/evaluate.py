"""`coquina eval`: a classifier's answers, scored against known labels, or an audit's findings."""

import json
from collections import Counter
from dataclasses import replace
from typing import Annotated

import typer
from typer import Option

import coquina_prompts
from coquina.batch.evaluation import Evaluation
from coquina.batch.evaluation import report as wording
from coquina.cli import options
from coquina.cli.labelling import LabellingSettings, print_request, show_cascade, with_settings
from coquina.cli.terminal import announcing, say, say_table, show
from coquina.errors import ConfigurationError, counted
from coquina.labelling import AuditReport, EarlierVersion, ScoredFile, ScoreReport
from coquina.labelling.audit_report import client_grid
from coquina.workspace import Workspace
from coquina_prompts import PromptSource

_MOST_ROWS = 10
_MOST_REASONS = 5


@with_settings
def evaluate(
    settings: LabellingSettings,
    label_column: Annotated[
        str | None,
        Option(metavar="NAME", help="The true labels. Without it, report the file's audit."),
    ] = None,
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
    renamed: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", help="A label that has another name on the old side."),
    ] = None,
) -> None:
    """Score the labels that a job gives against known ones.

    Without --label-column, give each client's true accuracy from the audit in a reviewed output
    or in exported decisions (see `coquina review --audit-share`). That asks no model.
    """
    if min_accuracy is not None and not 0 <= min_accuracy <= 1:
        raise ConfigurationError("--min-accuracy is a share from 0 to 1, such as 0.9.")
    is_comparison = {against_model, against_version, against_prompts, against_pack_size} != {None}
    if label_column is None:
        if is_comparison or renamed or output or settings.dry_run:
            raise ConfigurationError("Scoring a model needs --label-column, the true labels.")
        _audit(settings, as_json, min_accuracy, report)
        return
    if renamed and not is_comparison:
        raise ConfigurationError("--renamed is for a comparison, such as --against-version.")
    names = {old: new.strip() for old, new in options.assignments(renamed, "--renamed").items()}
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
        multi=settings.multi,
        dry_run=settings.dry_run,
        **keywords,
    )
    labels = file.labels(multi=settings.multi) if settings.labels is None and not store else None
    new, old = settings.classifier(masker, store, labels), None
    if is_comparison:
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
        file.preview(new, old, renamed=names, on_request=print_request)
        return
    scores = file.evaluate(new, old, renamed=names, output=output, report=report)
    result, comparison = scores.evaluation, scores.comparison
    show_cascade(scores.cascades)
    _tell(scores, as_json)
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


def _audit(
    settings: LabellingSettings, as_json: bool, min_accuracy: float | None, report: str | None
) -> None:
    workspace = Workspace()
    with announcing(f"Reading {settings.source}"):
        found = workspace.audit(
            settings.source,
            report=report,
            client=settings.client,
            client_column=settings.client_column,
            column=settings.column,
            key=settings.key,
            prompts=workspace.open_prompts(settings.prompts) if settings.prompts else None,
            encoding=settings.encoding,
            separator=settings.separator,
            sheet=settings.sheet,
        )
    if found.is_empty:
        raise ConfigurationError(
            f"{found.file} has no decided rows of an audit, and other decisions are no random "
            "sample. For the true accuracy, decide the rows that `coquina review OUT "
            "--audit-share 0.01` adds. To score a model on known labels, give --label-column."
        )
    if as_json:
        show(json.dumps({"file": found.file, "audit": found.to_json()}))
    _say_audit(found)
    if settings.model:
        say("No model was asked. To score one on this file's labels, give --label-column.")
    if report:
        say(f"Wrote {report}")
    lowest = next(iter(found.clients.values())).accuracy
    if min_accuracy is not None and (lowest is None or lowest < min_accuracy):
        say(f"The true accuracy does not reach --min-accuracy {min_accuracy:g}.")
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


def _tell(scores: ScoreReport, as_json: bool) -> None:
    result, comparison = scores.evaluation, scores.comparison
    sides = wording.sides_of(comparison or result)
    if scores.audit:
        _say_audit(scores.audit)
    say(f"\nScored on {result.file}.")
    if comparison:
        say(wording.verdict_line(comparison))
    if result.caveat:
        say(f"Warning: {result.caveat}")
    for title, side in sides.items():
        _say_summary(side, title and f"{title}: ")
    for line in wording.comparison_lines(comparison) if comparison else ():
        say(line)
    if as_json:
        figures = {"file": result.file} | result.to_json()
        figures |= {"audit": scores.audit.to_json()} if scores.audit else {}
        show(json.dumps(figures | ({"comparison": comparison.to_json()} if comparison else {})))
        return
    say("")
    for heading, grid in wording.findings(comparison or result).items():
        more = f"The first {_MOST_ROWS} of {len(grid.rows):,}; --json and --report have all."
        say(f"{heading}. {more}" if len(grid.rows) > _MOST_ROWS else f"{heading}:")
        _say_table(grid._replace(rows=grid.rows[:_MOST_ROWS]))
    say(wording.review_line(sides))
    _say_table(wording.review_grid(sides))
    if comparison:  # By now it has left the screen.
        say(wording.verdict_line(comparison))


def _say_audit(found: AuditReport) -> None:
    for line in found.summary():
        say(line)
    _say_table(client_grid(found))


def _say_summary(result: Evaluation, title: str = "") -> None:
    say(title + wording.accuracy_line(result))
    if result.failed:
        say(wording.failure_line(result))
    reasons = Counter(str(row.failure) for row in result.rows if row.failure)
    for reason, count in reasons.most_common(_MOST_REASONS):
        say(f"{counted(count, 'row')} failed with {reason}")
    for line in wording.notes(result):
        say("  " * bool(title) + line)


def _say_table(grid: wording.Grid) -> None:
    say_table(grid.header, grid.rows, names=grid.names)
