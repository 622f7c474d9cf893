"""An evaluation in words, tables and charts. None of it holds an input's text."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from coquina.batch.columns import label_cell
from coquina.batch.evaluation.scores import Comparison, Evaluation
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
            "counted here; `fresh=True` measures the whole."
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


_WIDTH, _HEIGHT, _LEFT, _TOP = 360, 220, 50, 34
_TICKS = 5
_COLOURS = ("#2b8cbe", "#8c6d31")


def curve_chart(title: str, curves: Mapping[str, Sequence[float]]) -> str:
    """Each curve has evenly spaced values. A dashed line shows the first, reviewed at random."""
    highest = max(max(values) for values in curves.values())
    ceiling = max(1, math.ceil(round(highest * 100 / _TICKS, 6))) * _TICKS / 100

    def line(values: Sequence[float], style: str) -> str:
        step = _WIDTH / (len(values) - 1)
        points = " ".join(
            f"{_LEFT + n * step:.1f},{_TOP + _HEIGHT * (1 - value / ceiling):.1f}"
            for n, value in enumerate(values)
        )
        return f'<polyline points="{points}" fill="none" {style}/>'

    parts = [f'<text x="{_LEFT}" y="16" font-weight="600" font-size="14">{title}</text>']
    for tick in range(_TICKS + 1):
        share = tick / _TICKS
        parts += [
            line([share * ceiling] * 2, 'stroke="#e3e3e3"'),
            f'<text x="{_LEFT - 6}" y="{_TOP + _HEIGHT * (1 - share) + 4:.0f}" '
            f'text-anchor="end">{share * ceiling:.0%}</text>',
            f'<text x="{_LEFT + _WIDTH * share:.0f}" y="{_TOP + _HEIGHT + 18}" '
            f'text-anchor="middle">{share:.0%}</text>',
        ]
    first = next(iter(curves.values()))
    parts.append(line([first[0], first[-1]], 'stroke="#888" stroke-dasharray="4 4"'))
    for place, (name, values) in enumerate(curves.items()):
        parts += [
            line(values, f'stroke="{_COLOURS[place]}" stroke-width="2"'),
            f'<text x="{_LEFT + _WIDTH - 40 * place}" y="16" text-anchor="end" '
            f'fill="{_COLOURS[place]}">{name}</text>',
        ]
    parts.append(
        f'<text x="{_LEFT + _WIDTH // 2}" y="{_TOP + _HEIGHT + 38}" text-anchor="middle">'
        "share reviewed (dashed: at random)</text>"
    )
    return (
        f'<svg width="{_LEFT + _WIDTH + 24}" height="{_TOP + _HEIGHT + 46}" font-size="12" '
        f'role="img" aria-label="{title}">{"".join(parts)}</svg>'
    )


_LONGEST_NAME = 34
_LETTER_WIDTH = 6.2
_RIGHT, _WRONG = "#2b8cbe", "#e34a33"


def matrix_chart(result: Evaluation) -> str:
    scores = {name: own for name, own in result.per_label.items() if own.support or own.given}
    counts = {(name, name): own.correct for name, own in scores.items()}
    counts |= {(name, FAILED): own.failed for name, own in scores.items()}
    counts |= {(c.truth or NO_LABEL, c.given or NO_LABEL): c.count for c in result.confusions}
    counts = {pair: count for pair, count in counts.items() if count}
    down = list(dict.fromkeys([*scores, *(truth for truth, _ in counts)]))
    across = list(dict.fromkeys([*scores, *(given for _, given in counts)]))
    cell = max(14, min(44, 700 // (len(across) or 1)))
    gutter = round(min(max(map(len, down + across), default=0), _LONGEST_NAME) * _LETTER_WIDTH) + 14
    tops = {name: gutter + place * cell for place, name in enumerate(down)}
    lefts = {name: gutter + place * cell for place, name in enumerate(across)}
    width, height = gutter + cell * len(across), gutter + cell * len(down)

    # Stripes lead the eye from a far cell to its two names.
    parts = [_stripe(0, tops[name], width, cell) for name in down[::2]]
    parts += [_stripe(lefts[name], 0, cell, height) for name in across[::2]]
    for name, top in tops.items():
        parts.append(_name(name, f'x="{gutter - 5}" y="{top + cell / 2}" text-anchor="end"'))
    for name, left in lefts.items():
        parts.append(
            _name(name, f'transform="translate({left + cell / 2} {gutter - 5}) rotate(-90)"')
        )
    for (truth, given), count in counts.items():
        support = scores[truth].support if truth in scores else len(result.rows)
        strength = 0.12 + 0.68 * min(count / support, 1) ** 0.5
        x, y = lefts[given], tops[truth]
        shown = str(count) if count < 1000 else f"{count / 1000:.0f}k"
        size = min(12, cell * 0.7, cell * 1.6 / len(shown))
        parts.append(
            f"<g><title>{escape(truth)} → {escape(given)}: {count:,}</title>"
            f'<rect x="{x}" y="{y}" width="{cell}" height="{cell}" '
            f'fill="{_RIGHT if truth == given else _WRONG}" opacity="{strength:.2f}"/>'
            f'<text x="{x + cell / 2}" y="{y + cell / 2}" text-anchor="middle" '
            f'font-size="{size:.1f}">{shown}</text></g>'
        )
    return (
        f'<svg width="{width}" height="{height}" font-size="11" dominant-baseline="central" '
        f'role="img" aria-label="Confusion matrix">{"".join(parts)}</svg>'
    )


def _stripe(x: int, y: int, width: int, height: int) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" opacity=".04"/>'


def _name(name: str, position: str) -> str:
    half = _LONGEST_NAME // 2
    # Long labels often share their start or their end.
    short = name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"
    return f"<text {position}><title>{escape(name)}</title>{escape(short)}</text>"


_MOST_CONFUSIONS = 25
_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Coquina evaluation</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; margin: 2rem }
h2 { margin: 2rem 0 .5rem; font-size: 1.15rem }
p { margin: .3rem 0 }
.score { font-size: 1.25rem; font-weight: 600; margin-top: 1rem }
.failed { background: #fde3df; border-left: 4px solid #e34a33; padding: .5rem .8rem }
.beside { display: flex; flex-wrap: wrap; gap: 0 2.5rem; align-items: flex-start }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .7rem; text-align: left; border-bottom: 1px solid #e3e3e3 }
.figure { text-align: right }
</style></head><body><h1>Coquina evaluation</h1>"""


