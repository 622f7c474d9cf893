"""Erasing one person, or one client, from every store."""

import re
from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sa

from coquina_privacy.spelling import loose_spelling
from coquina_privacy.vault.database import delete_in, select_in
from coquina_privacy.vault.keyring import Drawer
from coquina_privacy.vault.mentions import drop_stale_mentions, holders_of
from coquina_privacy.vault.quotations import records_quoting
from coquina_privacy.vault.schema import mentions, records, tokens
from coquina_privacy.vault.tokens import digests_of, stored_values

_STORE_NAMES = {tokens: sa.literal("tokens"), records: records.c.store}
# Country codes have one, two or three digits, and none begins another.
_INTERNATIONAL = re.compile(
    r"(?>([17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|[0-9]{3}))0?([0-9]{7,12})"
)


def forget_values(drawer: Drawer, values: Sequence[str], kind: str | None) -> Counter[str]:
    connection = drawer.connection
    values = [*values, *(other for value in values for other in _as_dialled(value))]
    its_kinds = sa.select(tokens.c.kind).where(tokens.c.client == drawer.client).distinct()
    doomed = {*holders_of(drawer, values), *records_quoting(drawer, values)}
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


def _as_dialled(value: str) -> list[str]:
    """List the other ways to write a phone number that is given with its country code."""
    if not ("+" in value[:2] and (number := _INTERNATIONAL.fullmatch(loose_spelling(value)))):
        return []
    country, national = number.groups()
    starts = ("", "0", country, f"{country}0", f"00{country}")
    return [start + national for start in starts]


def erase_rows(connection: sa.Connection, client: str) -> Counter[str]:
    its_records = sa.select(records.c.store, sa.func.count()).where(records.c.client == client)
    counts = Counter(dict(connection.execute(its_records.group_by("store")).all()))
    for table in (records, mentions):
        connection.execute(sa.delete(table).where(table.c.client == client))
    counts["tokens"] = connection.execute(
        sa.delete(tokens).where(tokens.c.client == client)
    ).rowcount
    return counts
