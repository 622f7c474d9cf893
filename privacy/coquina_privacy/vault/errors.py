"""The vault's errors. Their messages never hold a value, a key or a password."""

from typing import NamedTuple


class VaultError(Exception):
    """The vault cannot be read or written. No message holds a value, a key or a password."""


class VaultKeyError(VaultError):
    """The key is wrong, or a row was altered. Encryption cannot tell the two apart."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "The vault cannot be decrypted: the key is wrong, or the database was altered. "
            "Use the key that it was last written with, or restore it from a backup."
        )


class ClientError(VaultError, ValueError):
    """A client's name is misspelt, or differs only in letter case from another client's."""


class Doubt(NamedTuple):
    """A place where a short number stands, which may be the person's or a stranger's.

    `place` is a column of decided rows, a kind of token, or None for one decision whose column
    is not known. `texts` are the real texts of those decisions, and empty for tokens.
    """

    client: str | None
    number: str
    place: str | None
    texts: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Doubt about {self.where}>"

    @property
    def where(self) -> str:
        if self.place is None:
            return "a decided row, in a column that was not noted"
        if not self.texts:
            return f"a token of the kind {self.place}"
        rows = f"{len(self.texts):,} decided row{'s' * (len(self.texts) > 1)}"
        return f'the column "{self.place}" of {rows}'


class AmbiguousNumber(VaultError):
    """`forget` has erased all else, as `counts` says, and left what `doubts` lists.

    The erasure is not complete until each doubt is settled. The doubts hold real texts.
    """

    def __init__(self, doubts: list[Doubt], counts: dict[str, int]) -> None:
        super().__init__(doubts, counts)
        self.doubts, self.counts = doubts, counts

    @property
    def problem(self) -> str:
        """The places in doubt, in words that quote no value and suggest no fix."""
        places = "; ".join(dict.fromkeys(doubt.where for doubt in self.doubts))
        return (
            f"A short number is ambiguous: it stands in {places}. That may be somebody else's, "
            "so it was left. All else is erased."
        )

    def __str__(self) -> str:
        return f"{self.problem} Say what is the person's with `columns`, `kind` or `ask`."
