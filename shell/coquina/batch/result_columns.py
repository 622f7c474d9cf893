"""An outcome as the cells that follow a row's own."""

from typing import Any

from coquina.errors import FailureKind
from coquina.outcome import Outcome

RESULT_COLUMNS = ("label", "status", "confidence", "source", "prompt_version", "note")
STATUSES = ("ok", "review", "failed")


def status_of(outcome: Outcome[Any]) -> str:
    # A row without text is not the model's failure, but somebody should look at it.
    if outcome.failure and outcome.failure.kind is not FailureKind.EMPTY_INPUT:
        return "failed"
    return "review" if outcome.needs_review else "ok"


def result_cells(outcome: Outcome[Any]) -> list[str]:
    if outcome.failure:
        return ["", status_of(outcome), "", "", outcome.prompt_version, str(outcome.failure)]
    return [
        outcome.value,
        status_of(outcome),
        "" if outcome.confidence is None else f"{outcome.confidence:.2f}",
        outcome.source,
        outcome.prompt_version,
        outcome.review_reason,
    ]
