"""Reading and writing Parquet, with the `parquet` extra."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any, BinaryIO

from more_itertools import constrained_batches

from coquina.tables.cells import TypedCell, cell_of, is_nothing, typed, within_row_limit
from coquina.tables.columns import distinct_names
from coquina.tables.errors import TableError
from coquina.tables.source import ReadOptions, Source
from coquina.tables.table import Contents, RowSpool, Table
from coquina.tables.target import Sink

MAX_UNPACKED_BYTES = 10_000_000_000
MAX_CELLS = 1_000_000_000
_ROWS_AT_A_TIME = 1000
_GROUP_CHARACTERS = 8_000_000
_GROUP_ROWS = 20_000
_EXACT_IN_A_FLOAT = 2**53


@dataclass(frozen=True)
class _Nanoseconds:
    """A time that is finer than Python's types can hold."""

    count: int


def _arrow(name: str) -> Any:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise TableError(
            f"{name}: Parquet needs an extra. Install it with: pip install 'coquina[parquet]'"
        ) from None
    return pyarrow


def read(source: Source, options: ReadOptions) -> Contents:
    arrow = _arrow(source.name)
    damaged = TableError(
        f"{source.name} is damaged, encrypted, not Parquet, or holds a date or time that "
        "Python cannot. Export it again."
    )
    faults = (arrow.ArrowException, OSError, ValueError, OverflowError, RecursionError)
    try:
        file = arrow.parquet.ParquetFile(source.stream)
        schema, facts = file.schema_arrow, file.metadata
        size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
    except faults:
        raise damaged from None
    if not schema.names:
        raise TableError(f"{source.name} is empty: it has no columns.")
    if size > MAX_UNPACKED_BYTES or facts.num_rows * facts.num_columns > MAX_CELLS:
        raise TableError(
            f"{source.name} is over the limit of 10 GB unpacked or {MAX_CELLS:,} cells. Split it."
        )

    def rows() -> Iterator[list[str]]:
        try:
            for block in file.iter_batches(_ROWS_AT_A_TIME, use_threads=False):
                columns = [_cells(column, arrow) for column in block.columns]
                yield from map(list, zip(*columns, strict=True))
        except faults:
            raise damaged from None

    checked = within_row_limit(rows(), source.name)
    return Contents(list(schema.names), checked, keyed=True, layout=schema)


def _cells(column: Any, arrow: Any) -> list[str]:
    if getattr(column.type, "unit", None) != "ns":
        return list(map(cell_of, column.to_pylist()))
    if arrow.types.is_timestamp(column.type):
        coarser = arrow.timestamp("us", column.type.tz)
    else:
        coarser = arrow.time64("us") if arrow.types.is_time(column.type) else arrow.duration("us")
    forms = (column.cast(kind, safe=False).to_pylist() for kind in ("int64", "string", coarser))
    return [
        typed(text, _Nanoseconds(count)) if count and count % 1000 else cell_of(value)
        for count, text, value in zip(*forms, strict=True)
    ]


class Writer(Sink):
    """Rows wait on disk, since a column's type is known only after its last cell."""

    def __init__(self, stream: BinaryIO, name: str, header: Sequence[str], like: Table) -> None:
        self._arrow = _arrow(name)
        self._stream = stream
        self._name = name
        self._header = distinct_names(header)
        has_schema = isinstance(like.layout, self._arrow.Schema)
        self._original: Any = like.layout if has_schema else self._arrow.schema([])
        self._kinds: list[set[object]] = [set() for _ in header]
        self._spool = RowSpool()

    def write(self, row: list[str]) -> None:
        for kinds, cell in zip(self._kinds, row, strict=True):
            kinds.add(_kind(cell))
        self._spool.append(row)

    def finish(self) -> None:
        self._spool.flush()
        arrow = self._arrow
        fields, as_text = zip(*map(self._field, range(len(self._header))), strict=True)
        # What pandas noted about the columns holds only while their types do.
        unchanged = list(fields[: len(self._original)]) == list(self._original)
        schema = arrow.schema(fields, self._original.metadata if unchanged else None)
        groups = constrained_batches(
            self._spool, _GROUP_CHARACTERS, _GROUP_ROWS, lambda row: sum(map(len, row)), False
        )
        try:
            with arrow.parquet.ParquetWriter(self._stream, schema) as writer:
                for rows in groups:
                    arrays = [
                        self._array([_stored(row[i], as_text[i]) for row in rows], field.type)
                        for i, field in enumerate(fields)
                    ]
                    writer.write_table(arrow.Table.from_arrays(arrays, schema=schema))
        except (arrow.ArrowException, ValueError, TypeError, OverflowError):
            raise TableError(
                f"Cannot write {self._name}: a value does not fit Parquet. "
                "Name a .jsonl with `output`."
            ) from None

    def _array(self, values: list[object], kind: Any) -> Any:
        if self._arrow.types.is_dictionary(kind):
            return self._arrow.array(values, kind.value_type).dictionary_encode().cast(kind)
        return self._arrow.array(values, kind)

    def _field(self, index: int) -> tuple[Any, bool]:
        """A column's field, and whether its cells go in as text."""
        arrow, name = self._arrow, self._header[index]
        kinds = self._kinds[index] - {None}
        if name in self._original.names[index : index + 1]:
            original = self._original.field(index)
            inner = original.type
            inner = inner.value_type if arrow.types.is_dictionary(inner) else inner
            is_text = inner in (arrow.string(), arrow.large_string(), arrow.string_view())
            if is_text or str not in kinds:
                return original, is_text
        kind = {
            frozenset({bool}): arrow.bool_(),
            frozenset({int}): arrow.int64(),
            frozenset({"long"}): arrow.int64(),
            frozenset({int, "long"}): arrow.int64(),
            frozenset({float}): arrow.float64(),
            frozenset({int, float}): arrow.float64(),
            frozenset({date}): arrow.date32(),
            frozenset({datetime}): arrow.timestamp("us"),
            frozenset({time}): arrow.time64("us"),
            frozenset({timedelta}): arrow.duration("us"),
        }.get(frozenset(kinds))
        return arrow.field(name, kind or arrow.string()), kind is None

    def close(self) -> None:
        self._spool.close()


def _kind(cell: str) -> object:
    """The type that a cell needs. "long" is too large for a float, "digits" for any number."""
    if not isinstance(cell, TypedCell):
        return str
    if is_nothing(cell):
        return None
    if type(cell.value) is int:
        if cell != str(cell.value) or not -(2**63) <= cell.value < 2**63:
            return "digits"
        return int if abs(cell.value) <= _EXACT_IN_A_FLOAT else "long"
    return type(cell.value)


def _stored(cell: str, as_text: bool) -> object:
    if not isinstance(cell, TypedCell):
        return cell
    if is_nothing(cell):
        return None
    if as_text:
        return str(cell)
    return cell.value.count if isinstance(cell.value, _Nanoseconds) else cell.value
