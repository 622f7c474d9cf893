"""Find personal data in text, replace it by placeholders, and put it back."""

from typing import TYPE_CHECKING, Any

from coquina_privacy.masker import Detector, Masker
from coquina_privacy.private import Private
from coquina_privacy.pseudonyms import PlaceholderError, Restorer
from coquina_privacy.session import Masked, Session
from coquina_privacy.spans import BUILT_IN_KINDS, Span
from coquina_privacy.vault.errors import AmbiguousNumber, ClientError, VaultError, VaultKeyError

if TYPE_CHECKING:
    from coquina_privacy.vault.vault import Vault

__all__ = [
    "BUILT_IN_KINDS",
    "AmbiguousNumber",
    "ClientError",
    "Detector",
    "Masked",
    "Masker",
    "PlaceholderError",
    "Private",
    "Restorer",
    "Session",
    "Span",
    "Vault",
    "VaultError",
    "VaultKeyError",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # SQLAlchemy takes longer to import than all the rest.
        if name != "Vault":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from coquina_privacy.vault.vault import Vault

        return Vault
