"""What callers hand to a store. It is apart from the store, which is slow to import."""

from collections.abc import Iterable
from typing import Any, NamedTuple

# A store, with no client, for copies of what may be any client's. Every erasure empties it.
UNOWNED = "unowned copies"


class Record(NamedTuple):
    """`data` is any JSON value. `mentions` are the personal values it holds or is keyed on."""

    key: bytes
    data: Any
    mentions: Iterable[str] = ()

    def __repr__(self) -> str:
        return "<Record>"
