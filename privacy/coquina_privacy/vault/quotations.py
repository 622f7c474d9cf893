"""Finds the records that hold a value which was not indexed, because detection missed it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import sqlalchemy as sa

from coquina_privacy.decoding import Decoded
from coquina_privacy.json_values import scalars
from coquina_privacy.phrases import Phrases
from coquina_privacy.vault.errors import VaultKeyError
from coquina_privacy.vault.keyring import Drawer
from coquina_privacy.vault.schema import records

# Those that hold people's text. A chance match must not take a client's credentials or its bill.
_SEARCHED = ("journal", "decisions", "conversations", "runs", "scanned pages", "batch-api")
_ROWS_IN_A_PAGE = 500
_SHORTEST_CODE = 5
_SHORTEST_NUMBER = 7


def records_quoting(drawer: Drawer, values: Sequence[str]) -> Iterator[bytes]:
    """Yield their digests. An altered row is skipped, so that it cannot block erasure."""
    wanted = Phrases(whole_words=True)
    for value in filter(_is_distinctive, values):
        wanted.add(value, "VALUE")
    if not wanted:
        return
    query = sa.select(records.c.digest, records.c.store, records.c.sealed)
    query = query.where(records.c.client == drawer.client, records.c.store.in_(_SEARCHED))
    rows = drawer.connection.execute(query.execution_options(yield_per=_ROWS_IN_A_PAGE))
    for digest, store, sealed in rows:
        with suppress(VaultKeyError):
            texts = (
                each
                for each in scalars(drawer.open_record(store, digest, sealed))
                if isinstance(each, str)
            )
            # The bar keeps a match from running across two fields.
            if wanted.find(Decoded(" | ".join(texts))):
                yield digest


def _is_distinctive(value: str) -> bool:
    """A lone word, such as Bill, or a short number also stands in other people's text."""
    if "@" in value:
        return False  # An email is always indexed, and may be the end of another.
    letters, digits = sum(map(str.isalpha, value)), sum(map(str.isdigit, value))
    if not letters:
        return digits >= _SHORTEST_NUMBER
    return letters + digits >= _SHORTEST_CODE if digits else len(value.split()) > 1
