"""The master key, the ring key that it seals, and the key of each client.

A rotation changes the master key and keeps the ring key, so a vault that is open goes on working.
"""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import sqlalchemy as sa

from coquina_privacy.vault import schema
from coquina_privacy.vault.database import Database, delete_in, select_in
from coquina_privacy.vault.errors import ClientError, VaultError, VaultKeyError
from coquina_privacy.vault.notes import Ban, Bans, Notes
from coquina_privacy.vault.schema import (
    FIRST_FORMAT,
    FORMAT_VERSION,
    KEY_BYTES,
    Cipher,
    ClientKeys,
    KeyedHash,
    clients,
    from_utf8,
    header,
    utf8,
)
from coquina_privacy.vault.work import work_began

T = TypeVar("T")

_KEY_CHECK, _RING_KEY = b"key check", b"ring key"
_RING_NOTE = "key", "ring"
_SPELLING = "spelling"
TOKEN_BYTES = 12
_CLIENT_ROW = sa.select(clients).where(clients.c.client == sa.bindparam("name"))
_LOCK_CLIENT = (
    sa.update(clients)
    .where(clients.c.client == sa.bindparam("name"))
    .values(key_id=clients.c.key_id)
)


@runtime_checkable
class _Spelt(Protocol):
    """A name that its caller has put in lower case, and that says how it was written."""

    spelling: str | None


class StoredClient(NamedTuple):
    """A client's name as it is stored; no client is the empty name.

    An id of letters and digits, such as Salesforce's, can differ from another only in letter case.
    So it has a `spelling`, which must be the one that the vault saw first.
    """

    name: str
    spelling: str | None = None


class _Erased(Exception):
    """Undoes a write for a client that was erased after the work began."""


@dataclass(frozen=True, repr=False)
class ClientAccess:
    """One client's part of the vault, unlocked for one transaction.

    In a write, `ban` covers the people who were forgotten after the work under way began.
    """

    connection: sa.Connection
    client: str
    keys: ClientKeys
    sealed_salt: bytes
    ban: Ban | None = None

    def place(self, *parts: str) -> bytes:
        return _place(self.client, *parts)

    def select(self, table: sa.Table, digests: Sequence[bytes], *columns: str) -> Iterator[Any]:
        """Yield these columns of the client's rows that have one of the digests."""
        query = sa.select(*table.c[columns]).where(table.c.client == self.client)
        return select_in(self.connection, query, table.c.digest, digests)

    def delete(self, table: sa.Table, digests: Sequence[bytes]) -> None:
        its_own = sa.delete(table).where(table.c.client == self.client)
        delete_in(self.connection, its_own, table.c.digest, digests)

    def open_record(self, store: str, digest: bytes, sealed: bytes) -> Any:
        return json.loads(self.keys.cipher.open(sealed, self.place(store) + digest))

    def token_hash(self) -> KeyedHash:
        salt = self.keys.cipher.open(self.sealed_salt, self.place("salt"))
        return KeyedHash(salt, b"token", TOKEN_BYTES)

    def renew_salt(self) -> None:
        """With the old salt gone, not even the key links an old token to its value."""
        sealed = _new_salt(self.keys, self.client)
        self.connection.execute(
            sa.update(clients).where(clients.c.client == self.client).values(sealed_salt=sealed)
        )


