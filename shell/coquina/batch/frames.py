"""A data frame's rows as items, and outcomes as its new columns."""

from collections.abc import Sequence
from typing import Any

from coquina.batch.result_columns import RESULT_COLUMNS, result_values
from coquina.outcome import Outcome
from coquina.tables import TableError
from coquina.tables.frames import Frame


def frame_items(frame: Frame, column: str | Sequence[str] | None, item_type: Any) -> list[Any]:
    if column is not None or item_type in (None, str):
        names = column if isinstance(column, list | tuple) else [] if column is None else [column]
        return frame.texts(names)
    from pydantic import TypeAdapter, ValidationError

    try:
        rows: Any = list.__class_getitem__(item_type)
        items: list[Any] = TypeAdapter(rows).validate_python(frame.records())
        return items
    except ValidationError as invalid:
        problem = invalid.errors()[0]
    row, *field = problem["loc"][:2]
    raise TableError(
        f"Row {row} of the frame is not an item: {' '.join(map(str, field))} {problem['type']}."
    )


def with_results(frame: Frame, outcomes: list[Outcome[Any]], value_column: str) -> Any:
    from pydantic_core import to_jsonable_python

    rows = [result_values(outcome) for outcome in outcomes]
    names = (value_column, *RESULT_COLUMNS[1:])
    columns = {name: [row[index] for row in rows] for index, name in enumerate(names)}
    columns[value_column] = to_jsonable_python(columns[value_column])
    return frame.extended(columns)
