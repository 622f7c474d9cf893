"""An evaluation as one HTML page, which loads nothing and runs no script."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from coquina.batch.evaluation import report
from coquina.batch.evaluation.report import FAILED, NO_LABEL, Grid
from coquina.batch.evaluation.scores import Comparison, Evaluation

_FIRST_ROWS = 10
_STYLE = """
:root {
  color-scheme: light dark;
  --page: #f6f4ef; --card: #fff; --ink: #22282b; --quiet: #5c666b; --line: #dcd8cd;
  --accent: #0f6b68; --warn: #7a4b00; --warn-tint: #fbeed3; --bad: #9c2a1e; --bad-tint: #fbe5e1;
  --old: #a9690a; --right: #2b8cbe; --wrong: #e34a33;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #15191b; --card: #1e2427; --ink: #e7e9e8; --quiet: #a0abaf; --line: #364044;
    --accent: #66cbc3; --warn: #f0c674; --warn-tint: #3a3018; --bad: #ffaa9e; --bad-tint: #42211d;
    --old: #f0c674;
  }
}
* { box-sizing: border-box; margin: 0 }
body {
  max-width: 80rem; margin: auto; padding: 1.25rem clamp(.5rem, 2.5vw, 1.75rem) 2rem;
  background: var(--page); color: var(--ink); font: 15px/1.45 system-ui, sans-serif;
}
main { display: flex; flex-wrap: wrap; gap: 1rem; margin-top: .75rem }
section {
  flex: 1 1 30rem; min-width: 0; padding: 1rem clamp(.6rem, 2vw, 1.25rem);
  border: 1px solid var(--line); border-radius: .75rem; background: var(--card);
}
section.whole { flex-basis: 100% }
section > * + * { margin-top: .4rem }
h1 { color: var(--accent); font-size: 1.1rem }
h1 span { margin-inline-start: .5rem; color: var(--ink); font-weight: 400 }
h2 { font-size: 1.05rem }
h1, p { overflow-wrap: anywhere }
.verdict { font-size: clamp(1.1rem, 2.6vw, 1.4rem); font-weight: 600; line-height: 1.3 }
.quiet { color: var(--quiet); font-size: .875rem }
.failed, .caveat { padding: .5rem .8rem; border-radius: .5rem }
.failed { background: var(--bad-tint); color: var(--bad) }
.caveat { background: var(--warn-tint); color: var(--warn) }
.beside { display: flex; flex-wrap: wrap; gap: .5rem 1.5rem; align-items: flex-start }
.beside > svg { max-width: 100%; height: auto }
.beside > .wide { flex: 1 1 17rem }
.wide { overflow-x: auto }
.wide > svg { max-width: max(100%, 60rem); height: auto }
svg { fill: currentColor }
table { width: 100%; border-collapse: collapse; font-size: .9rem }
th, td { padding: .2rem .4rem; text-align: left; border-bottom: 1px solid var(--line) }
th { color: var(--quiet); font-weight: 500 }
.figure { text-align: right }
td.figure { white-space: nowrap; font-variant-numeric: tabular-nums }
summary { color: var(--accent); cursor: pointer; font-size: .9rem }
.long:has(details[open]) > .wide { display: none }
.long details { margin-top: .4rem }
"""


def html_report(result: Evaluation | Comparison) -> str:
    """Return a page with the verdict, then the worst labels and confusions, then the charts.

    For a comparison, the matrix and the scores by label are those of the new side.
    """
    return page((result.new if isinstance(result, Comparison) else result).file, sections(result))


def sections(result: Evaluation | Comparison) -> list[str]:
    sides = report.sides_of(result)
    main, whose = (
        (result.new, " of the new side") if isinstance(result, Comparison) else (result, "")
    )
    legend = "Rows are true labels, the worst first, and columns the labels given."
    return [
        section("", *_verdict(result), is_whole=True),
        *(
            section(heading, _long(grid), paragraph(grid.legend, "quiet"))
            for heading, grid in report.findings(result).items()
        ),
        section(
            "Errors against review",
            paragraph(report.review_line(sides)),
            f'<div class="beside">{table(report.review_grid(sides))}{_curves(sides)}</div>',
            is_whole=True,
        ),
        section(
            f"Confusion matrix{whose}",
            paragraph(f"{legend} Blue is right, red wrong."),
            f'<div class="wide">{matrix_chart(main)}</div>',
            is_whole=True,
        ),
    ]


def _verdict(result: Evaluation | Comparison) -> list[str]:
    if isinstance(result, Evaluation):
        return [
            paragraph(report.accuracy_line(result), "verdict"),
            paragraph(result.caveat, "caveat"),
            paragraph(report.failure_line(result), "failed"),
            paragraph(" ".join(report.notes(result)), "quiet"),
        ]
    parts = [
        paragraph(report.verdict_line(result), "verdict"),
        paragraph(result.new.caveat, "caveat"),
    ]
    for title, side in report.sides_of(result).items():
        parts += [
            f"<p><b>{title}:</b> {escape(report.accuracy_line(side))}</p>",
            paragraph(report.failure_line(side), "failed"),
            paragraph(" ".join(report.notes(side)), "quiet"),
        ]
    return [*parts, *map(paragraph, report.comparison_lines(result))]


def page(file: str, parts: Iterable[str]) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Coquina evaluation {escape(file)}</title><style>{_STYLE}</style></head><body>",
            f"<h1>Coquina evaluation <span>{escape(file)}</span></h1><main>",
            *parts,
            "</main></body></html>\n",
        ]
    )


def section(heading: str, *parts: str, is_whole: bool = False) -> str:
    """`parts` are HTML. Unless it `is_whole`, it shares a wide window with its neighbour."""
    title = heading and f"<h2>{escape(heading)}</h2>"
    return f'<section class="{"whole" * is_whole}">{title}{"".join(parts)}</section>'


def paragraph(text: str, style: str = "") -> str:
    return text and f'<p class="{style}">{escape(text)}</p>'


def table(grid: Grid) -> str:
    def line(tag: str, cells: list[str]) -> str:
        names = (_text_cell(tag, escape(cell)) for cell in cells[: grid.names])
        figures = (f'<{tag} class="figure">{escape(cell)}</{tag}>' for cell in cells[grid.names :])
        return f"<tr>{''.join([*names, *figures])}</tr>\n"

    body = "".join(line("td", row) for row in grid.rows)
    return body and f'<div class="wide"><table>{line("th", grid.header)}{body}</table></div>'


def _text_cell(tag: str, html: str) -> str:
    """A long label may break after an underscore. Its title keeps it whole, for a search."""
    title = f' title="{html}"' if "_" in html else ""
    return f"<{tag}{title}>{html.replace('_', '_<wbr>')}</{tag}>"


def _long(grid: Grid) -> str:
    """The first rows, and all of them at a click."""
    if len(grid.rows) <= _FIRST_ROWS:
        return table(grid)
    first = table(grid._replace(rows=grid.rows[:_FIRST_ROWS]))
    whole = f"<details><summary>All {len(grid.rows):,}</summary>{table(grid)}</details>"
    return f'<div class="long">{first}{whole}</div>'


def _curves(sides: dict[str, Evaluation]) -> str:
    curves = {title: side.review_curve for title, side in sides.items() if side.review_curve}
    if not curves:
        return ""
    left = {title: [point.error_rate for point in own] for title, own in curves.items()}
    caught = {title: [point.errors_caught or 0 for point in own] for title, own in curves.items()}
    return curve_chart("Error rate", left) + curve_chart("Errors caught", caught)


_WIDTH, _HEIGHT, _LEFT, _TOP = 300, 180, 50, 34
_TICKS = 5
_COLOURS = {"": "var(--accent)", "New": "var(--accent)", "Old": "var(--old)"}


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
            line([share * ceiling] * 2, 'stroke="var(--line)"'),
            f'<text x="{_LEFT - 6}" y="{_TOP + _HEIGHT * (1 - share) + 4:.0f}" '
            f'text-anchor="end">{share * ceiling:.0%}</text>',
            f'<text x="{_LEFT + _WIDTH * share:.0f}" y="{_TOP + _HEIGHT + 18}" '
            f'text-anchor="middle">{share:.0%}</text>',
        ]
    first = next(iter(curves.values()))
    parts.append(line([first[0], first[-1]], 'stroke="var(--quiet)" stroke-dasharray="4 4"'))
    for place, (name, values) in enumerate(curves.items()):
        parts += [
            line(values, f'stroke="{_COLOURS[name]}" stroke-width="2"'),
            f'<text x="{_LEFT + _WIDTH - 40 * place}" y="16" text-anchor="end" '
            f'fill="{_COLOURS[name]}">{name}</text>',
        ]
    parts.append(
        f'<text x="{_LEFT + _WIDTH // 2}" y="{_TOP + _HEIGHT + 38}" text-anchor="middle">'
        "share reviewed (dashed: at random)</text>"
    )
    width, height = _LEFT + _WIDTH + 24, _TOP + _HEIGHT + 46
    return (
        f'<svg width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-size="12" '
        f'role="img" aria-label="{title}">{"".join(parts)}</svg>'
    )


_LONGEST_NAME = 34
_LETTER_WIDTH = 6.2
_RIGHT, _WRONG = "var(--right)", "var(--wrong)"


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
        f'<svg width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-size="11" dominant-baseline="central" '
        f'role="img" aria-label="Confusion matrix">{"".join(parts)}</svg>'
    )


def _stripe(x: int, y: int, width: int, height: int) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" opacity=".04"/>'


def _name(name: str, position: str) -> str:
    half = _LONGEST_NAME // 2
    # Long labels often share their start or their end.
    short = name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"
    return f"<text {position}><title>{escape(name)}</title>{escape(short)}</text>"
