"""Pairing a model's fields with a table's columns."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from coquina.tables.columns import list_columns
from coquina.tables.errors import TableError
from coquina.tables.table import Table
from coquina.tables.typed.fields import Field
from coquina.tables.typed.words import plain


def match_columns(table: Table, fields: Sequence[Field]) -> dict[Field, int]:
    """Each field's column. A field with a default may have none."""
    keys = [_key(name) for name in table.header]
    aliases = {_key(alias) for field in fields for alias in field.aliases}
    columns = {}
    for field in fields:
        names = {_key(alias) for alias in field.aliases} | ({_key(field.name)} - aliases)
        matches = [index for index, key in enumerate(keys) if key in names]
        if len(matches) > 1:
            raise TableError(
                f'{table.name} has {len(matches)} columns for the field "{field.name}": '
                f"{list_columns(table.header, matches)}. Rename all but one."
            )
        if matches:
            columns[field] = matches[0]

    missing = [field for field in fields if field not in columns and field.info.is_required()]
    if missing or not columns:
        unused = {key: index for index, key in enumerate(keys) if index not in columns.values()}
        wanted = ", ".join(_with_suggestion(field, table, unused) for field in missing or fields)
        raise TableError(
            f"{table.name} has no column for {wanted}. Its columns are "
            f"{list_columns(table.header, range(len(keys)))}. Rename one, or give the field an "
            "alias or a default."
        )
    return columns


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", plain(name)) or name.strip()


def _with_suggestion(field: Field, table: Table, unused: dict[str, int]) -> str:
    close = get_close_matches(_key(field.key), unused, n=1)
    hint = f" (did you mean {list_columns(table.header, [unused[close[0]]])}?)" if close else ""
    return f'"{field.key}"{hint}'