class Keyring:
    def __init__(self, database: Database, master_key: bytes) -> None:
        self.database, self.notes = database, Notes(database)
        self._master = Cipher(master_key)
        self._wrappers: tuple[Cipher, ...] = (self._master,)
        self._unwrapped: dict[str, tuple[bytes, ClientKeys]] = {}
        self._last_warned: tuple[str, int] | None = None
        if not database.has_table(header):
            database.create(schema.metadata, self._begin)
        if not database.run(self._unlock):
            # A read-only database needs no ring key.
            with suppress(VaultError):
                database.create(schema.metadata, self._ring_key)

    def _begin(self, connection: sa.Connection) -> None:
        if connection.execute(sa.select(clients).limit(1)).first() is None:
            row = {"id": 1, "format": FIRST_FORMAT, "key_check": self._master.seal(b"", _KEY_CHECK)}
            connection.execute(self.database.insert(header).on_conflict_do_nothing(), row)
        self._ring_key(connection)

    def _unlock(self, connection: sa.Connection) -> bytes | None:
        """Check the master key, and return the ring key if it seals one."""
        ring_key, wrappers = None, [self._master]
        with suppress(VaultKeyError):
            ring_key = self._master.open(self.notes.get(connection, *_RING_NOTE) or b"", _RING_KEY)
            wrappers.append(Cipher(ring_key))
        _open(wrappers, self._key_check(connection), _KEY_CHECK)
        self._wrappers, self.bans = tuple(wrappers), Bans(self.notes, ring_key or b"")
        return ring_key

    def _ring_key(self, connection: sa.Connection) -> bytes:
        """Return it, making one if need be. Raises if the master key is no longer the vault's."""
        lock_header(connection)
        if ring_key := self._unlock(connection):
            return ring_key
        sealed = self._master.seal(os.urandom(KEY_BYTES), _RING_KEY)
        self.notes.put(connection, *_RING_NOTE, sealed)
        return self._ring_key(connection)

    def _key_check(self, connection: sa.Connection) -> Any:
        version = connection.scalar(sa.select(header.c.format))
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise VaultError(
                f"{self.database.name} has format {version}, written by a newer Coquina; this one "
                f"reads up to format {FORMAT_VERSION}. Upgrade Coquina."
            )
        return connection.scalar(sa.select(header.c.key_check))

    def _locked_wrapper(self, connection: sa.Connection) -> Cipher:
        """Return what seals clients' keys, and keep a rotation from changing that meanwhile."""
        lock_header(connection)
        return _open(self._wrappers, self._key_check(connection), _KEY_CHECK)[0]

    def read(
        self, client: StoredClient, work: Callable[[ClientAccess], T], wait: float | None = None
    ) -> T | None:
        """Return what the work returns, or None for a client that has stored nothing."""

        def unlocked(connection: sa.Connection) -> T | None:
            access = self._access(connection, client)
            return work(access) if access else None

        return self.database.run(unlocked, wait)

    def write(
        self, client: StoredClient, work: Callable[[ClientAccess], T], wait: float | None = None
    ) -> T | None:
        """A client's writers go one at a time, so what one reads stays true until it commits.

        Returns None, having done nothing, if the client was erased after the work under way began.
        """

        def locked(connection: sa.Connection) -> T:
            is_new = False
            while (access := self.lock(connection, client)) is None:
                self._add_client(connection, client.name)
                is_new = True
            ban = self.bans.since_work_began(connection, client.name)
            if ban and ban.is_total:
                raise _Erased
            # Release 0.1 noted no spelling and listed names in lower case, so that tells nothing.
            is_telling = client.spelling and (is_new or client.spelling != client.name)
            if is_telling and not self.notes.get(connection, _SPELLING, client.name):
                self.notes.put(connection, _SPELLING, client.name, utf8(client.spelling or ""))
            return work(replace(access, ban=ban) if ban else access)

        try:
            return self.database.run(locked, wait)
        except _Erased:
            if self._last_warned != (erased := (client.name, work_began())):
                self._last_warned = erased
                logging.getLogger("coquina").warning(
                    "%s was erased during this work, so nothing more of it is stored.",
                    f"Client {client.name}" if client.name else "The data with no client",
                )
            return None

    def spelt(self, names: sa.Select[str], wait: float | None = None) -> list[str | None]:
        """List the clients that a query names, spelt as they must be. None is for no client."""

        def listed(connection: sa.Connection) -> list[str | None]:
            noted = self.notes.of_topic(connection, _SPELLING)
            found = sorted(connection.scalars(names))
            return [from_utf8(noted[name]) if name in noted else name or None for name in found]

        return self.database.run(listed, wait)

    def lock(self, connection: sa.Connection, client: StoredClient) -> ClientAccess | None:
        locked = connection.execute(_LOCK_CLIENT, {"name": client.name}).rowcount
        return self._access(connection, client) if locked else None

    def check_spelling(self, connection: sa.Connection, client: StoredClient) -> None:
        noted = client.spelling and self.notes.get(connection, _SPELLING, client.name)
        if noted and (first := from_utf8(noted)) != client.spelling:
            raise ClientError(
                f"The clients {first} and {client.spelling} differ only in letter case. If they "
                f"are one, write {first}. If they are two, give one another name."
            )

    def _access(self, connection: sa.Connection, client: StoredClient) -> ClientAccess | None:
        name = client.name
        row = connection.execute(_CLIENT_ROW, {"name": name}).first()
        if row is None:
            self._refuse_orphans(connection, name)
            return None
        self.check_spelling(connection, client)
        key_id, keys = self._unwrapped.get(name, (None, None))
        if keys is None or key_id != row.key_id:
            keys = ClientKeys(_open(self._wrappers, row.wrapped_key, _place(name, "key"))[1])
            self._unwrapped[name] = row.key_id, keys
        return ClientAccess(connection, name, keys, row.sealed_salt)

    def _refuse_orphans(self, connection: sa.Connection, name: str) -> None:
        """Rows without their client's key were tampered with; a new key would hide that."""
        has_key = sa.exists().where(clients.c.client == name)
        for table in (schema.tokens, schema.records):
            if connection.scalar(sa.select(sa.exists().where(table.c.client == name) & ~has_key)):
                raise VaultKeyError

    def _add_client(self, connection: sa.Connection, name: str) -> None:
        wrapper, secret = self._locked_wrapper(connection), os.urandom(KEY_BYTES)
        self._refuse_orphans(connection, name)
        row = {
            "client": name,
            "key_id": os.urandom(8),
            "wrapped_key": wrapper.seal(secret, _place(name, "key")),
            "sealed_salt": _new_salt(ClientKeys(secret), name),
        }
        connection.execute(self.database.insert(clients).on_conflict_do_nothing(), row)

    def destroy_key(self, connection: sa.Connection, client: StoredClient) -> None:
        # Waits for a first write of this client, whose key would otherwise outlive its rows.
        self._locked_wrapper(connection)
        self.check_spelling(connection, client)
        name = client.name
        connection.execute(sa.delete(clients).where(clients.c.client == name))
        self.notes.delete(connection, _SPELLING, name)
        self.bans.on_client(connection, name)
        self._unwrapped.pop(name, None)

    def rotate(self, new_key: bytes) -> None:
        """One transaction, so a kill leaves the vault wholly under one key or the other."""
        new = Cipher(new_key)
        written: list[bytes] = []

        def reseal(connection: sa.Connection) -> None:
            if self.notes.get(connection, *_RING_NOTE) in written:
                return  # The commit passed, and only its confirmation was lost.
            ring_key = self._ring_key(connection)
            ring = Cipher(ring_key)
            for row in connection.execute(sa.select(clients)).all():
                place = _place(row.client, "key")
                wrapped = ring.seal(_open(self._wrappers, row.wrapped_key, place)[1], place)
                this_key = clients.c.key_id == row.key_id
                connection.execute(sa.update(clients).where(this_key).values(wrapped_key=wrapped))
            check = ring.seal(b"", _KEY_CHECK)
            connection.execute(sa.update(header).values(format=FORMAT_VERSION, key_check=check))
            written.append(new.seal(ring_key, _RING_KEY))
            self.notes.put(connection, *_RING_NOTE, written[-1])

        self.database.run(reseal)
        self._master = new


def stored_client(client: str | None) -> StoredClient:
    if client is None:
        return StoredClient("")
    if not isinstance(client, str) or not client.strip():
        raise ValueError("`client` must be a name, or None for no client.")
    written = client.strip()
    if type(client) is not str and isinstance(client, _Spelt):
        return StoredClient(written.casefold(), client.spelling)
    is_id = any(map(str.isdigit, written)) and any(map(str.isalpha, written))
    return StoredClient(written.casefold(), written if is_id else None)


def lock_header(connection: sa.Connection) -> None:
    connection.execute(sa.update(header).values(format=header.c.format))


def _open(ciphers: Iterable[Cipher], sealed: bytes, place: bytes) -> tuple[Cipher, bytes]:
    for cipher in ciphers:
        with suppress(VaultKeyError):
            return cipher, cipher.open(sealed, place)
    raise VaultKeyError


def _place(*parts: str) -> bytes:
    return utf8("\0".join(parts))


def _new_salt(keys: ClientKeys, client: str) -> bytes:
    return keys.cipher.seal(os.urandom(KEY_BYTES), _place(client, "salt"))
