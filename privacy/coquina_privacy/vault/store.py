"""Sealed records: the one way in which anything but a token is stored."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa

from coquina_privacy.masker import checked_strings
from coquina_privacy.vault.database import delete_in, insert_rows, select_in
from coquina_privacy.vault.errors import VaultError
from coquina_privacy.vault.keyring import Drawer, Keyring, client_name
from coquina_privacy.vault.mentions import add_mentions, drop_stale_mentions
from coquina_privacy.vault.record import Record
from coquina_privacy.vault.schema import records
from coquina_privacy.vault.sealing import utf8


class Store:
    """A named set of records, from `Vault.store`. Keys are stored only as keyed hashes."""

    def __init__(self, keyring: Keyring, name: str, wait: float | None = None) -> None:
        self._keyring, self._name, self._wait = keyring, name, wait
        self._database = keyring.database

    def _digests(self, drawer: Drawer, keys: Iterable[bytes]) -> list[bytes]:
        prefix = utf8(f"{self._name}\0")
        return [drawer.keys.record_id(prefix + key) for key in keys]

    def get(
        self, keys: Sequence[bytes], *, client: str | None, max_age: timedelta | None = None
    ) -> list[Any]:
        """Return each key's data, or None."""
        found = self._keyring.read(client, lambda d: self._read(d, keys, max_age), self._wait)
        return found or [None] * len(keys)

    def _read(self, drawer: Drawer, keys: Sequence[bytes], max_age: timedelta | None) -> list[Any]:
        digests = self._digests(drawer, keys)
        query = sa.select(records.c.digest, records.c.sealed)
        query = query.where(records.c.client == drawer.client)
        if max_age is not None:
            query = query.where(records.c.saved_at > _milliseconds_ago(max_age))
        found = {
            digest: drawer.open_record(self._name, digest, sealed)
            for digest, sealed in select_in(drawer.connection, query, records.c.digest, digests)
        }
        return [found.get(digest) for digest in digests]

    def put(self, entries: Sequence[Record], *, client: str | None) -> None:
        """Save all of them or none, replacing those with the same keys."""
        if listed := list(map(_settled, entries)):
            self._keyring.write(client, lambda drawer: self._write(drawer, listed), self._wait)

    def update(
        self, key: bytes, change: Callable[[Any], Record | None], *, client: str | None
    ) -> None:
        """Save what `change` makes of the key's data (None if it has none), unless that is None.

        No thread or process can write in between. `change` must not use the vault.
        """
        tried: list[tuple[str, str]] = []

        def read_and_write(drawer: Drawer) -> None:
            (data,) = self._read(drawer, [key], None)
            before = json.dumps(data)
            # The connection was lost at the last try, perhaps after its commit had passed.
            if tried and before == tried[-1][1]:
                return
            if tried and before != tried[-1][0]:
                raise VaultError("The database went away during a change, which may be lost.")
            if record := change(data):
                self._write(drawer, [_settled(record)])
                tried.append((before, json.dumps(record.data)))

        self._keyring.write(client, read_and_write, self._wait)

    def _write(self, drawer: Drawer, entries: Sequence[Record]) -> None:
        database = self._database
        digests = self._digests(drawer, (entry.key for entry in entries))
        place, now = drawer.place(self._name), _milliseconds_ago()
        sealed = drawer.keys.cipher.seal_all(
            [json.dumps(entry.data).encode() for entry in entries],
            [place + digest for digest in digests],
        )
        latest = sorted(dict(zip(digests, sealed, strict=True)).items())
        rows = [(drawer.client, digest, self._name, now, blob) for digest, blob in latest]
        insert = database.insert(records)
        newer = {"sealed": insert.excluded.sealed, "saved_at": insert.excluded.saved_at}
        upsert = insert.on_conflict_do_update(index_elements=["client", "digest"], set_=newer)
        insert_rows(drawer.connection, upsert, rows)
        add_mentions(database, drawer, zip(digests, (e.mentions for e in entries), strict=True))

    def clients(self) -> list[str | None]:
        """List who has records here. None stands for those saved with no client."""
        query = sa.select(records.c.client).where(records.c.store == self._name).distinct()
        names = self._database.run(lambda c: sorted(c.scalars(query)), self._wait)
        return [name or None for name in names]

    def values(self, *, client: str | None) -> list[Any]:
        """Return the data of all of one client's records, oldest first."""

        def opened(drawer: Drawer) -> list[Any]:
            query = sa.select(records.c.digest, records.c.sealed).order_by(records.c.saved_at)
            query = query.where(records.c.client == drawer.client, records.c.store == self._name)
            rows = drawer.connection.execute(query)
            return [drawer.open_record(self._name, *row) for row in rows]

        return self._keyring.read(client, opened, self._wait) or []

    def delete(self, keys: Sequence[bytes], *, client: str | None) -> int:
        """Delete the records with these keys, and return how many there were."""

        def delete(connection: sa.Connection) -> int:
            if (drawer := self._keyring.lock(connection, client_name(client))) is None:
                return 0
            its_own, digests = records.c.client == drawer.client, self._digests(drawer, keys)
            query = sa.select(records.c.digest).where(its_own)
            found = [
                digest for (digest,) in select_in(connection, query, records.c.digest, digests)
            ]
            delete_in(connection, sa.delete(records).where(its_own), records.c.digest, found)
            drop_stale_mentions(connection, drawer.client)
            return len(found)

        return self._database.run(delete, self._wait)

    def scrub(self, done: str) -> None:
        """Leave no encrypted remnant of what was deleted or replaced. Slow on a large vault."""
        self._database.scrub(done)

    def check_writable(self) -> None:
        """Raise now if the database is read-only or stays locked. It changes nothing."""
        self._database.run(lambda c: c.execute(sa.delete(records).where(sa.false())), self._wait)

    def expire(self, older_than: timedelta, *, client: str | None = None) -> int:
        """Delete the older records of one client, or of all, and return how many."""
        old = (records.c.store == self._name) & (
            records.c.saved_at <= _milliseconds_ago(older_than)
        )
        if client is not None:
            old &= records.c.client == client_name(client)
        return self._delete_where(old)

    def clear(self, *, client: str | None) -> int:
        """Delete all the records of one client, and return how many."""
        its_own = records.c.client == client_name(client)
        return self._delete_where(its_own & (records.c.store == self._name))

    def _delete_where(self, doomed: sa.ColumnElement[bool]) -> int:
        def delete(name: str, connection: sa.Connection) -> int:
            self._keyring.lock(connection, name)
            deleted = connection.execute(sa.delete(records).where(doomed, records.c.client == name))
            drop_stale_mentions(connection, name)
            return deleted.rowcount

        owners = sa.select(records.c.client).where(doomed).distinct()
        names = self._database.run(lambda c: c.scalars(owners).all(), self._wait)
        if count := sum(self._database.run(partial(delete, name), self._wait) for name in names):
            self._database.scrub(f"Records deleted: {count}.")
        return count


def _settled(record: Record) -> Record:
    """Its mentions as a list, which a second try can read again."""
    mentions = checked_strings(record.mentions, "Each list of personal values")
    return record._replace(mentions=list(mentions))


def _milliseconds_ago(age: timedelta = timedelta()) -> int:
    return int((time.time() - age.total_seconds()) * 1000)
