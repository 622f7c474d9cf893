"""The stored format: its tables, its encryption and its keyed hashes.

A change here needs a new version and a tested migration.
"""

import os
from hashlib import blake2b

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, Table, Text

from coquina_privacy.vault.errors import VaultKeyError

# In format 1 the master key seals the key check and the clients' keys. The first rotation moves
# them under the ring key, which the master key seals, and that is format 2.
FIRST_FORMAT, FORMAT_VERSION = 1, 2

KEY_BYTES = 32
_DIGEST_BYTES = 16
_NONCE_BYTES = 12
# Padding keeps a ciphertext's length from telling one short name or label from another.
_BLOCK = 32
_PADDING = [b"\x80" + bytes(_BLOCK - 1 - used) for used in range(_BLOCK)]

metadata = MetaData()

header = Table(
    "coquina_vault",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("format", Integer, nullable=False),
    Column("key_check", LargeBinary, nullable=False),
)

clients = Table(
    "coquina_clients",
    metadata,
    Column("client", Text, primary_key=True),
    # New after an erasure, which tells other processes to drop the keys they remember.
    Column("key_id", LargeBinary, nullable=False),
    Column("wrapped_key", LargeBinary, nullable=False),
    Column("sealed_salt", LargeBinary, nullable=False),
)

tokens = Table(
    "coquina_tokens",
    metadata,
    Column("client", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("token", Text, nullable=False, unique=True),
    Column("sealed", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

records = Table(
    "coquina_records",
    metadata,
    Column("client", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("store", Text, nullable=False),
    Column("saved_at", BigInteger, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

# Which personal values a record or token holds. `holder` is its digest.
mentions = Table(
    "coquina_mentions",
    metadata,
    Column("client", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("holder", LargeBinary, primary_key=True),
    sqlite_with_rowid=False,
)

reveals = Table(
    "coquina_reveals",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("client", Text, nullable=False),
    Column("revealed_at", BigInteger, nullable=False),
    Column("count", Integer, nullable=False),
)

# What the vault notes about itself. A database that lacks it gains it when it is first opened.
notes = Table(
    "coquina_notes",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("noted_at", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
)


class Cipher:
    """AES-256-GCM. `place` names where a ciphertext belongs, so it opens nowhere else."""

    def __init__(self, key: bytes) -> None:
        if not isinstance(key, bytes) or len(key) != KEY_BYTES:
            raise ValueError(f"A key is {KEY_BYTES} bytes. Make one with Vault.new_key().")
        self._aes = AESGCM(key)

    def seal(self, plain: bytes, place: bytes) -> bytes:
        return self.seal_all([plain], [place])[0]

    def seal_all(self, plains: list[bytes], places: list[bytes]) -> list[bytes]:
        encrypt, noise = self._aes.encrypt, os.urandom(_NONCE_BYTES * len(plains))
        nonces = [noise[at : at + _NONCE_BYTES] for at in range(0, len(noise), _NONCE_BYTES)]
        return [
            nonce + encrypt(nonce, plain + _PADDING[len(plain) % _BLOCK], place)
            for nonce, plain, place in zip(nonces, plains, places, strict=True)
        ]

    def open(self, sealed: bytes, place: bytes) -> bytes:
        try:
            padded = self._aes.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], place)
        except (InvalidTag, ValueError, TypeError):
            raise VaultKeyError from None
        return padded[: padded.rindex(b"\x80")]


class KeyedHash:
    """BLAKE2b under a key, for one purpose."""

    def __init__(self, key: bytes, purpose: bytes, size: int = _DIGEST_BYTES) -> None:
        self._start = blake2b(key=key, person=purpose, digest_size=size)

    def __call__(self, data: bytes) -> bytes:
        state = self._start.copy()
        state.update(data)
        return state.digest()


class ClientKeys:
    """All that is derived from one client's secret."""

    def __init__(self, secret: bytes) -> None:
        self.cipher = Cipher(KeyedHash(secret, b"cipher", KEY_BYTES)(b""))
        self.value_digest = KeyedHash(secret, b"value")
        self.record_id = KeyedHash(secret, b"record")
        self.mention_digest = KeyedHash(secret, b"mention")


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def from_utf8(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
