"""A document's tables: joining them across pages, and choosing the one that holds the items."""

from collections.abc import Sequence

from coquina.tables.columns import TEXT_NAMES, fold, matching_columns, text_candidates
from coquina.tables.documents.document import Document, Grid, Page
from coquina.tables.documents.errors import Unreadable
from coquina.tables.header import find_header, is_blank

Rows = list[list[str]]

_LONGEST_FIELD_NAME = 3  # words
_WRAPPING = 3  # words


def join_grids(pages: Sequence[Page]) -> list[Grid]:
    joined: list[Grid] = []
    may_continue = False
    for page in pages:
        found = False
        for grid in page.blocks:
            if not isinstance(grid, Grid):
                continue
            if may_continue and not found and (more := _continuation(joined[-1].rows, grid.rows)):
                rows = joined[-1].rows
                if _is_rest(rows, more[0]):
                    halves = zip(rows[-1], more.pop(0), strict=True)
                    rows[-1] = [" ".join(filter(None, pair)) for pair in halves]
                rows.extend(more)
            elif len(grid.rows) > 1:
                joined.append(Grid(list(grid.rows), grid.box))
            else:
                continue  # a running head or foot
            found = True
        may_continue = found or (may_continue and not page.blocks)
    return joined


def _continuation(earlier: Rows, later: Rows) -> Rows:
    """The rows that `later` adds to `earlier`; none if it is another table."""
    if len(earlier[0]) != len(later[0]):
        return []
    header = find_header(earlier, ())
    names = list(map(fold, earlier[header.index if header else 0]))
    for index, row in enumerate(later[:5]):
        if list(map(fold, row)) == names:
            return later[index + 1 :]
    own = find_header(later, ())
    if own is None or _is_rest(earlier, later[0]):
        return list(later)
    # Under rows that all carry an id or a date, a row without a digit is a new header.
    breaks_pattern = all(map(_has_digit, earlier[1:])) and not _has_digit(later[0])
    return [] if own.recognised or (breaks_pattern and len(later) > 1) else list(later)


def _is_rest(earlier: Rows, row: Sequence[str]) -> bool:
    """Whether a page's first row is the end of one that the page break has cut in two."""
    # It lacks the first cell, which every row has, and goes on only cells that could have wrapped.
    lacks_key = not row[0] and len(earlier) > 1 and all(above[0] for above in earlier[1:])
    pairs = zip(earlier[-1], row, strict=True)
    return lacks_key and all(len(above.split()) >= _WRAPPING for above, cell in pairs if cell)


def _has_digit(cells: Sequence[str]) -> bool:
    return any(map(str.isdigit, "".join(cells)))


def choose_table(document: Document, columns: Sequence[str], sheet: str | None) -> Rows | None:
    """The table of items, from its header down. `None` if the document is itself one item."""
    tables = [grid.rows for grid in document.tables]
    if sheet is not None:
        if not (sheet.strip().isdecimal() and 1 <= int(sheet) <= len(tables)):
            fix = f"Give --sheet a number from 1 to {len(tables)}." if tables else "Omit --sheet."
            raise Unreadable(f'it has no table "{sheet}". {fix}')
        if chosen := _from_header(tables[int(sheet) - 1], columns):
            return chosen
        raise Unreadable(f"table {int(sheet)} has no header: its first row looks like data.")

    headed = {
        n: rows for n, table in enumerate(tables, 1) if (rows := _from_header(table, columns))
    }
    candidates = {
        number: rows
        for number, rows in headed.items()
        if columns and all(matching_columns(rows[0], name) for name in columns)
    }
    if not candidates:
        candidates = {n: rows for n, rows in headed.items() if _holds_items(rows)}
        in_tables = sum(len(cell) for rows in candidates.values() for row in rows for cell in row)
        if in_tables <= sum(len(paragraph.text) for paragraph in document.paragraphs):
            return None  # a letter that happens to hold a table
    if len(candidates) > 1:
        choices = ", ".join(f"{n} ({len(rows) - 1} rows)" for n, rows in candidates.items())
        raise Unreadable(f"it holds several tables. Choose one with --sheet: {choices}.")
    return next(iter(candidates.values()))


def _holds_items(rows: Rows) -> bool:
    """Whether a table has a text column, and is not a form with field names down its side."""
    header, *data = rows
    is_form = (
        len(header) == 2
        and fold(header[1]) not in TEXT_NAMES
        and not _has_digit([row[0] for row in data])
        and all(len(row[0].split()) <= _LONGEST_FIELD_NAME for row in data)
    )
    return bool(text_candidates(header, data)) and not is_form


def _from_header(rows: Rows, columns: Sequence[str]) -> Rows | None:
    header = find_header(rows, columns)
    if header is None or all(map(is_blank, rows[header.index + 1 :])):
        return None
    return rows[header.index :]