def html_report(result: Evaluation | Comparison) -> str:
    """For a comparison, the matrix and the scores by label are those of the new side."""
    if isinstance(result, Comparison):
        sides = {"new": result.new, "old": result.old}
        changes = ["<h2>Rows that changed</h2>", _table(change_grid(result))]
        verdict = _paragraph(comparison_line(result), "score")
    else:
        sides, changes, verdict = {"": result}, [], ""
    main = next(iter(sides.values()))
    parts = [
        _HEAD,
        *(_summary(title, side) for title, side in sides.items()),
        verdict,
        "<h2>Errors against review</h2>",
        _paragraph(review_line(main)),
        f'<div class="beside">{_curves(sides)}{_table(review_grid(main))}</div>',
        "<h2>Confusion matrix</h2>",
        _paragraph("Rows are true labels, and columns the labels given. Blue is right, red wrong."),
        f'<div class="wide">{matrix_chart(main)}</div>',
        f'<div class="beside"><div><h2>By label</h2>{_table(label_grid(main))}</div>',
        "<div><h2>Commonest confusions</h2>",
        _table(confusion_grid(main, _MOST_CONFUSIONS)) or _paragraph("None."),
        "</div></div>",
        *changes,
        "</body></html>\n",
    ]
    return "\n".join(parts)


def _summary(title: str, side: Evaluation) -> str:
    headline = f"{title.capitalize()}: " * bool(title) + accuracy_line(side)
    below = "".join(map(_paragraph, notes(side)))
    return _paragraph(headline, "score") + _paragraph(failure_line(side), "failed") + below


def _curves(sides: dict[str, Evaluation]) -> str:
    curves = {title: side.review_curve for title, side in sides.items() if side.review_curve}
    if not curves:
        return ""
    left = {title: [point.error_rate for point in own] for title, own in curves.items()}
    caught = {title: [point.errors_caught or 0 for point in own] for title, own in curves.items()}
    return curve_chart("Error rate", left) + curve_chart("Errors caught", caught)


def _paragraph(text: str, style: str = "") -> str:
    return text and f'<p class="{style}">{escape(text)}</p>'


def _table(grid: Grid) -> str:
    def line(tag: str, cells: list[str]) -> str:
        starts = [tag] * grid.names + [f'{tag} class="figure"'] * (len(cells) - grid.names)
        written = (f"<{s}>{escape(cell)}</{tag}>" for s, cell in zip(starts, cells, strict=True))
        return f"<tr>{''.join(written)}</tr>\n"

    body = "".join(line("td", row) for row in grid.rows)
    return body and f"<table>{line('th', grid.header)}{body}</table>"
