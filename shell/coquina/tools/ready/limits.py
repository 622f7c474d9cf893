"""The limits on what ready tools return, and how text and rows are cut to fit."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from coquina.errors import ConfigurationError
from coquina.tools.protocol import ToolError

T = TypeVar("T")
Value = str | int | float | bool | None
Rows = tuple[list[dict[str, object]], bool]

# How many unreadable files a search names.
MOST_SKIPPED = 20
PAGE_CHARACTERS = 20_000
# Well under the limit on a result, to leave room for JSON's escapes.
MOST_CHARACTERS = 50_000
_MOST_IN_A_RESULT = 80_000
BINARY = "[binary data]"
# A database quotes the token at fault, which may be half of a restored value.
NOT_ONE_QUERY = (
    "That is not one valid SELECT statement. Check its syntax, and pass values as parameters."
)

# A key or certificate is known only by its first line, so it is never cut.
_ARMOURED = r"-----BEGIN [A-Z0-9 ]+-----(?s:.*?)(?:-----END [A-Z0-9 ]+-----|\Z)"
LINE = re.compile(rf"{_ARMOURED}|(?P<end>\n)")
PARAGRAPH = re.compile(rf"{_ARMOURED}|(?P<end>\n[ \t\r]*\n)")
# After a lower-case word of some length, which is neither an initial nor a title.
SENTENCE = re.compile(rf"{_ARMOURED}|(?P<end> [a-z]{{4,}}[.!?]\s+(?=[A-Z]))")


@dataclass(frozen=True)
class QueryLimits:
    """What `sql` allows, for whichever database enforces it."""

    tables: frozenset[str] | None
    rows: int
    seconds: float
    allow_privileged: bool


def check_positive(**limits: float) -> None:
    for name, limit in limits.items():
        if not limit > 0:
            raise ConfigurationError(f"A tool's `{name}` must be more than 0.")


def split(text: str, boundary: re.Pattern[str]) -> Iterator[str]:
    """Yield pieces that add up to the text."""
    start = 0
    for match in boundary.finditer(text):
        if match["end"]:
            yield text[start : match.end()]
            start = match.end()
    if start < len(text):
        yield text[start:]


def pieces(text: str, size: int, *boundaries: re.Pattern[str]) -> Iterator[str]:
    """Cut to about `size`, at a later kind of boundary only where the earlier will not do."""
    if len(text) <= size or not boundaries:
        yield whole_or_omitted(text)
        return
    parts = split(text, boundaries[0])
    yield from _joined((p for part in parts for p in pieces(part, size, *boundaries[1:])), size)


def whole_or_omitted(text: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    return f"[{len(text):,} characters without a break were left out.]\n"


def page_of(text: str, page: int) -> str:
    """Pages are numbered, so that the model cannot choose where a cut falls."""
    pages = list(pieces(text, PAGE_CHARACTERS, PARAGRAPH, LINE))
    if not 1 <= page <= len(pages):
        raise ToolError(f"There is no such page. The last is {len(pages)}.")
    return pages[0] if len(pages) == 1 else f"{pages[page - 1]}\n[page {page} of {len(pages)}]"


def _joined(parts: Iterable[str], size: int) -> Iterator[str]:
    joined = ""
    for part in parts:
        if joined and len(joined) + len(part) > size:
            yield joined
            joined = ""
        joined += part
    yield joined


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
