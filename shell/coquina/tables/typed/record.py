"""One row's result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

ModelT = TypeVar("ModelT", bound=BaseModel)


class CellError(Exception):
    """A cell cannot be read as its field's type. Becomes a `Problem` of this kind."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self.kind = kind


@dataclass(frozen=True)
class Problem:
    """What is wrong with a field, or with the whole row if `field` is `None`. Holds no value."""

    field: str | None
    kind: str

    def __str__(self) -> str:
        return f"{self.field or 'the row'}: {self.kind}"


@dataclass(frozen=True)
class Record(Generic[ModelT]):
    """A row, good or bad. Its repr shows no cell.

    Attributes:
        row: The position among the data rows, from 1. Empty rows are not counted.
        cells: The row as written, in the order of `Records.header`.
        value: The model, or `None` if there are problems.
        fields: The value of each field that has no problem, by its name.
        open_ended: The fields that are `None` because their cell says "ongoing" or the like.
    """

    row: int
    cells: tuple[str, ...] = field(repr=False)
    value: ModelT | None = field(repr=False)
    fields: Mapping[str, Any] = field(repr=False)
    problems: tuple[Problem, ...] = ()
    open_ended: frozenset[str] = frozenset()

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok
