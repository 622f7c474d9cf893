"""How far a count on a sample can be trusted.

Rank the unasked rows from surest to least sure, ask a random sample of them, and answer locally
down to just before the sample's (x + 1)th disagreement. That leaves more than `allowed` wrong rows
only if the sample holds at most x of the first `allowed + x + 1` disagreements, and the chance of
that is hypergeometric whatever the rows, the student or the teacher are like.
"""

import math
from math import exp, lgamma


def chance_of_at_least(heads: int, tails: int) -> float:
    """The chance of so many heads or more, in as many tosses of a fair coin."""
    tosses, ways, total = heads + tails, 1, 0
    for count in range(tails + 1):
        total += ways
        ways = ways * (tosses - count) // (count + 1)
    return total / (1 << tosses)


_Z_95 = 1.959964


def wilson_interval(correct: float, total: float) -> tuple[float, float]:
    """The 95% interval of a share. Unlike the normal one, it holds near 0 and 1."""
    share, spread = correct / total, _Z_95**2 / total
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return 0.0 if not correct else centre - half, 1.0 if correct == total else centre + half


def sign_test(wins: int, losses: int) -> float:
    """The exact chance that a fair coin gives a split at least this uneven, either way."""
    return min(1.0, 2 * chance_of_at_least(max(wins, losses), min(wins, losses)))


def tolerated_disagreements(rows: int, sampled: int, allowed: int, risk: float) -> int:
    """Return the largest such x whose chance is at most `risk`, or -1 if there is none."""
    tolerated = -1
    while tolerated < sampled:
        seen = tolerated + 1
        wrong = allowed + seen + 1
        if wrong <= rows and _chance_of_at_most(seen, rows, wrong, sampled) > risk:
            break
        tolerated = seen
    return tolerated


def _chance_of_at_most(seen: int, rows: int, wrong: int, sampled: int) -> float:
    total = _log_ways(rows, sampled)
    return sum(
        exp(_log_ways(wrong, count) + _log_ways(rows - wrong, sampled - count) - total)
        for count in range(max(0, sampled + wrong - rows), min(seen, sampled) + 1)
    )


def _log_ways(size: int, chosen: int) -> float:
    return lgamma(size + 1) - lgamma(chosen + 1) - lgamma(size - chosen + 1)
