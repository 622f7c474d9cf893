"""An outcome as the cells that follow a row's own, in a file or a data frame."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from coquina.batch.overmasking import NOTHING_LEFT
from coquina.errors import Failure, FailureKind
from coquina.outcome import Outcome
from coquina.tables import TableError
from coquina.tables.frames import Frame

RESULT_COLUMNS = ("label", "status", "confidence", "source", "prompt_version", "note")
LABEL_SEPARATOR = ";"
STATUSES = ("ok", "review", "failed")


def status_of(outcome: Outcome[Any]) -> str:
    # A row without text is not the model's failure, but somebody should look at it.
    failure = outcome.failure
    if failure and failure.kind is not FailureKind.EMPTY_INPUT and failure != NOTHING_LEFT:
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


_NO_TEXT = Failure(FailureKind.EMPTY_INPUT, "The row has no text.")


def frame_items(frame: Frame, column: str | Sequence[str] | None, item_type: Any) -> list[Any]:
    if column is not None:
        # A column's name may be a number or a tuple.
        is_one = isinstance(column, str) or not isinstance(column, Iterable)
        return frame.texts([column] if is_one or str(column) in frame.header else list(column))
    if item_type in (None, str):
        return frame.texts([])
    from pydantic import TypeAdapter, ValidationError

    fields = getattr(item_type, "model_fields", {})
    defaulted = {field.alias or name for name, field in fields.items() if not field.is_required()}
    records = [
        {name: cell for name, cell in record.items() if cell is not None or name not in defaulted}
        for record in frame.records()
    ]
    try:
        rows: Any = list.__class_getitem__(item_type)
        items: list[Any] = TypeAdapter(rows).validate_python(records)
        return items
    except ValidationError as invalid:
        problem = invalid.errors()[0]
    row, *field = problem["loc"][:2]
    raise TableError(
        f"Row {row} of the frame is not an item: {' '.join(map(str, field))} {problem['type']}."
    )


def with_results(frame: Frame, outcomes: list[Outcome[Any]], value_column: str) -> Any:
    from pydantic_core import to_jsonable_python

    # What a model makes of a missing cell is no answer.
    rows = [
        result_values(replace(one, failure=_NO_TEXT, needs_review=True) if one.item == "" else one)
        for one in outcomes
    ]
    names = (value_column, *RESULT_COLUMNS[1:])
    columns = {name: [row[index] for row in rows] for index, name in enumerate(names)}
    columns[value_column] = to_jsonable_python(columns[value_column])
    return frame.extended(columns)
