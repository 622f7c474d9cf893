"""The vault's errors. Their messages never hold a value, a key or a password."""


class VaultError(Exception):
    """The vault cannot be read or written."""


class VaultKeyError(VaultError):
    """The key is wrong, or a row was altered. Encryption cannot tell the two apart."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "The vault cannot be decrypted: the key is wrong, or the database was altered. "
            "Use the key that it was last written with, or restore it from a backup."
        )
