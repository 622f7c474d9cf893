"""Two evaluations of the same rows, row by row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from coquina.batch.evaluation.rows import ScoredRow
from coquina.batch.evaluation.statistics import sign_test
from coquina.errors import ConfigurationError
from coquina.results.conform import fold

if TYPE_CHECKING:
    from coquina.batch.evaluation.evaluation import Evaluation


@dataclass(frozen=True)
class Change:
    """A row that was answered differently. A side that failed is None."""

    number: int
    old: tuple[str, ...] | None
    new: tuple[str, ...] | None
    truth: tuple[str, ...]
    is_fixed: bool
    is_broken: bool

    @property
    def effect(self) -> str:
        return "fixed" if self.is_fixed else "broken" if self.is_broken else "still wrong"


@dataclass(frozen=True)
class Comparison:
    new: Evaluation
    old: Evaluation

    def __post_init__(self) -> None:
        if list(map(_identity, self.new.rows)) != list(map(_identity, self.old.rows)):
            raise ConfigurationError(
                "These evaluations scored different rows. Give both the same items and true "
                "labels, in the same order."
            )

    @cached_property
    def changes(self) -> list[Change]:
        return [
            Change(new.number, old.given, new.given, new.truth, new.is_correct, old.is_correct)
            for new, old in zip(self.new.rows, self.old.rows, strict=True)
            if _folded(new.given) != _folded(old.given)
        ]

    @property
    def fixed(self) -> int:
        return sum(change.is_fixed for change in self.changes)

    @property
    def broken(self) -> int:
        return sum(change.is_broken for change in self.changes)

    @property
    def difference(self) -> float:
        """The new accuracy less the old."""
        return (self.new.correct - self.old.correct) / len(self.new.rows)

    @property
    def p_value(self) -> float:
        """The two-sided exact sign test on the rows that only one side got right."""
        return sign_test(self.fixed, self.broken)

    def to_json(self) -> dict[str, Any]:
        value = self.new.label_value
        return {
            "against": self.old.to_json(),
            "difference": self.difference,
            "fixed": self.fixed,
            "broken": self.broken,
            "p_value": self.p_value,
            "changes": [
                {"row": c.number, "old": value(c.old), "new": value(c.new), "true": value(c.truth)}
                for c in self.changes
            ],
        }


def _identity(row: ScoredRow) -> object:
    return row.number, row.digest, _folded(row.truth)


def _folded(labels: tuple[str, ...] | None) -> set[str] | None:
    # Two versions of a prompt may spell or order the same labels differently.
    return None if labels is None else set(map(fold, labels))
