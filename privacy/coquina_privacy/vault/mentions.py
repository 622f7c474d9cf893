"""The index from a personal value to whatever holds it, which lets `forget` reach them all."""

from collections.abc import Iterable

import sqlalchemy as sa

from coquina_privacy.spelling import loose_spelling
from coquina_privacy.vault.database import Database, insert_rows, select_in
from coquina_privacy.vault.keyring import Drawer
from coquina_privacy.vault.schema import mentions, records, tokens
from coquina_privacy.vault.sealing import utf8


def _digest(drawer: Drawer, value: str) -> bytes:
    return drawer.keys.mention_digest(utf8(loose_spelling(value)))


def add_mentions(
    database: Database, drawer: Drawer, holders: Iterable[tuple[bytes, Iterable[str]]]
) -> None:
    pairs = {(_digest(drawer, value), holder) for holder, values in holders for value in values}
    rows = [(drawer.client, *pair) for pair in sorted(pairs)]
    insert_rows(drawer.connection, database.insert(mentions).on_conflict_do_nothing(), rows)


def holders_of(drawer: Drawer, values: Iterable[str]) -> list[bytes]:
    query = sa.select(mentions.c.holder).where(mentions.c.client == drawer.client)
    digests = [_digest(drawer, value) for value in values if value.strip()]
    return [row.holder for row in select_in(drawer.connection, query, mentions.c.digest, digests)]


def drop_stale_mentions(connection: sa.Connection, client: str) -> None:
    """Delete the mentions whose holder is gone, since each could confirm a guessed value."""
    gone = [
        ~sa.exists().where(table.c.client == client, table.c.digest == mentions.c.holder)
        for table in (records, tokens)
    ]
    connection.execute(sa.delete(mentions).where(mentions.c.client == client, *gone))
