"""Sealed records: the one way in which anything but a token is stored."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa

from coquina_privacy.masker import checked_strings
from coquina_privacy.vault.database import insert_rows, select_in
from coquina_privacy.vault.erasure import add_mentions, drop_stale_mentions
from coquina_privacy.vault.errors import VaultError
from coquina_privacy.vault.keyring import ClientAccess, Keyring, StoredClient, stored_client
from coquina_privacy.vault.record import Record, text_of_record
from coquina_privacy.vault.schema import records, utf8


class Store:
    """A named set of records, from `Vault.store`. Keys are stored only as keyed hashes."""

    def __init__(self, keyring: Keyring, name: str, wait: float | None = None) -> None:
        self._keyring, self._name, self._wait = keyring, name, wait
        self._database = keyring.database

    def _digests(self, access: ClientAccess, keys: Iterable[bytes]) -> list[bytes]:
        prefix = utf8(f"{self._name}\0")
        return [access.keys.record_id(prefix + key) for key in keys]

    def get(
        self, keys: Sequence[bytes], *, client: str | None, max_age: timedelta | None = None
    ) -> list[Any]:
        """Return the data under each record key, or None where there is none or it is too old."""
        read = partial(self._read, keys=keys, max_age=max_age)
        found = self._keyring.read(stored_client(client), read, self._wait)
        return found or [None] * len(keys)

    def _read(
        self, access: ClientAccess, keys: Sequence[bytes], max_age: timedelta | None
    ) -> list[Any]:
        digests = self._digests(access, keys)
        query = sa.select(records.c.digest, records.c.sealed)
        query = query.where(records.c.client == access.client)
        if max_age is not None:
            query = query.where(records.c.saved_at > _milliseconds_ago(max_age))
        found = {
            digest: access.open_record(self._name, digest, sealed)
            for digest, sealed in select_in(access.connection, query, records.c.digest, digests)
        }
        return [found.get(digest) for digest in digests]

    def put(self, entries: Sequence[Record], *, client: str | None) -> bool:
        """Save them in one transaction, replacing those with the same keys.

        Returns False if any was left out, because its client or its person was erased after the
        work under way began.
        """
        if not (listed := list(map(_settled, entries))):
            return True
        write = partial(self._write, entries=listed)
        return bool(self._keyring.write(stored_client(client), write, self._wait))

    def mention(self, entries: Sequence[tuple[bytes, list[str]]], *, client: str | None) -> None:
        """Add personal values to those by which `forget` reaches the records with these keys."""

        def add(access: ClientAccess) -> None:
            digests = self._digests(access, (key for key, _ in entries))
            held = set(self._held(access, digests))
            pairs = [(d, values) for d, (_, values) in zip(digests, entries, strict=True)]
            banned = {d for d, values in pairs if access.ban and access.ban.covers(values)}
            access.delete(records, [*banned])
            held -= banned
            add_mentions(self._database, access, (pair for pair in pairs if pair[0] in held))

        self._keyring.write(stored_client(client), add, self._wait)

    def update(
        self, key: bytes, change: Callable[[Any], Record | None], *, client: str | None
    ) -> None:
        """Save what `change` makes of the key's data (None if it has none), unless that is None.

        No thread or process can write in between. `change` must not use the vault.
        """
        self.update_all([key], lambda found: filter(None, [change(found[0])]), client=client)

    def update_all(
        self,
        keys: Sequence[bytes],
        change: Callable[[list[Any]], Iterable[Record]],
        *,
        client: str | None,
    ) -> None:
        """`update` for several keys in one transaction. `change` returns the records to save."""
        tried: list[tuple[str, str]] = []

        def read_and_write(access: ClientAccess) -> None:
            found = self._read(access, keys, None)
            before = json.dumps(found)
            # The connection was lost at the last try, perhaps after its commit had passed.
            if tried and before == tried[-1][1]:
                return
            if tried and before != tried[-1][0]:
                raise VaultError("The database went away during a change, which may be lost.")
            if changed := list(map(_settled, change(found))):
                self._write(access, changed, reads_text=True)
                after = dict(zip(keys, found, strict=True)) | {r.key: r.data for r in changed}
                tried.append((before, json.dumps([after[key] for key in keys])))

        self._keyring.write(stored_client(client), read_and_write, self._wait)

    def _write(
        self, access: ClientAccess, entries: Sequence[Record], reads_text: bool = False
    ) -> bool:
        database, banned = self._database, set[bytes]()
        if ban := access.ban:
            banned = {
                key
                for key, data, mentions in entries
                if self._name in ban.stores
                or ban.covers(mentions, text_of_record(data) if reads_text else "")
            }
            # Had they been saved in time, `forget` would have taken each whole.
            access.delete(records, self._digests(access, banned))
            entries = [entry for entry in entries if entry.key not in banned]
        digests = self._digests(access, (entry.key for entry in entries))
        place, now = access.place(self._name), _milliseconds_ago()
        sealed = access.keys.cipher.seal_all(
            [json.dumps(entry.data).encode() for entry in entries],
            [place + digest for digest in digests],
        )
        latest = sorted(dict(zip(digests, sealed, strict=True)).items())
        rows = [(access.client, digest, self._name, now, blob) for digest, blob in latest]
        insert = database.insert(records)
        newer = {"sealed": insert.excluded.sealed, "saved_at": insert.excluded.saved_at}
        upsert = insert.on_conflict_do_update(index_elements=["client", "digest"], set_=newer)
        insert_rows(access.connection, upsert, rows)
        add_mentions(database, access, zip(digests, (e.mentions for e in entries), strict=True))
        return not banned

    def clients(self, *, max_age: timedelta | None = None) -> list[str | None]:
        """List who has records here, or has saved some lately. None stands for no client."""
        query = sa.select(records.c.client).where(self._saved_within(max_age)).distinct()
        return self._keyring.spelt(query, self._wait)

    def values(self, *, client: str | None, max_age: timedelta | None = None) -> list[Any]:
        """Return the data of one client's records, or of those saved lately, oldest first."""

        def opened(access: ClientAccess) -> list[Any]:
            query = sa.select(records.c.digest, records.c.sealed).order_by(records.c.saved_at)
            query = query.where(records.c.client == access.client, self._saved_within(max_age))
            rows = access.connection.execute(query)
            return [access.open_record(self._name, *row) for row in rows]

        return self._keyring.read(stored_client(client), opened, self._wait) or []

    def _saved_within(self, age: timedelta | None) -> sa.ColumnElement[bool]:
        # As a parameter, the name would keep a prepared statement from using the store's `index`.
        own = records.c.store == sa.literal(self._name, literal_execute=True)
        return own if age is None else own & (records.c.saved_at > _milliseconds_ago(age))

    def index(self) -> None:
        """Make `values` and `clients` quick for good, however many records the other stores hold.

        It is for a store that is read again and again. A database that may not be altered is left
        as it is.
        """
        name = f"coquina_index_{utf8(self._name).hex()}"[:63]
        # On a copy of the table, or every new vault would get the index too.
        table = records.to_metadata(sa.MetaData())
        own = table.c.store == self._name
        index = sa.Index(
            name, table.c.client, table.c.saved_at, sqlite_where=own, postgresql_where=own
        )
        with suppress(VaultError):
            self._database.create(sa.MetaData(), partial(index.create, checkfirst=True))

    def delete(self, keys: Sequence[bytes], *, client: str | None) -> int:
        """Delete the records with these keys, and return how many there were."""
        owner = stored_client(client)

        def delete(connection: sa.Connection) -> int:
            if (access := self._keyring.lock(connection, owner)) is None:
                return 0
            access.delete(records, found := self._held(access, self._digests(access, keys)))
            return len(found)

        if count := self._database.run(delete, self._wait):
            drop_stale_mentions(self._keyring, owner)
        return count

    def _held(self, access: ClientAccess, digests: list[bytes]) -> list[bytes]:
        return [digest for (digest,) in access.select(records, digests, "digest")]

    def scrub(self, done: str) -> None:
        """Leave no encrypted remnant of what was deleted or replaced. Slow on a large vault."""
        self._database.scrub(done)

    def check_spelling(self, client: str | None) -> None:
        """Raise `ClientError` if the vault knows this id in another letter case."""
        check = partial(self._keyring.check_spelling, client=stored_client(client))
        self._database.run(check, self._wait)

    def admit(self, client: str | None) -> None:
        """Make the client known before work is done for it, so that it can be erased meanwhile.

        Raises now if the database is read-only or stays locked.
        """
        bans = self._keyring.bans
        self._keyring.write(
            stored_client(client), lambda access: bans.expire(access.connection), self._wait
        )

    def expire(self, older_than: timedelta, *, client: str | None = None) -> int:
        """Delete the older records of one client, or of all, and return how many."""
        old = (records.c.store == self._name) & (
            records.c.saved_at <= _milliseconds_ago(older_than)
        )
        if client is not None:
            self.check_spelling(client)
            old &= records.c.client == stored_client(client).name
        return self._delete_where(old)

    def clear(self, *, client: str | None, scrub: bool = True) -> int:
        """Delete all the records of one client, and return how many. Work under way adds none."""
        self.check_spelling(client)
        name = stored_client(client).name
        self._database.run(lambda c: self._keyring.bans.on_store(c, name, self._name), self._wait)
        self._database.run(partial(self._keyring.lock, client=StoredClient(name)), self._wait)
        its_own = records.c.client == name
        return self._delete_where(its_own & (records.c.store == self._name), scrub)

    def _delete_where(self, doomed: sa.ColumnElement[bool], scrub: bool = True) -> int:
        def delete(owner: StoredClient, connection: sa.Connection) -> int:
            self._keyring.lock(connection, owner)
            its_own = records.c.client == owner.name
            return connection.execute(sa.delete(records).where(doomed, its_own)).rowcount

        count, owners = 0, sa.select(records.c.client).where(doomed).distinct()
        for owner in map(
            StoredClient, self._database.run(lambda c: c.scalars(owners).all(), self._wait)
        ):
            count += self._database.run(partial(delete, owner), self._wait)
            drop_stale_mentions(self._keyring, owner)
        if count and scrub:
            self._database.scrub(f"Records deleted: {count}.")
        return count


def _settled(record: Record) -> Record:
    """Its mentions as a list, which a second try can read again."""
    mentions = checked_strings(record.mentions, "Each list of personal values")
    return record._replace(mentions=list(mentions))


def _milliseconds_ago(age: timedelta = timedelta()) -> int:
    return int((time.time() - age.total_seconds()) * 1000)
