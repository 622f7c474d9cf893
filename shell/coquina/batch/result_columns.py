"""An outcome as the cells that follow a row's own."""

from collections.abc import Sequence
from typing import Any

from coquina.errors import FailureKind
from coquina.outcome import Outcome

RESULT_COLUMNS = ("label", "status", "confidence", "source", "prompt_version", "note")
LABEL_SEPARATOR = ";"
STATUSES = ("ok", "review", "failed")


def status_of(outcome: Outcome[Any]) -> str:
    # A row without text is not the model's failure, but somebody should look at it.
    if outcome.failure and outcome.failure.kind is not FailureKind.EMPTY_INPUT:
        return "failed"
    return "review" if outcome.needs_review else "ok"


def result_values(outcome: Outcome[Any]) -> list[Any]:
    """A failed row has no value, since a fallback would look like an answer."""
    status, version = status_of(outcome), outcome.prompt_version
    if outcome.failure:
        return [None, status, None, "", version, str(outcome.failure)]
    return [
        outcome.value,
        status,
        outcome.confidence,
        outcome.source,
        version,
        outcome.review_reason,
    ]


def result_cells(outcome: Outcome[Any]) -> list[str]:
    label, status, confidence, *rest = result_values(outcome)
    return [label_cell(label), status, "" if confidence is None else f"{confidence:.3f}", *rest]


def label_cell(value: str | Sequence[str] | None) -> str:
    return value if isinstance(value, str) else f"{LABEL_SEPARATOR} ".join(value or ())
