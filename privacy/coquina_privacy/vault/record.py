"""What callers hand to a store. It is apart from the store, which is slow to import."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from coquina_privacy.json_values import texts_in
from coquina_privacy.masker import Masker

# A store, with no client, for copies of what may be any client's. Every erasure empties it.
UNOWNED = "unowned copies"
# Stands for a column, where a number was detected in the item itself.
IN_TEXT = "\0"


_masker = cache(Masker)


class Record(NamedTuple):
    """`data` is any JSON value. `mentions` are the personal values it holds or is keyed on."""

    key: bytes
    data: Any
    mentions: Iterable[str] = ()

    def __repr__(self) -> str:
        return "<Record>"


class Filed(str):
    """A mention that is filed exactly as it is, under no other spelling."""


def text_of_record(data: Any) -> str:
    """Return all its text. One that keeps a `Session.state` as "session" gets its real values."""
    # The bar keeps a match from running across two fields.
    text = " | ".join(texts_in(data))
    if isinstance(data, dict) and isinstance(state := data.get("session"), dict):
        return _masker().session(resuming=state).restore(text)
    return text


def number_in_column(number: str, column: str) -> Filed:
    """The mention by which `forget` learns where a decided row had a short number.

    The decision lists those columns' names under "columns".
    """
    return Filed(f"{number}\0{column}")
