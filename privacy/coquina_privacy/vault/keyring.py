"""The master key, the ring key that it seals, and the key of each client.

A rotation changes the master key and keeps the ring key, so a vault that is open goes on working.
"""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa

from coquina_privacy.vault import schema
from coquina_privacy.vault.database import Database
from coquina_privacy.vault.errors import VaultError, VaultKeyError
from coquina_privacy.vault.notes import Notes
from coquina_privacy.vault.schema import FIRST_FORMAT, FORMAT_VERSION, clients, header
from coquina_privacy.vault.sealing import KEY_BYTES, Cipher, ClientKeys, KeyedHash, utf8

T = TypeVar("T")

_KEY_CHECK, _RING_KEY = b"key check", b"ring key"
_RING_NOTE = "key", "ring"
_TOKEN_BYTES = 12
_CLIENT_ROW = sa.select(clients).where(clients.c.client == sa.bindparam("name"))
_LOCK_CLIENT = (
    sa.update(clients)
    .where(clients.c.client == sa.bindparam("name"))
    .values(key_id=clients.c.key_id)
)


def client_name(client: str | None) -> str:
    """Return a client's name as it is stored; no client is the empty name."""
    if client is not None and (not isinstance(client, str) or not client.strip()):
        raise ValueError("`client` must be a name, or None for no client.")
    return (client or "").strip().casefold()


def _place(*parts: str) -> bytes:
    return utf8("\0".join(parts))


@dataclass(frozen=True, repr=False)
class Drawer:
    """One client's part of the vault, unlocked for one transaction."""

    connection: sa.Connection
    client: str
    keys: ClientKeys
    sealed_salt: bytes

    def place(self, *parts: str) -> bytes:
        return _place(self.client, *parts)

    def open_record(self, store: str, digest: bytes, sealed: bytes) -> Any:
        return json.loads(self.keys.cipher.open(sealed, self.place(store) + digest))

    def token_hash(self) -> KeyedHash:
        salt = self.keys.cipher.open(self.sealed_salt, self.place("salt"))
        return KeyedHash(salt, b"token", _TOKEN_BYTES)

    def renew_salt(self) -> None:
        """With the old salt gone, not even the key links an old token to its value."""
        sealed = _new_salt(self.keys, self.client)
        self.connection.execute(
            sa.update(clients).where(clients.c.client == self.client).values(sealed_salt=sealed)
        )


def _new_salt(keys: ClientKeys, client: str) -> bytes:
    return keys.cipher.seal(os.urandom(KEY_BYTES), _place(client, "salt"))


class Keyring:
    def __init__(self, database: Database, key: bytes) -> None:
        self.database, self.notes = database, Notes(database)
        self._master = Cipher(key)
        self._wrappers: tuple[Cipher, ...] = (self._master,)
        self._unwrapped: dict[str, tuple[bytes, ClientKeys]] = {}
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
        self._wrappers = tuple(wrappers)
        return ring_key

    def _ring_key(self, connection: sa.Connection) -> bytes:
        """Return it, making one if need be. Raises if the master key is no longer the vault's."""
        _lock_header(connection)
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
        _lock_header(connection)
        return _open(self._wrappers, self._key_check(connection), _KEY_CHECK)[0]

    def read(
        self, client: str | None, work: Callable[[Drawer], T], wait: float | None = None
    ) -> T | None:
        """Return what the work returns, or None for a client that has stored nothing."""
        name = client_name(client)

        def unlocked(connection: sa.Connection) -> T | None:
            drawer = self._drawer(connection, name)
            return work(drawer) if drawer else None

        return self.database.run(unlocked, wait)

    def write(
        self, client: str | None, work: Callable[[Drawer], T], wait: float | None = None
    ) -> T:
        """A client's writers take turns, so what one reads stays true until it commits."""
        name = client_name(client)

        def locked(connection: sa.Connection) -> T:
            while (drawer := self.lock(connection, name)) is None:
                self._add_client(connection, name)
            return work(drawer)

        return self.database.run(locked, wait)

    def clients(self) -> list[str | None]:
        names = self.database.run(lambda c: sorted(c.scalars(sa.select(clients.c.client))))
        return [name or None for name in names]

    def lock(self, connection: sa.Connection, name: str) -> Drawer | None:
        locked = connection.execute(_LOCK_CLIENT, {"name": name}).rowcount
        return self._drawer(connection, name) if locked else None

    def _drawer(self, connection: sa.Connection, name: str) -> Drawer | None:
        row = connection.execute(_CLIENT_ROW, {"name": name}).first()
        if row is None:
            self._refuse_orphans(connection, name)
            return None
        key_id, keys = self._unwrapped.get(name, (None, None))
        if keys is None or key_id != row.key_id:
            keys = ClientKeys(_open(self._wrappers, row.wrapped_key, _place(name, "key"))[1])
            self._unwrapped[name] = row.key_id, keys
        return Drawer(connection, name, keys, row.sealed_salt)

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

    def destroy_key(self, connection: sa.Connection, name: str) -> None:
        # Waits for a first write of this client, whose key would otherwise outlive its rows.
        self._locked_wrapper(connection)
        connection.execute(sa.delete(clients).where(clients.c.client == name))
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


def _lock_header(connection: sa.Connection) -> None:
    connection.execute(sa.update(header).values(format=header.c.format))


def _open(ciphers: Iterable[Cipher], sealed: bytes, place: bytes) -> tuple[Cipher, bytes]:
    for cipher in ciphers:
        with suppress(VaultKeyError):
            return cipher, cipher.open(sealed, place)
    raise VaultKeyError
