"""The sentences and tables that the terminal and the report share."""

from typing import NamedTuple

from coquina.batch.evaluation.comparison import Comparison
from coquina.batch.evaluation.evaluation import Evaluation
from coquina.batch.result_columns import label_cell
from coquina.cost.prices import dollars

NO_LABEL = "(none)"
FAILED = "(failed)"

_REVIEWED_PERCENTS = (0, 5, 10, 20, 30, 50)
_SIGNIFICANCE = 0.05


class Grid(NamedTuple):
    """A table whose first `names` columns are text, and the rest figures."""

    header: list[str]
    rows: list[list[str]]
    names: int = 1


def accuracy_line(result: Evaluation) -> str:
    low, high = result.interval
    return (
        f"{'Exact-match accuracy' if result.multi else 'Accuracy'} ({result.name}): "
        f"{result.accuracy:.1%}, {result.correct:,} of {len(result.rows):,} "
        f"(95% interval {low:.1%} to {high:.1%})."
    )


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
            "counted here; --fresh measures the whole."
        )
    return lines


def review_line(result: Evaluation) -> str:
    if result.review_curve is None:
        return "The model gave no confidence, so there is no curve of errors against review."
    line = "If a person puts right the least confident rows:"
    if unranked := sum(row.confidence is None for row in result.rows):
        return f"Rows without a confidence ({unranked:,}) are reviewed first. {line}"
    return line


def comparison_line(comparison: Comparison) -> str:
    if comparison.new.failed or comparison.old.failed:
        verdict = "Rows failed, so this is not a fair comparison."
    elif comparison.p_value < _SIGNIFICANCE:
        verdict = "That is unlikely to be chance."
    else:
        verdict = "That could be chance."
    return (
        f"New less old: {comparison.difference * 100:+.1f} points. Rows changed: "
        f"{len(comparison.changes):,} ({comparison.fixed:,} fixed, {comparison.broken:,} broken). "
        f"Exact sign test: p = {comparison.p_value:.2g}. {verdict}"
    )


def label_grid(result: Evaluation) -> Grid:
    rows = [
        [label, _percent(score.precision), _percent(score.recall), f"{score.support:,}"]
        for label, score in result.per_label.items()
        if score.support or score.given
    ]
    return Grid(["label", "precision", "recall", "support"], rows)


def confusion_grid(result: Evaluation, most: int) -> Grid:
    rows = [
        [each.truth or NO_LABEL, each.given or NO_LABEL, f"{each.count:,}"]
        for each in result.confusions[:most]
    ]
    return Grid(["true label", "taken for", "rows"], rows, names=2)


def review_grid(result: Evaluation) -> Grid:
    curve = result.review_curve
    points = [curve[percent] for percent in _REVIEWED_PERCENTS] if curve else []
    rows = [[f"{p.reviewed:.0%}", f"{p.error_rate:.1%}", _percent(p.errors_caught)] for p in points]
    return Grid(["reviewed", "error rate", "errors caught"], rows, names=0)


def change_grid(comparison: Comparison, most: int | None = None) -> Grid:
    rows = [
        [str(c.number), _cell(c.old), _cell(c.new), _cell(c.truth), c.effect]
        for c in comparison.changes[:most]
    ]
    return Grid(["data row", "old", "new", "true", "effect"], rows, names=5)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _cell(labels: tuple[str, ...] | None) -> str:
    return FAILED if labels is None else label_cell(labels) or NO_LABEL
