"""A row with a known label, before and after it is answered."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from coquina.batch.decisions import text_digest
from coquina.errors import Failure
from coquina.loop.items import as_text
from coquina.outcome import Outcome, Source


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
