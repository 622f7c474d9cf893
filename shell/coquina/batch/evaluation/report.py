"""An evaluation in words and tables, for the terminal and the page. None holds an input's text."""

from collections import Counter
from typing import NamedTuple

from more_itertools import map_reduce

from coquina.batch.columns import label_cell
from coquina.batch.evaluation.scores import Change, Comparison, Evaluation
from coquina.cost.prices import dollars
from coquina.errors import counted

NO_LABEL = "(none)"
FAILED = "(failed)"
NO_SAMPLE = (
    "These rows are people's decisions, which are no random sample: people mostly decide the rows "
    "that a model doubted or got wrong. So this is not the classifier's accuracy on all rows, and "
    "it counts against the one whose output they reviewed. An audit gives the true accuracy."
)

_LEAST_P = 0.001
_REVIEWED_PERCENTS = (0, 5, 10, 20, 30, 50)


class Grid(NamedTuple):
    """A table whose first `names` columns are text, and the rest figures."""

    header: list[str]
    rows: list[list[str]]
    names: int = 1
    legend: str = ""


def accuracy_line(result: Evaluation) -> str:
    score = f"({result.name}): {result.accuracy:.1%}, {result.correct:,} of {len(result.rows):,}"
    if result.caveat:
        return f"Agreement on these rows only {score}."
    measure = "Exact-match accuracy" if result.multi else "Accuracy"
    return f"{measure} {score} (95% interval {interval_cell(result.interval)})."


def interval_cell(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}"


def failure_line(result: Evaluation) -> str:
    if not result.failed:
        return ""
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in result.failures.most_common())
    line = f"FAILED: {result.failed:,} of {len(result.rows):,} rows ({kinds}), counted as wrong."
    if answered := len(result.rows) - result.failed:
        return f"{line} Of the rows that were answered, {result.correct / answered:.1%} are right."
    return f"{line} No row was answered, so this says nothing about the model."


def notes(result: Evaluation) -> list[str]:
    lines = []
    if result.skipped:
        lines.append(f"Rows skipped for a blank label or text: {result.skipped:,}.")
    if result.conflicts:
        lines.append(f"Rows left out since people disagree on the label: {result.conflicts:,}.")
    if result.examples_left_out:
        lines.append(f"Examples left out for being scored rows: {result.examples_left_out:,}.")
    if flagged := [row for row in result.rows if row.needs_review and not row.failure]:
        wrong = sum(not row.is_correct for row in flagged)
        lines.append(f"Rows marked for review: {len(flagged):,}, of which {wrong:,} wrong.")
    cost = "unknown (the model has no price)" if result.cost is None else dollars(result.cost)
    usage = result.usage
    lines.append(f"Tokens: {usage.input_tokens:,} in, {usage.output_tokens:,} out. Cost: {cost}.")
    if result.from_journal:
        lines.append(
            f"Answers from the journal: {result.from_journal:,}. Their tokens and cost are not "
            "counted here; `fresh=True` measures the whole."
        )
    return lines


def sides_of(result: Evaluation | Comparison) -> dict[str, Evaluation]:
    """By title, which is empty if there is only one."""
    return (
        {"New": result.new, "Old": result.old} if isinstance(result, Comparison) else {"": result}
    )


def review_line(sides: dict[str, Evaluation]) -> str:
    lacking = [title.lower() for title, side in sides.items() if side.review_curve is None]
    if len(lacking) == len(sides):
        who = "The model" if len(sides) == 1 else "The models"
        return f"{who} gave no confidence, so there is no curve of errors against review."
    parts = [f"The {title} side gave no confidence, so it is left out here." for title in lacking]
    ranked = (side for side in sides.values() if side.review_curve)
    if any(row.confidence is None for side in ranked for row in side.rows):
        parts.append("Rows without a confidence are reviewed first.")
    return " ".join([*parts, "If a person puts right the least confident rows:"])


def verdict_line(comparison: Comparison) -> str:
    new, old = comparison.new, comparison.old
    points = f"{abs(comparison.difference) * 100:.1f} points"
    if new.failed or old.failed:
        return "No verdict: rows failed, so this is not a fair comparison."
    if not comparison.changes:
        return "Neither side is better: they gave the same answer on every row."
    if not comparison.difference:
        return "Neither side is better: they got as many rows right."
    ahead = f"new side ({new.name})" if comparison.difference > 0 else f"old side ({old.name})"
    where = " on these rows" if new.caveat else ""
    if comparison.better:
        return f"The {ahead} is better{where}, by {points}."
    if comparison.difference * comparison.like_difference < 0:
        return f"No verdict: the {ahead} leads by {points}, but only since the labels differ."
    return f"Neither side is clearly better. The {ahead} leads by {points}, which could be chance."


