"""What reviewing the most doubtful rows would catch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from coquina.batch.evaluation.rows import ScoredRow


@dataclass(frozen=True)
class ReviewPoint:
    """If a person puts right the most doubtful `reviewed`, `error_rate` of all rows stay wrong.

    `errors_caught` is None if there are no errors.
    """

    reviewed: float
    error_rate: float
    errors_caught: float | None


def review_curve(rows: Sequence[ScoredRow]) -> list[ReviewPoint] | None:
    """A point for each percent from 0 to 100, or None if no row has a confidence."""
    if all(row.confidence is None for row in rows):
        return None
    sizes = Counter(map(_rank, rows))
    wrong = Counter(_rank(row) for row in rows if not row.is_correct)
    errors, ranks = wrong.total(), sorted(sizes, reverse=True)
    points, passed, passed_errors = [], 0, 0
    for percent in range(101):
        reviewed = len(rows) * percent / 100
        while passed + sizes[ranks[-1]] < reviewed:
            rank = ranks.pop()
            passed, passed_errors = passed + sizes[rank], passed_errors + wrong[rank]
        # Rows that tie share their errors evenly, so the order of the file earns nothing.
        caught = passed_errors + wrong[ranks[-1]] * (reviewed - passed) / sizes[ranks[-1]]
        share = caught / errors if errors else None
        points.append(ReviewPoint(percent / 100, (errors - caught) / len(rows), share))
    return points


def _rank(row: ScoredRow) -> tuple[bool, bool, float]:
    return row.failure is None, row.confidence is not None, row.confidence or 0.0
