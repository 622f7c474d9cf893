"""Turns what tools return into plain data.

A printed row or frame would lose the column names that masking goes by, and cut values in half.
"""

import json
from collections import deque
from collections.abc import (
    AsyncIterator,
    Callable,
    ItemsView,
    Iterator,
    KeysView,
    Mapping,
    ValuesView,
)
from contextlib import suppress
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any

# No more could fit a result, and an iterator may be endless.
_MOST_ITEMS = 100_000


def drained(result: object) -> object:
    return list(islice(result, _MOST_ITEMS)) if isinstance(result, Iterator) else result


async def drained_async(result: AsyncIterator[object]) -> list[object]:
    items = []
    async for item in result:
        items.append(item)
        if len(items) == _MOST_ITEMS:
            break
    return items


def plain(value: Any, meet: Callable[[object], None]) -> Any:
    """`meet` is shown the items of each iterator, which nobody else will see as they were."""
    if isinstance(value, bytes | bytearray | memoryview):
        return _decoded(bytes(value))
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {key: plain(child, meet) for key, child in value.items()}
    if isinstance(value, Iterator | KeysView | ValuesView | ItemsView):
        meet(value := drained(iter(value)))
    for convert in (_as_row, _as_table):
        if (converted := convert(value)) is not value:
            return plain(converted, meet)
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [plain(child, meet) for child in value]
    return value


def _decoded(content: bytes) -> str:
    # Text in UTF-16 would pass for UTF-8, with its letters too far apart to be masked.
    if b"\0" not in content:
        with suppress(UnicodeDecodeError):
            return content.decode()
    return "(binary data)"


def _as_row(value: Any) -> Any:
    if hasattr(type(value), "_asdict"):
        return value._asdict()
    # pydantic's own dataclasses may leave fields out, so it writes those.
    if is_dataclass(type(value)) and not hasattr(value, "__pydantic_serializer__"):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return dict(value) if type(value).__module__ == "sqlite3" and hasattr(value, "keys") else value


def _as_table(value: Any) -> Any:
    library = type(value).__module__.partition(".")[0]
    if library in ("pandas", "polars") and hasattr(value, "to_frame"):
        value = value.to_frame()
    if library == "pandas" and hasattr(value, "columns"):
        frame = value.reset_index(drop=type(value.index).__name__ == "RangeIndex")
        return json.loads(frame.to_json(orient="records", date_format="iso", default_handler=str))
    if library in ("numpy", "pandas", "polars", "pyarrow"):
        for method in ("to_dicts", "to_pylist", "tolist"):
            if hasattr(value, method):
                return getattr(value, method)()
    return value
