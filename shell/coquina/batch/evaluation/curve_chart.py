"""A share against the share of rows reviewed, as SVG."""

import math
from collections.abc import Mapping, Sequence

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
