"""The cells of a table that a command works on: each row's text, and its client."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from coquina.cli.terminal import counted, say
from coquina.tables import Table
from coquina.tables.frames import joined_text
from coquina_prompts.prompt import Spellings, client_name


def choose_columns(table: Table, names: Sequence[str]) -> list[int]:
    """Find the text columns, and say what was assumed about the file."""
    columns = [table.column(name) for name in names] or [table.text_column()]
    if not names:
        say(f'Text column: "{table.header[columns[0]]}" (change it with --column).')
    if table.sheet is not None:
        say(f'Sheet: "{table.sheet}" (change it with --sheet).')
    if table.encoding and table.encoding.lower() not in ("utf-8", "utf-8-sig", "ascii"):
        say(f"Encoding: {table.encoding} (change it with --encoding).")
    if table.has_title:
        say("What stands above the header was taken for a title, and left out.")
    if table.overlong_rows:
        say(f"Warning: {counted(table.overlong_rows, 'row')} with more cells than the header.")
    return columns


def text_of(row: list[str], columns: Sequence[int]) -> str:
    return joined_text([row[column] for column in columns])


@lru_cache(maxsize=4096)
def client_in(cell: str) -> str | None:
    return client_name(cell.replace("\0", "").strip() or None)


def distinct_clients(cells: Iterable[str]) -> list[str | None]:
    """List a column's clients. Two ids that differ only in letter case are refused."""
    names, spellings = list(filter(None, map(client_in, dict.fromkeys(cells)))), Spellings()
    for name in names:
        spellings.add(name)
    return list(dict.fromkeys(names))
