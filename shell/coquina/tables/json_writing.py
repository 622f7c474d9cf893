"""Writing rows as JSON or JSON Lines."""

from collections.abc import Sequence
from typing import BinaryIO

from coquina.tables.cells import TypedCell, as_json
from coquina.tables.columns import distinct_names
from coquina.tables.json_reading import Envelope
from coquina.tables.sink import Sink


class JsonLinesSink(Sink):
    def __init__(self, stream: BinaryIO, header: Sequence[str]) -> None:
        self._stream = stream
        self._keys = [f"{as_json(name)}: " for name in distinct_names(header)]

    def write(self, row: list[str]) -> None:
        self._put(self._record(row) + "\n")

    def _record(self, row: list[str]) -> str:
        pairs = [
            key + as_json(cell)
            for key, cell in zip(self._keys, row, strict=True)
            if not (isinstance(cell, TypedCell) and cell.value is ...)
        ]
        return "{" + ", ".join(pairs) + "}"

    def _put(self, text: str) -> None:
        # For a lone surrogate, Python's escape is also JSON's.
        self._stream.write(text.encode(errors="backslashreplace"))


class JsonSink(JsonLinesSink):
    """A list of records, inside whatever object held the input's list."""

    def __init__(self, stream: BinaryIO, header: Sequence[str], layout: object) -> None:
        super().__init__(stream, header)
        self._envelope = layout if isinstance(layout, Envelope) else Envelope()
        self._comma = ""
        self._put(self._envelope.before + "[")

    def write(self, row: list[str]) -> None:
        self._put(f"{self._comma}\n  {self._record(row)}")
        self._comma = ","

    def finish(self) -> None:
        self._put(f"\n]{self._envelope.after}\n")
