"""Scores for each label, and which labels are taken for which."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

from coquina.batch.evaluation.rows import ScoredRow


@dataclass(frozen=True)
class LabelScore:
    """`support` rows truly have the label. A share of no rows is None."""

    support: int
    given: int
    correct: int
    failed: int
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class Confusion:
    """With several labels a row, `truth` is None for one too many, and `given` for one missed."""

    truth: str | None
    given: str | None
    count: int


def label_scores(labels: Iterable[str], rows: Sequence[ScoredRow]) -> dict[str, LabelScore]:
    support = Counter(label for row in rows for label in row.truth)
    given = Counter(label for row in rows for label in row.given or ())
    correct = Counter(label for row in rows for label in row.given or () if label in row.truth)
    failed = Counter(label for row in rows if row.failure for label in row.truth)
    return {
        label: LabelScore(
            support[label],
            given[label],
            correct[label],
            failed[label],
            precision=correct[label] / given[label] if given[label] else None,
            recall=correct[label] / support[label] if support[label] else None,
        )
        for label in dict.fromkeys([*labels, *support, *given])
    }


def confusions(rows: Iterable[ScoredRow]) -> list[Confusion]:
    """Commonest first. A failed row confuses nothing."""
    pairs: Counter[tuple[str | None, str | None]] = Counter()
    for row in rows:
        if row.given is not None and not row.is_correct:
            missed: list[str | None] = [label for label in row.truth if label not in row.given]
            extra: list[str | None] = [label for label in row.given if label not in row.truth]
            pairs.update(product(missed or [None], extra or [None]))
    return [Confusion(truth, given, count) for (truth, given), count in pairs.most_common()]
