"""pandas and polars frames, handled through what both offer, so that neither is imported."""

from collections.abc import Mapping, Sequence
from typing import Any

from coquina.tables.cells import cell_of
from coquina.tables.columns import added_names, list_columns, matching_columns, text_candidates
from coquina.tables.errors import TableError

CELL_GAP = "\n\n"
_PROFILED_ROWS = 500
# Stated, so that a job with no rows or no confidences gives the same types as any other.
_TYPES = {"confidence": float} | dict.fromkeys(("status", "source", "prompt_version", "note"), str)


class Frame:
    def __init__(self, frame: Any) -> None:
        self._is_polars = hasattr(frame, "with_columns") and hasattr(frame, "to_series")
        if not self._is_polars and not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
            raise TypeError(f"Expected a pandas or polars DataFrame, not a {type(frame).__name__}.")
        self._frame = frame
        self.header = [str(name) for name in frame.columns]

    def cells(self, index: int, limit: int | None = None) -> list[Any]:
        """Return a column's values, with None for each that is missing."""
        if self._is_polars:
            values = self._frame.to_series(index)[:limit].to_list()
            return [None if isinstance(v, float) and v != v else v for v in values]
        series = self._frame.iloc[:limit, index]
        pairs = zip(series.tolist(), series.isna().tolist(), strict=True)
        return [None if is_missing else _without_numpy(value) for value, is_missing in pairs]

    def records(self) -> list[dict[str, Any]]:
        if len(set(self.header)) < len(self.header):
            raise TableError("The frame has two columns of one name. Rename or drop one.")
        columns = [self.cells(index) for index in range(len(self.header))]
        return [dict(zip(self.header, row, strict=True)) for row in zip(*columns, strict=True)]

    def texts(self, names: Sequence[object]) -> list[str]:
        """Join the named columns of each row; with no names, take the one obvious text column."""
        columns = [self.cells(self._column(str(name))) for name in names]
        rows = zip(*columns or [self.cells(self._text_column())], strict=True)
        return [joined_text([_text(cell) for cell in row]) for row in rows]

    def _column(self, name: str) -> int:
        if len(matches := matching_columns(self.header, name)) != 1:
            listed = list_columns(self.header, range(len(self.header)))
            raise TableError(
                f'The frame has {len(matches)} columns called "{name}". It has {listed}.'
            )
        return matches[0]

    def _text_column(self) -> int:
        columns = [self.cells(index, _PROFILED_ROWS) for index in range(len(self.header))]
        sample = [[_text(cell) for cell in row] for row in zip(*columns, strict=True)]
        if len(candidates := text_candidates(self.header, sample)) != 1:
            listed = list_columns(self.header, candidates or range(len(self.header)))
            raise TableError(f"Cannot tell which column holds the text. Pass `column`: {listed}.")
        return candidates[0]

    def extended(self, columns: Mapping[str, list[Any]]) -> Any:
        """Return a copy with these columns added, renamed where the frame has the name."""
        if self._is_polars:
            series = type(self._frame.to_series(0))
            names = added_names(self.header, list(columns))
            # Not strict, or an answer of 2.5 after one of 2 would raise, with the job paid for.
            return self._frame.with_columns(
                series(name, cells, _TYPES.get(ours), strict=False)
                for name, (ours, cells) in zip(names, columns.items(), strict=True)
            )
        frame, series = self._frame.copy(), type(self._frame.iloc[:, 0])
        taken = [*frame.columns.get_level_values(0), *frame.index.names]
        names = added_names(list(map(str, taken)), list(columns))
        lower_levels = [""] * (frame.columns.nlevels - 1)
        for name, (ours, cells) in zip(names, columns.items(), strict=True):
            key = (name, *lower_levels) if lower_levels else name
            frame[key] = series(cells, dtype=_TYPES.get(ours) or _pandas_type(cells)).array
        return frame


class JoinedText(str):
    """A text that knows the length of each cell in it, if it has several."""

    lengths: Sequence[int] = ()


def joined_text(cells: Sequence[str]) -> str:
    """Make one item of several cells, such as a subject and a body."""
    filled = [cell for cell in cells if cell.strip()]
    text = CELL_GAP.join(filled)
    return with_lengths(text, tuple(map(len, filled))) if len(filled) > 1 else text


def with_lengths(text: str, lengths: Sequence[int]) -> str:
    if not lengths:
        return str(text)
    joined = JoinedText(text)
    joined.lengths = lengths
    return joined


def lengths_in(text: str) -> Sequence[int]:
    return text.lengths if isinstance(text, JoinedText) else ()


def cells_in(text: str) -> list[str]:
    """Undo `joined_text`."""
    cells, start = [], 0
    for length in lengths_in(text):
        cells.append(text[start : start + length])
        start += length + len(CELL_GAP)
    return cells or [text]


def _text(cell: object) -> str:
    """Spell a cell as a file's would be. Python's own escapes would hide names from masking."""
    # One gap makes floats of a column of phone numbers.
    return str(cell_of(int(cell) if isinstance(cell, float) and cell.is_integer() else cell))


def _without_numpy(value: Any) -> Any:
    """pandas holds a list from Parquet as an array."""
    return value.tolist() if hasattr(value, "tolist") else value


def _pandas_type(cells: list[Any]) -> str | None:
    """Beside a failed row, pandas would round whole numbers to floats."""
    return "Int64" if set(map(type, cells)) == {int, type(None)} else None
