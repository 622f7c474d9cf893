"""Encryption and keyed hashes. Their exact form is part of the stored format."""

import os
from hashlib import blake2b

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from coquina_privacy.vault.errors import VaultKeyError

KEY_BYTES = 32
DIGEST_BYTES = 16

_NONCE_BYTES = 12
# Padding keeps a ciphertext's length from telling one short name or label from another.
_BLOCK = 32
_PADDING = [b"\x80" + bytes(_BLOCK - 1 - used) for used in range(_BLOCK)]


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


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

    def __init__(self, key: bytes, purpose: bytes, size: int = DIGEST_BYTES) -> None:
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
