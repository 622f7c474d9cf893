"""How far a count on a sample can be trusted."""

import math

from coquina.batch.coin import chance_of_at_least

_Z_95 = 1.959964


def wilson_interval(correct: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share. Unlike the normal one, it holds near 0 and 1."""
    share, spread = correct / total, _Z_95**2 / total
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return 0.0 if not correct else centre - half, 1.0 if correct == total else centre + half


def sign_test(wins: int, losses: int) -> float:
    """The exact chance that a fair coin gives a split at least this uneven, either way."""
    return min(1.0, 2 * chance_of_at_least(max(wins, losses), min(wins, losses)))
