"""A classifier's answers beside the true labels. It holds no input text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from coquina.batch.evaluation.comparison import Comparison
from coquina.batch.evaluation.per_label import Confusion, LabelScore, confusions, label_scores
from coquina.batch.evaluation.review_curve import ReviewPoint, review_curve
from coquina.batch.evaluation.rows import ScoredRow
from coquina.batch.evaluation.statistics import wilson_interval
from coquina.usage import Usage


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """`usage` and `cost` (US dollars, None if unknown) leave out the answers `from_journal`."""

    name: str
    rows: Sequence[ScoredRow] = field(repr=False)
    labels: Sequence[str] = field(repr=False)
    multi: bool
    skipped: int
    examples_left_out: int
    usage: Usage
    cost: float | None

    @cached_property
    def correct(self) -> int:
        return sum(row.is_correct for row in self.rows)

    @property
    def accuracy(self) -> float:
        """A failed row is wrong, and so is one whose several labels do not all match."""
        return self.correct / len(self.rows)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson interval of the accuracy."""
        return wilson_interval(self.correct, len(self.rows))

    @cached_property
    def failures(self) -> Counter[str]:
        """How many rows failed, by the kind of failure."""
        return Counter(str(row.failure.kind) for row in self.rows if row.failure)

    @property
    def failed(self) -> int:
        return self.failures.total()

    @property
    def from_journal(self) -> int:
        return sum(row.source == "cache" for row in self.rows)

    @cached_property
    def per_label(self) -> dict[str, LabelScore]:
        return label_scores(self.labels, self.rows)

    @cached_property
    def confusions(self) -> list[Confusion]:
        return confusions(self.rows)

    @cached_property
    def review_curve(self) -> list[ReviewPoint] | None:
        return review_curve(self.rows)

    def compare(self, other: Evaluation) -> Comparison:
        """Take this as the new and `other` as the old."""
        return Comparison(new=self, old=other)

    def label_value(self, labels: tuple[str, ...] | None) -> str | list[str] | None:
        """Return a row's labels in the form of the classifier's value."""
        return None if labels is None else list(labels) if self.multi else labels[0]

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "accuracy": self.accuracy,
            "interval": list(self.interval),
            "rows": len(self.rows),
            "correct": self.correct,
            "failed": self.failed,
            "failures": dict(self.failures),
            "skipped": self.skipped,
            "examples_left_out": self.examples_left_out,
            "from_journal": self.from_journal,
            "usage": asdict(self.usage),
            "cost": self.cost,
            "per_label": {label: asdict(score) for label, score in self.per_label.items()},
            "confusions": [asdict(each) for each in self.confusions],
            "review_curve": self.review_curve and [asdict(point) for point in self.review_curve],
        }
