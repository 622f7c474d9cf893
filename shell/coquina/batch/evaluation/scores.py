"""A classifier's answers beside the true labels. It holds no input text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal, NamedTuple

from coquina.batch.decisions import text_digest
from coquina.batch.statistics import sign_test, wilson_interval
from coquina.errors import ConfigurationError, Failure
from coquina.loop.items import as_text
from coquina.outcome import Outcome, Source, Usage
from coquina.results.schema import fold

_SIGNIFICANCE = 0.05
_EFFECTS = ("broken", "fixed", "still wrong")


class KnownRow(NamedTuple):
    number: int
    item: Any
    truth: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ScoredRow:
    """`number` counts from 1, skipped rows included. `given` is None if the row failed."""

    number: int
    truth: tuple[str, ...]
    given: tuple[str, ...] | None
    confidence: float | None
    needs_review: bool
    source: Source
    failure: Failure | None
    digest: bytes = field(repr=False)

    @property
    def is_correct(self) -> bool:
        """Whether it was answered, with all the true labels and no other."""
        return self.given is not None and set(self.given) == set(self.truth)


def scored_rows(known: Iterable[KnownRow], outcomes: Iterable[Outcome[Any]]) -> list[ScoredRow]:
    return [
        ScoredRow(
            row.number,
            row.truth,
            _given(outcome),
            outcome.confidence,
            outcome.needs_review,
            outcome.source,
            outcome.failure,
            text_digest(as_text(row.item)),
        )
        for row, outcome in zip(known, outcomes, strict=True)
    ]


def _given(outcome: Outcome[Any]) -> tuple[str, ...] | None:
    if not outcome.ok:
        return None
    return (outcome.value,) if isinstance(outcome.value, str) else tuple(outcome.value)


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
        """One of "broken", "fixed" and "still wrong"."""
        return "fixed" if self.is_fixed else "broken" if self.is_broken else "still wrong"


@dataclass(frozen=True)
class Comparison:
    """Two evaluations of the same rows. `better` names the winner, if there is one."""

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
        """The rows that were answered differently: the broken, then the fixed, then the rest."""
        changes = (
            Change(new.number, old.given, new.given, new.truth, new.is_correct, old.is_correct)
            for new, old in zip(self.new.rows, self.old.rows, strict=True)
            if _folded(new.given) != _folded(old.given)
        )
        return sorted(changes, key=lambda change: _EFFECTS.index(change.effect))

    @property
    def fixed(self) -> int:
        """How many rows only the new side got right."""
        return sum(change.is_fixed for change in self.changes)

    @property
    def broken(self) -> int:
        """How many rows only the old side got right."""
        return sum(change.is_broken for change in self.changes)

    @property
    def difference(self) -> float:
        """The new accuracy less the old."""
        return (self.new.correct - self.old.correct) / len(self.new.rows)

    @property
    def p_value(self) -> float:
        """The two-sided exact sign test on the rows that only one side got right."""
        return sign_test(self.fixed, self.broken)

    @cached_property
    def unlike(self) -> list[Change]:
        """The fixed and broken rows that involve a label which only one side has."""
        shared = set(map(fold, self.new.labels)) & set(map(fold, self.old.labels))
        return [
            change
            for change in self.changes
            if change.is_fixed or change.is_broken
            if not shared.issuperset(
                map(fold, change.truth + (change.old or ()) + (change.new or ()))
            )
        ]

    @property
    def like_difference(self) -> float:
        """The `difference`, without what the `unlike` rows add to it."""
        gain = sum(change.is_fixed - change.is_broken for change in self.unlike)
        return (self.fixed - self.broken - gain) / len(self.new.rows)

    @property
    def better(self) -> Literal["new", "old"] | None:
        """The better side.

        None if the difference could be chance, if any row failed, or if the side that leads is
        behind on the labels that both have.
        """
        is_unfair = self.new.failed or self.old.failed or self.difference * self.like_difference < 0
        if is_unfair or self.p_value >= _SIGNIFICANCE:
            return None
        return "new" if self.difference > 0 else "old"

    def to_json(self) -> dict[str, Any]:
        """Return what `coquina eval --json` prints under "comparison"."""
        value = self.new.label_value
        return {
            "better": self.better,
            "against": self.old.to_json(),
            "difference": self.difference,
            "fixed": self.fixed,
            "broken": self.broken,
            "p_value": self.p_value,
            "unlike": len(self.unlike),
            "like_difference": self.like_difference,
            "changes": [
                {
                    "row": c.number,
                    "old": value(c.old),
                    "new": value(c.new),
                    "true": value(c.truth),
                    "effect": c.effect,
                }
                for c in self.changes
            ],
        }


def _identity(row: ScoredRow) -> object:
    return row.number, row.digest, _folded(row.truth)


def _folded(labels: tuple[str, ...] | None) -> set[str] | None:
    # Two versions of a prompt may spell or order the same labels differently.
    return None if labels is None else set(map(fold, labels))


@dataclass(frozen=True)
class LabelScore:
    """`support` rows truly have the label. A share of no rows is None."""

    support: int
    given: int
    correct: int
    failed: int
    precision: float | None
    recall: float | None

    @property
    def mistakes(self) -> int:
        """The rows that missed this label, and those that were wrongly given it."""
        return self.support + self.given - 2 * self.correct

    @property
    def f1(self) -> float | None:
        """Precision and recall in one figure, their harmonic mean."""
        return (
            2 * self.correct / (self.support + self.given) if self.support or self.given else None
        )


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
    scores = {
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
    return dict(sorted(scores.items(), key=lambda each: _merit(each[1])))


def _merit(score: LabelScore) -> tuple[bool, float, int]:
    return score.f1 is None, score.f1 or 0, -score.mistakes


def confusions(rows: Iterable[ScoredRow]) -> list[Confusion]:
    """Commonest first. A failed row confuses nothing."""
    pairs: Counter[tuple[str | None, str | None]] = Counter()
    for row in rows:
        if row.given is not None and not row.is_correct:
            missed: list[str | None] = [label for label in row.truth if label not in row.given]
            extra: list[str | None] = [label for label in row.given if label not in row.truth]
            pairs.update(product(missed or [None], extra or [None]))
    return [Confusion(truth, given, count) for (truth, given), count in pairs.most_common()]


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
    file: str = ""
    """The name of the file that was scored, without its folder."""
    caveat: str = ""
    """Why `accuracy` says little about other rows, or "" if no reason is known."""
    conflicts: int = 0
    """The rows that were left out, since people disagree on their label."""
    traits: Mapping[str, tuple[str, str]] = field(default_factory=dict, repr=False)
    """For telling two sides of one name apart: each setting's digest, and its words."""

    @cached_property
    def correct(self) -> int:
        """How many rows are right."""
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
        """How many rows got no answer."""
        return self.failures.total()

    @property
    def from_journal(self) -> int:
        """How many answers had been paid for before."""
        return sum(row.source == "cache" for row in self.rows)

    @cached_property
    def per_label(self) -> dict[str, LabelScore]:
        """The worst label first, by `f1`."""
        return label_scores(self.labels, self.rows)

    @cached_property
    def confusions(self) -> list[Confusion]:
        """The commonest first."""
        return confusions(self.rows)

    @cached_property
    def review_curve(self) -> list[ReviewPoint] | None:
        """A point for each percent reviewed, or None if no row has a confidence."""
        return review_curve(self.rows)

    def compare(self, other: Evaluation) -> Comparison:
        """Take this as the new and `other` as the old.

        If they have the same name, each side's name gains what differs between them.
        """
        if self.name != other.name:
            return Comparison(new=self, old=other)
        return Comparison(
            new=self._named_beside(other, "new"), old=other._named_beside(self, "old")
        )

    def _named_beside(self, other: Evaluation, side: str) -> Evaluation:
        parts = [
            f"{side} {trait}" if words == other.traits[trait][1] else words
            for trait, (digest, words) in self.traits.items()
            if trait in other.traits and digest != other.traits[trait][0]
        ]
        return replace(self, name=", ".join([self.name, *(parts or [f"{side} run"])]))

    def label_value(self, labels: tuple[str, ...] | None) -> str | list[str] | None:
        """Return a row's labels in the form of the classifier's value."""
        return None if labels is None else list(labels) if self.multi else labels[0]

    def to_json(self) -> dict[str, Any]:
        """Return the figures that `coquina eval --json` prints."""
        return {
            "name": self.name,
            "caveat": self.caveat,
            "accuracy": self.accuracy,
            "interval": list(self.interval),
            "rows": len(self.rows),
            "correct": self.correct,
            "failed": self.failed,
            "failures": dict(self.failures),
            "skipped": self.skipped,
            "conflicts": self.conflicts,
            "examples_left_out": self.examples_left_out,
            "from_journal": self.from_journal,
            "usage": asdict(self.usage),
            "cost": self.cost,
            "per_label": {
                label: asdict(score) | {"f1": score.f1} for label, score in self.per_label.items()
            },
            "confusions": [asdict(each) for each in self.confusions],
            "review_curve": self.review_curve and [asdict(point) for point in self.review_curve],
        }