def comparison_lines(comparison: Comparison) -> list[str]:
    chance = f"= {comparison.p_value:.2g}" if comparison.p_value >= _LEAST_P else f"< {_LEAST_P}"
    lines = [
        f"New less old: {comparison.difference * 100:+.1f} points. Rows changed: "
        f"{len(comparison.changes):,} ({comparison.fixed:,} fixed, {comparison.broken:,} broken). "
        f"Exact sign test: p {chance}."
    ]
    if unlike := comparison.unlike:
        rest = comparison.like_difference
        lines.append(
            f"The sides have different labels. Apart from the {counted(len(unlike), 'row')} "
            f"with a label that only one has, new less old is {rest * 100:+.1f} points."
        )
    return lines


def _label_grid(result: Evaluation) -> Grid:
    """The worst first."""
    rows = [
        [label, _percent(own.f1), _percent(own.precision), _percent(own.recall), f"{own.support:,}"]
        for label, own in result.per_label.items()
        if own.support or own.given
    ]
    legend = "F1 joins precision (right when given) and recall (found when true)."
    return Grid(["label", "F1", "precision", "recall", "support"], rows, legend=legend)


def _confusion_grid(result: Evaluation) -> Grid:
    rows = [
        [each.truth or NO_LABEL, each.given or NO_LABEL, f"{each.count:,}"]
        for each in result.confusions
    ]
    return Grid(["true label", "taken for", "rows"], rows, names=2)


def review_grid(sides: dict[str, Evaluation]) -> Grid:
    header, rows = ["reviewed"], [[f"{percent}%"] for percent in _REVIEWED_PERCENTS]
    for title, side in sides.items():
        if curve := side.review_curve:
            header += [
                f"{title} {name}".lower().strip() for name in ("error rate", "errors caught")
            ]
            for row, percent in zip(rows, _REVIEWED_PERCENTS, strict=True):
                row += [_percent(curve[percent].error_rate), _percent(curve[percent].errors_caught)]
    return Grid(header, rows if len(header) > 1 else [], names=0)


def findings(result: Evaluation | Comparison) -> dict[str, Grid]:
    """The tables that have any rows, by heading. What went wrong comes first."""
    if isinstance(result, Evaluation):
        grids = {
            "Worst labels": _label_grid(result),
            "Commonest confusions": _confusion_grid(result),
        }
    else:
        changes = map_reduce(result.changes, lambda change: change.effect)
        broken, fixed, wrong = (
            _change_grid(changes.get(effect, []), effect)
            for effect in ("broken", "fixed", "still wrong")
        )
        grids = {
            "Rows that changed from right to wrong (broken)": broken,
            "Labels that got worse": _loss_grid(result),
            **{f"{heading} of the new side": own for heading, own in findings(result.new).items()},
            "Rows that changed from wrong to right (fixed)": fixed,
            "Rows that changed, and are still wrong": wrong,
        }
    return {heading: grid for heading, grid in grids.items() if grid.rows}


def _change_grid(changes: list[Change], effect: str) -> Grid:
    # The side that is right would only repeat the true label.
    sides = {"broken": ["new"], "fixed": ["old"]}.get(effect, ["old", "new"])
    rows = [
        [str(c.number), _cell(c.truth), *(_cell(c.new if s == "new" else c.old) for s in sides)]
        for c in changes
    ]
    header = ["data row", "true label", *(f"{side} side gave" for side in sides)]
    return Grid(header, rows, names=len(header))


def _loss_grid(comparison: Comparison) -> Grid:
    """The true labels that have more broken rows than fixed ones, the greatest loss first."""
    broken = Counter(_cell(change.truth) for change in comparison.changes if change.is_broken)
    fixed = Counter(_cell(change.truth) for change in comparison.changes if change.is_fixed)
    losses = (broken - fixed).most_common()
    rows = [[label, f"{broken[label]:,}", f"{fixed[label]:,}"] for label, _ in losses]
    return Grid(["true label", "broken", "fixed"], rows)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _cell(labels: tuple[str, ...] | None) -> str:
    return FAILED if labels is None else label_cell(labels) or NO_LABEL
