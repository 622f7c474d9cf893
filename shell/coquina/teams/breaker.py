"""Spares a step that keeps failing."""

from collections import Counter
from time import monotonic

from coquina.errors import Failure, FailureKind

_REST_SECONDS = 30
# These say something about one input, and nothing about the agent.
_NOT_ITS_FAULT = {
    FailureKind.BLOCKED,
    FailureKind.EMPTY_INPUT,
    FailureKind.BUDGET,
    FailureKind.NO_ROUTE,
}


class StepBreaker:
    """Rests a step, for one client, after it has failed `limit` times in a row."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._failures: Counter[tuple[str | None, str]] = Counter()
        self._failed_at: dict[tuple[str | None, str], float] = {}

    def refusal(self, client: str | None, step: str) -> Failure | None:
        key = client, step
        if self._failures[key] < self._limit or monotonic() - self._failed_at[key] > _REST_SECONDS:
            return None
        message = f"It failed {self._limit} times in a row, so it rests for {_REST_SECONDS} s."
        return Failure(FailureKind.UNAVAILABLE, message)

    def note(self, client: str | None, step: str, failure: Failure | None) -> None:
        if failure is None:
            self._failures.pop((client, step), None)
        elif failure.kind not in _NOT_ITS_FAULT:
            self._failed_at[client, step] = monotonic()
            self._failures[client, step] += 1
