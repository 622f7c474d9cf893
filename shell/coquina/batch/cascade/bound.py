"""The exact bound behind the cascade's promise.

Rank the unasked rows from surest to least sure, ask a random sample of them, and answer locally
down to just before the sample's (x + 1)th disagreement. That leaves more than `allowed` wrong rows
only if the sample holds at most x of the first `allowed + x + 1` disagreements, and the chance of
that is hypergeometric whatever the rows, the student or the teacher are like.
"""

from math import exp, lgamma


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
