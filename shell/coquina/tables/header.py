"""Finding the header among a table's first rows, whatever format they came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from coquina.tables.columns import TEXT_NAMES, fold, is_sentence, is_value

_SEARCHED_ROWS = 30


@dataclass(frozen=True)
class Header:
    """Where the header is. It is `recognised` if it holds an expected or a customary name."""

    index: int
    recognised: bool


def is_blank(row: Sequence[str]) -> bool:
    return not any(map(str.strip, row))


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> Header | None:
    """Look past titles, export details and group names. `None` if the rows start with data."""
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    widths = Counter(len(cells) for cells in filled if cells)
    if not widths:
        return None
    width = max(widths, key=lambda count: (widths[count], count))
    places = _possible_places(filled, width)

    wanted = {fold(name) for name in expected}
    if width == 1 and wanted:
        places = [index for index, cells in enumerate(filled[:_SEARCHED_ROWS]) if cells]
    # A lone "Feedback" above a wider table is its title, so wider rows are tried first.
    widest_first = sorted(places, key=lambda index: width > 1 and len(rows[index]) == 1)
    widest_first.sort(key=lambda index: width > 2 and len(filled[index]) == 1)
    for names in (wanted, TEXT_NAMES):
        matches = [
            index
            for index in widest_first
            if any(fold(cell) in names for cell in filled[index] if len(cell) < 1000)
            and not _is_detail(filled, index, width, places)
        ]
        if matches:
            return Header(matches[0], recognised=True)

    for index in places:
        cells = filled[index]
        set_apart = len(cells) < width and index + 1 < len(filled) and not filled[index + 1]
        if set_apart or _is_detail(filled, index, width, places):
            continue
        if len(cells) > width / 2 and (len(cells) > 1 or width == 1):
            return None if _is_data(cells) else Header(index, recognised=False)
    first = places[0]
    return None if _is_data(filled[first]) else Header(first, recognised=False)


def _possible_places(filled: Sequence[Sequence[str]], width: int) -> list[int]:
    """Rows down to the first full one, and one that opens a block below a gap.

    Anything further down is data, even if one of its cells says "message".
    """
    places: list[int] = []
    above_table = True
    for index, cells in enumerate(filled):
        if not cells:
            continue
        if not above_table and not filled[index - 1]:
            if width <= 2 and _is_preamble(filled[:index]) and not _is_data(cells):
                places.append(index)
            break
        if above_table:
            places.append(index)
            above_table = len(cells) < width or (len(cells) <= 2 and cells[0].endswith(":"))
        if len(places) == _SEARCHED_ROWS:
            break
    return places


def _is_preamble(rows: Sequence[Sequence[str]]) -> bool:
    return sum(map(bool, rows)) <= 5


def _is_detail(filled: Sequence[Sequence[str]], index: int, width: int, places: list[int]) -> bool:
    """Whether a row is a pair such as "Title, March tickets" above a row of plain names."""
    cells, last = filled[index], filled[places[-1]]
    if len(cells) != 2 or index == places[-1] or _is_data(last):
        return False
    if cells[0].endswith(":") or _is_data(cells):
        return True
    return width > 2 and any(fold(cell) in TEXT_NAMES for cell in last)


def _is_data(cells: Sequence[str]) -> bool:
    """Whether a row holds values or statements. A few year columns in a wide header do not."""
    return 3 * sum(is_value(cell) or is_sentence(cell) for cell in cells) >= len(cells)
