"""The master key, and the key of each client that it wraps."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from coquina_privacy.vault import schema
from coquina_privacy.vault.database import Database
from coquina_privacy.vault.errors import VaultError, VaultKeyError
from coquina_privacy.vault.schema import FORMAT_VERSION, clients, header
from coquina_privacy.vault.sealing import KEY_BYTES, Cipher, ClientKeys, KeyedHash, utf8

_KEY_CHECK = b"key check"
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
        self.database = database
        # Two during a rotation, since other threads may read either side of its commit.
        self._masters: tuple[Cipher, ...] = (Cipher(key),)
        self._unwrapped: dict[str, tuple[bytes, ClientKeys]] = {}
        if not database.has_table(header):
            self._create()
        with database.transaction() as connection:
            self._current_master(connection)

    def _create(self) -> None:
        with self.database.creating(schema.metadata) as connection:
            if connection.execute(sa.select(clients).limit(1)).first() is None:
                check = self._masters[0].seal(b"", _KEY_CHECK)
                row = {"id": 1, "format": FORMAT_VERSION, "key_check": check}
                connection.execute(self.database.insert(header).on_conflict_do_nothing(), row)

    def _current_master(self, connection: sa.Connection) -> Cipher:
        version = connection.scalar(sa.select(header.c.format))
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise VaultError(
                f"{self.database.name} has format {version}, written by a newer Coquina; this one "
                f"reads format {FORMAT_VERSION}. Upgrade Coquina."
            )
        check: Any = connection.scalar(sa.select(header.c.key_check))
        return self._open(check, _KEY_CHECK)[0]

    def _locked_master(self, connection: sa.Connection) -> Cipher:
        """Keep a rotation from passing between wrapping a key and storing it."""
        connection.execute(sa.update(header).values(format=header.c.format))
        return self._current_master(connection)

    def _open(self, sealed: bytes, place: bytes) -> tuple[Cipher, bytes]:
        for master in self._masters:
            with suppress(VaultKeyError):
                return master, master.open(sealed, place)
        raise VaultKeyError

    @contextmanager
    def reading(self, client: str | None) -> Iterator[Drawer | None]:
        """Yield None for a client that has stored nothing."""
        with self.database.transaction() as connection:
            yield self._drawer(connection, client_name(client))

    @contextmanager
    def writing(self, client: str | None) -> Iterator[Drawer]:
        """A client's writers take turns, so what one reads stays true until it commits."""
        name = client_name(client)
        with self.database.transaction() as connection:
            while (drawer := self.lock(connection, name)) is None:
                self._add_client(connection, name)
            yield drawer

    def clients(self) -> list[str | None]:
        with self.database.transaction() as connection:
            return [
                name or None for name in sorted(connection.scalars(sa.select(clients.c.client)))
            ]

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
            keys = ClientKeys(self._open(row.wrapped_key, _place(name, "key"))[1])
            self._unwrapped[name] = row.key_id, keys
        return Drawer(connection, name, keys, row.sealed_salt)

    def _refuse_orphans(self, connection: sa.Connection, name: str) -> None:
        """Rows without their client's key were tampered with; a new key would hide that."""
        has_key = sa.exists().where(clients.c.client == name)
        for table in (schema.tokens, schema.records):
            if connection.scalar(sa.select(sa.exists().where(table.c.client == name) & ~has_key)):
                raise VaultKeyError

    def _add_client(self, connection: sa.Connection, name: str) -> None:
        master, secret = self._locked_master(connection), os.urandom(KEY_BYTES)
        self._refuse_orphans(connection, name)
        row = {
            "client": name,
            "key_id": os.urandom(8),
            "wrapped_key": master.seal(secret, _place(name, "key")),
            "sealed_salt": _new_salt(ClientKeys(secret), name),
        }
        connection.execute(self.database.insert(clients).on_conflict_do_nothing(), row)

    def destroy_key(self, connection: sa.Connection, name: str) -> None:
        # Waits for a first write of this client, whose key would otherwise outlive its rows.
        self._locked_master(connection)
        connection.execute(sa.delete(clients).where(clients.c.client == name))
        self._unwrapped.pop(name, None)

    def rotate(self, new_key: bytes) -> None:
        """One transaction, so a kill leaves the vault wholly under one key or the other."""
        new = Cipher(new_key)
        self._masters = (new, *self._masters)
        with self.database.transaction() as connection:
            old = self._locked_master(connection)
            for row in connection.execute(sa.select(clients)).all():
                place = _place(row.client, "key")
                wrapped = new.seal(old.open(row.wrapped_key, place), place)
                this_key = clients.c.key_id == row.key_id
                connection.execute(sa.update(clients).where(this_key).values(wrapped_key=wrapped))
            connection.execute(sa.update(header).values(key_check=new.seal(b"", _KEY_CHECK)))
        self._masters = (new,)
