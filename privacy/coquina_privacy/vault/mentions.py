"""The index from a personal value to whatever holds it, which lets `forget` reach them all."""

from collections.abc import Iterable
from functools import partial

import sqlalchemy as sa
from more_itertools import chunked

from coquina_privacy.person import index_spellings
from coquina_privacy.vault.database import Database, delete_in, insert_rows, select_in
from coquina_privacy.vault.keyring import Drawer, Keyring, Stored
from coquina_privacy.vault.record import Filed
from coquina_privacy.vault.schema import mentions, records, tokens
from coquina_privacy.vault.sealing import utf8

_ROWS_IN_A_PAGE = 20_000
_IS_STALE = sa.and_(
    *(
        ~sa.exists().where(table.c.client == mentions.c.client, table.c.digest == mentions.c.holder)
        for table in (records, tokens)
    )
)


def add_mentions(
    database: Database, drawer: Drawer, holders: Iterable[tuple[bytes, Iterable[str]]]
) -> None:
    digest = drawer.keys.mention_digest
    pairs = {
        (digest(utf8(spelling)), holder)
        for holder, values in holders
        for value in values
        for spelling in ([value] if isinstance(value, Filed) else index_spellings(value))
    }
    rows = [(drawer.client, *pair) for pair in sorted(pairs)]
    insert_rows(drawer.connection, database.insert(mentions).on_conflict_do_nothing(), rows)


def holders_of(keyring: Keyring, client: Stored, spellings: Iterable[str]) -> set[bytes]:
    """Return the digests of the records and tokens that are filed under any of these."""

    def holders(some: list[str], drawer: Drawer) -> list[bytes]:
        query = sa.select(mentions.c.holder).where(mentions.c.client == drawer.client)
        digests = [drawer.keys.mention_digest(utf8(spelling)) for spelling in some]
        rows = select_in(drawer.connection, query, mentions.c.digest, digests)
        return [holder for (holder,) in rows]

    pages = chunked(spellings, _ROWS_IN_A_PAGE)
    return {each for some in pages for each in keyring.read(client, partial(holders, some)) or ()}


def drop_stale_mentions(keyring: Keyring, client: Stored) -> None:
    """Delete the mentions whose holder is gone, since each could confirm a guessed value.

    It goes a page at a time, and takes the lock only to delete, so that others keep working.
    """
    its_own = mentions.c.client == client.name

    def next_page(after: bytes, connection: sa.Connection) -> tuple[bytes | None, list[bytes]]:
        later = sa.select(mentions.c.digest).where(its_own, mentions.c.digest > after)
        end = connection.scalar(later.order_by(mentions.c.digest).offset(_ROWS_IN_A_PAGE).limit(1))
        page = later.where(mentions.c.digest <= end) if end else later
        return end, list(connection.scalars(page.where(_IS_STALE).distinct()))

    def delete(digests: list[bytes], connection: sa.Connection) -> None:
        keyring.lock(connection, client)
        stale = sa.delete(mentions).where(its_own, _IS_STALE)
        delete_in(connection, stale, mentions.c.digest, digests)

    after: bytes | None = b""
    while after is not None:
        after, stale = keyring.database.run(partial(next_page, after))
        if stale:
            keyring.database.run(partial(delete, stale))
