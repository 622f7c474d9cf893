"""The confusion matrix as SVG. It grows with the labels, so that their names stay legible."""

from html import escape

from coquina.batch.evaluation.evaluation import Evaluation
from coquina.batch.evaluation.wording import FAILED, NO_LABEL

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
