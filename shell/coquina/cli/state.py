"""Where the command line keeps its database and its key."""

from __future__ import annotations

import base64
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from coquina.cli.terminal import say
from coquina_privacy import VaultError, VaultKeyError

if TYPE_CHECKING:
    from coquina_privacy import Vault

_KEY_BYTES = 32


class State:
    def __init__(self) -> None:
        from platformdirs import user_config_path, user_data_path

        from coquina.settings import Settings

        settings = Settings()
        home = settings.coquina_home and settings.coquina_home.expanduser()
        self.folder = home or user_data_path("coquina", appauthor=False)
        self.key_file = (home or user_config_path("coquina", appauthor=False)) / "key"
        self._next_key_file = self.key_file.with_name("key.next")
        self._url = settings.coquina_database_url
        self._key = settings.coquina_key

    @property
    def key_is_in_environment(self) -> bool:
        return self._key is not None

    def database_url(self, *, create: bool = True) -> str:
        if self._url:
            return self._url.get_secret_value()
        from sqlalchemy import URL

        file = self.folder / "coquina.db"
        if create:
            with _file_errors():
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not file.exists():
                    file.touch(mode=0o600)
        return URL.create("sqlite", database=str(file)).render_as_string()

    def has_vault(self) -> bool:
        from coquina_privacy import Vault

        return Vault.exists(self.database_url(create=False))

    def existing_vault(self) -> Vault:
        """Open the vault for a command that must not mistake the wrong place for an empty one."""
        if not self.has_vault():
            place = "COQUINA_DATABASE_URL" if self._url else self.folder
            raise VaultError(f"There is no vault in {place} yet. Is COQUINA_HOME right?")
        return self.vault()

    def vault(self) -> Vault:
        from coquina_privacy import Vault

        url = self.database_url()
        if self._key:
            return Vault(url, key=decode_key(self._key.get_secret_value(), "COQUINA_KEY"))
        with _file_errors():
            # In this order: another first run creates the key before the database.
            if not self.has_vault():
                self._create_key(Vault.new_key())
            if not self.key_file.exists():
                raise VaultError(
                    f"The vault exists, but its key {self.key_file} does not. Restore the key from "
                    "your backup, or set COQUINA_KEY. A new key could read nothing that is stored."
                )
            # The next key fits if a rotation was killed between the database and the key file;
            # a retired one, if the key file served another database when it was rotated.
            # The key file comes twice, since a rotation under way may replace it in between.
            files = (self.key_file, self._next_key_file, self.key_file, *self._retired_key_files())
            for file in files:
                with suppress(VaultKeyError, FileNotFoundError):
                    vault = Vault(url, key=_read_key(file))
                    if file == self._next_key_file:
                        self._adopt_next_key()
                    return vault
            raise VaultKeyError

    def rotate_key_file(self, vault: Vault) -> None:
        """Keep the key that opens the vault on disk at every moment."""
        with _file_errors():
            # A key left by a killed rotation is reused, never overwritten.
            _publish(self._next_key_file, vault.new_key())
            vault.rotate(_read_key(self._next_key_file))
            self._adopt_next_key()

    def _retired_key_files(self) -> list[Path]:
        return list(self.key_file.parent.glob("key.retired-*"))

    def _adopt_next_key(self) -> None:
        # No key is ever destroyed here, since we cannot know what else it opens.
        retired = _read_key(self.key_file)
        _publish(self.key_file.with_name(f"key.retired-{sha256(retired).hexdigest()[:8]}"), retired)
        with suppress(FileNotFoundError):
            self._next_key_file.replace(self.key_file)

    def _create_key(self, key: bytes) -> None:
        if not self.key_file.exists() and _publish(self.key_file, key):
            say(f"Created the key {self.key_file}. Back it up: nothing stored opens without it.")


def encode_key(key: bytes) -> str:
    return key.hex()


def decode_key(text: str, origin: str) -> bytes:
    text = text.strip()
    with suppress(ValueError):
        is_hex = len(text) == _KEY_BYTES * 2
        key = bytes.fromhex(text) if is_hex else base64.urlsafe_b64decode(text + "=")
        if len(key) == _KEY_BYTES:
            return key
    raise VaultError(f"{origin} must hold a {_KEY_BYTES}-byte key, in hex or base64.")


def _read_key(path: Path) -> bytes:
    return decode_key(path.read_text(encoding="ascii", errors="replace"), str(path))


def _publish(path: Path, key: bytes) -> bool:
    """Write a key file whole and readable by its owner alone, unless it exists."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".key") as draft:
        draft.write(encode_key(key) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return False
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
    return True


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise VaultError(
            f"Cannot use {error.filename or 'the state folder'}: {error.strerror}. "
            "COQUINA_HOME names another folder."
        ) from None
