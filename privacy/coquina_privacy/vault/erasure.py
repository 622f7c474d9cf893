"""Erasing one person, or one client, from every store."""

from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sa

from coquina_privacy.spelling import loose_spelling
from coquina_privacy.vault.database import delete_in, select_in
from coquina_privacy.vault.keyring import Drawer
from coquina_privacy.vault.mentions import drop_stale_mentions, holders_of
from coquina_privacy.vault.schema import mentions, records, tokens
from coquina_privacy.vault.tokens import digests_of, stored_values

_STORE_NAMES = {tokens: sa.literal("tokens"), records: records.c.store}


def forget_values(drawer: Drawer, values: Sequence[str], kind: str | None) -> Counter[str]:
    connection = drawer.connection
    its_kinds = sa.select(tokens.c.kind).where(tokens.c.client == drawer.client).distinct()
    doomed = set(holders_of(drawer, values))
    for each in [kind] if kind else connection.scalars(its_kinds).all():
        doomed.update(digests_of(drawer, values, each))
    # Indexing every token's loose spelling would slow tokenising, so they are read through here.
    spellings = set(map(loose_spelling, values))
    doomed.update(
        digest
        for digest, value in stored_values(drawer, kind)
        if loose_spelling(value) in spellings
    )
    digests, counts = sorted(doomed), Counter[str]()
    for table, store in _STORE_NAMES.items():
        its_own = table.c.client == drawer.client
        found = select_in(connection, sa.select(store).where(its_own), table.c.digest, digests)
        counts.update(name for (name,) in found)
        delete_in(connection, sa.delete(table).where(its_own), table.c.digest, digests)
    drop_stale_mentions(connection, drawer.client)
    if counts["tokens"]:
        drawer.renew_salt()
    return counts


def erase_rows(connection: sa.Connection, client: str) -> Counter[str]:
    its_records = sa.select(records.c.store, sa.func.count()).where(records.c.client == client)
    counts = Counter(dict(connection.execute(its_records.group_by("store")).all()))
    for table in (records, mentions):
        connection.execute(sa.delete(table).where(table.c.client == client))
    counts["tokens"] = connection.execute(
        sa.delete(tokens).where(tokens.c.client == client)
    ).rowcount
    return counts
