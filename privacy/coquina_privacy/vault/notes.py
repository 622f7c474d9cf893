"""What the vault notes about itself, such as what was erased lately and must not come back."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b

import sqlalchemy as sa
from more_itertools import sliced, windowed

from coquina_privacy.person import Person, index_spellings, is_distinctive, spellings_among
from coquina_privacy.vault.database import Database
from coquina_privacy.vault.errors import VaultError
from coquina_privacy.vault.schema import KeyedHash, notes, utf8
from coquina_privacy.vault.work import is_at_work, work_began

_OF_TOPIC = notes.c.topic == sa.bindparam("of")
_NAMED = _OF_TOPIC & (notes.c.name == sa.bindparam("called"))
_ONE = sa.select(notes.c.content).where(_NAMED)

_ERASED, _CLEARED, _FORGOTTEN = _TOPICS = "erased", "cleared", "forgotten"
_EVERY_CLIENT = "all"
_HASH_BYTES = 8
# Longer than a job lasts, even through the Batch API. Until then the key could confirm a guess.
_KEPT_NANOSECONDS = 7 * 24 * 3600 * 10**9
_MOST_WORDS_IN_A_VALUE = 4
_SINCE = sa.select(notes.c.topic, notes.c.name, notes.c.content).where(
    notes.c.topic.in_([sa.literal(topic) for topic in _TOPICS]),
    notes.c.noted_at >= sa.bindparam("since"),
)


class Notes:
    """An older database that we may not alter has no table for them, and so has none."""

    def __init__(self, database: Database) -> None:
        self._database, self._has_table = database, False

    def are_kept(self, connection: sa.Connection) -> bool:
        self._has_table = self._has_table or sa.inspect(connection).has_table(notes.name)
        return self._has_table

    def get(self, connection: sa.Connection, topic: str, name: str) -> bytes | None:
        if not self.are_kept(connection):
            return None
        content: bytes | None = connection.scalar(_ONE, {"of": topic, "called": name})
        return content

    def of_topic(self, connection: sa.Connection, topic: str) -> dict[str, bytes]:
        query = sa.select(notes.c.name, notes.c.content).where(_OF_TOPIC)
        rows = connection.execute(query, {"of": topic}) if self.are_kept(connection) else ()
        return {row.name: row.content for row in rows}

    def delete(self, connection: sa.Connection, topic: str, name: str) -> None:
        if self.are_kept(connection):
            connection.execute(sa.delete(notes).where(_NAMED), {"of": topic, "called": name})

    def put(self, connection: sa.Connection, topic: str, name: str, content: bytes) -> None:
        if not self.are_kept(connection):
            raise VaultError(
                f"{self._database.name} lacks the table {notes.name}. Open the vault once as a "
                "database user who may create it."
            )
        values = {"noted_at": time.time_ns(), "content": content}
        insert = self._database.insert(notes).values(topic=topic, name=name, **values)
        connection.execute(
            insert.on_conflict_do_update(index_elements=["topic", "name"], set_=values)
        )


@dataclass(frozen=True, repr=False)
class Ban:
    """What one piece of work may no longer store for one client: anything, or some of it."""

    is_total: bool
    stores: frozenset[str]
    hashes: frozenset[bytes]
    hash: KeyedHash

    def covers(self, values: Iterable[str], text: str = "") -> bool:
        """`text` is searched for values that detection missed, which is slow."""
        spellings = spellings_among(values).union(*map(index_spellings, _phrases(text)))
        return any(self.hash(utf8(spelling)) in self.hashes for spelling in spellings)


class Bans:
    """Clients are named as they are stored. No name or value is readable in what this notes."""

    def __init__(self, kept: Notes, ring_key: bytes) -> None:
        self._notes, self._hash = kept, KeyedHash(ring_key, b"forgotten", _HASH_BYTES)

    def on_client(self, connection: sa.Connection, client: str) -> None:
        self._notes.put(connection, _ERASED, _owner(client), b"")
        its_own = notes.c.name.startswith(_owner(client))
        connection.execute(sa.delete(notes).where(notes.c.topic == _FORGOTTEN, its_own))

    def on_store(self, connection: sa.Connection, client: str, store: str) -> None:
        self._notes.put(connection, _CLEARED, f"{_owner(client)} {store}", b"")

    def on_person(self, connection: sa.Connection, person: Person, client: str | None) -> None:
        """With None, for every client, even one that has stored nothing yet."""
        hashes = sorted(self._hash(utf8(each)) for each in person.spellings | person.short_numbers)
        owner = _EVERY_CLIENT if client is None else _owner(client)
        self._notes.put(connection, _FORGOTTEN, f"{owner} {os.urandom(8).hex()}", b"".join(hashes))
        self.expire(connection)

    def expire(self, connection: sa.Connection) -> None:
        if self._notes.are_kept(connection):
            old = notes.c.noted_at < time.time_ns() - _KEPT_NANOSECONDS
            connection.execute(sa.delete(notes).where(notes.c.topic == _FORGOTTEN, old))

    def was_erased(self, connection: sa.Connection, client: str) -> bool:
        return self._notes.get(connection, _ERASED, _owner(client)) is not None

    def since_work_began(self, connection: sa.Connection, client: str) -> Ban | None:
        """Ask with the client locked, so that no erasure can pass between this and the commit."""
        if not (is_at_work() and self._notes.are_kept(connection)):
            return None
        owners = _owner(client), _EVERY_CLIENT
        rows = connection.execute(_SINCE, {"since": work_began()}).all()
        if not (rows := [row for row in rows if row.name.partition(" ")[0] in owners]):
            return None
        hashes = frozenset(each for row in rows for each in sliced(row.content, _HASH_BYTES))
        stores = frozenset(row.name.partition(" ")[2] for row in rows if row.topic == _CLEARED)
        return Ban(any(row.topic == _ERASED for row in rows), stores, hashes, self._hash)


def _owner(client: str) -> str:
    return blake2b(utf8(client), digest_size=16).hexdigest()


def _phrases(text: str) -> set[str]:
    words = [word.strip(".,;:!?\"'") for word in text.split()]
    lengths = range(1, _MOST_WORDS_IN_A_VALUE + 1)
    runs = (" ".join(run).strip() for n in lengths for run in windowed(words, n, fillvalue=""))
    return set(filter(is_distinctive, runs))
