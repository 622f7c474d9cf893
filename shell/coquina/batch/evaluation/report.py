"""An evaluation as one page that loads nothing and holds no input text."""

from html import escape

from coquina.batch.evaluation import wording
from coquina.batch.evaluation.comparison import Comparison
from coquina.batch.evaluation.curve_chart import curve_chart
from coquina.batch.evaluation.evaluation import Evaluation
from coquina.batch.evaluation.matrix_chart import matrix_chart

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
        changes = ["<h2>Rows that changed</h2>", _table(wording.change_grid(result))]
        verdict = _paragraph(wording.comparison_line(result), "score")
    else:
        sides, changes, verdict = {"": result}, [], ""
    main = next(iter(sides.values()))
    parts = [
        _HEAD,
        *(_summary(title, side) for title, side in sides.items()),
        verdict,
        "<h2>Errors against review</h2>",
        _paragraph(wording.review_line(main)),
        f'<div class="beside">{_curves(sides)}{_table(wording.review_grid(main))}</div>',
        "<h2>Confusion matrix</h2>",
        _paragraph("Rows are true labels, and columns the labels given. Blue is right, red wrong."),
        f'<div class="wide">{matrix_chart(main)}</div>',
        f'<div class="beside"><div><h2>By label</h2>{_table(wording.label_grid(main))}</div>',
        "<div><h2>Commonest confusions</h2>",
        _table(wording.confusion_grid(main, _MOST_CONFUSIONS)) or _paragraph("None."),
        "</div></div>",
        *changes,
        "</body></html>\n",
    ]
    return "\n".join(parts)


def _summary(title: str, side: Evaluation) -> str:
    headline = f"{title.capitalize()}: " * bool(title) + wording.accuracy_line(side)
    notes = "".join(map(_paragraph, wording.notes(side)))
    return _paragraph(headline, "score") + _paragraph(wording.failure_line(side), "failed") + notes


def _curves(sides: dict[str, Evaluation]) -> str:
    curves = {title: side.review_curve for title, side in sides.items() if side.review_curve}
    if not curves:
        return ""
    left = {title: [point.error_rate for point in own] for title, own in curves.items()}
    caught = {title: [point.errors_caught or 0 for point in own] for title, own in curves.items()}
    return curve_chart("Error rate", left) + curve_chart("Errors caught", caught)


def _paragraph(text: str, style: str = "") -> str:
    return text and f'<p class="{style}">{escape(text)}</p>'


def _table(grid: wording.Grid) -> str:
    def line(tag: str, cells: list[str]) -> str:
        starts = [tag] * grid.names + [f'{tag} class="figure"'] * (len(cells) - grid.names)
        written = (f"<{s}>{escape(cell)}</{tag}>" for s, cell in zip(starts, cells, strict=True))
        return f"<tr>{''.join(written)}</tr>\n"

    body = "".join(line("td", row) for row in grid.rows)
    return body and f"<table>{line('th', grid.header)}{body}</table>"
