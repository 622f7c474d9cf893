"""Lists of results that fit a reply, and rows keyed by column so that masking has its cues."""

import json
from collections.abc import Iterable, Sequence
from typing import TypeVar

from coquina.tools.protocol import ToolError
from coquina.tools.ready.cutting import MOST_CHARACTERS

T = TypeVar("T")

BINARY = "[binary data]"
_MOST_IN_A_RESULT = 80_000


def first(items: Iterable[T], most: int) -> tuple[list[T], bool]:
    """Take whole items while they fit. Also say whether there are more."""
    taken: list[T] = []
    room = _MOST_IN_A_RESULT
    for item in items:
        room -= len(json.dumps(item, default=str, ensure_ascii=False)) + 1
        if len(taken) == most or room < 0:
            if not taken:
                raise too_wide()
            return taken, True
        taken.append(item)
    return taken, False


def too_wide() -> ToolError:
    return ToolError(f"A row is over {MOST_CHARACTERS:,} characters. Ask for less.")


def keyed(columns: Sequence[str], row: Iterable[object]) -> dict[str, object]:
    """Columns of one name share a list, since a changed name would be no cue."""
    cells: dict[str, list[object]] = {}
    for column, cell in zip(columns, row, strict=True):
        cells.setdefault(column, []).append(BINARY if isinstance(cell, bytes) else cell)
    return {column: found[0] if len(found) == 1 else found for column, found in cells.items()}
