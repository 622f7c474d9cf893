"""An Arrow table as a `Frame`, so that the input's columns keep their exact types."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from coquina.batch.ray.value_column import ValueColumn
from coquina.batch.result_columns import RESULT_COLUMNS
from coquina.tables.columns import added_names
from coquina.tables.frames import Frame


class ArrowFrame(Frame):
    def __init__(self, table: pa.Table, values: ValueColumn) -> None:
        self._table, self._values = table, values
        self.header = list(table.column_names)

    def cells(self, index: int, limit: int | None = None) -> list[Any]:
        values = self._table.column(index)[:limit].to_pylist()
        return [None if isinstance(v, float) and v != v else v for v in values]

    def obvious_text_column(self) -> str:
        return self.header[self._text_column()]

    def extended(self, columns: Mapping[str, list[Any]]) -> pa.Table:
        """Add the result columns, typed alike in every batch, even one whose rows all failed."""
        values, *rest = columns.values()
        arrays = [self._values.array(values)] + [
            pa.array(cells, pa.float64() if name == "confidence" else pa.string())
            for name, cells in zip(RESULT_COLUMNS[1:], rest, strict=True)
        ]
        table = self._table
        for name, array in zip(added_names(self.header, list(columns)), arrays, strict=True):
            table = table.append_column(name, array)
        return table
