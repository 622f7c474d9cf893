"""Records in this process's memory, with the face of a vault's store."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from coquina_privacy.spelling import loose_spelling
from coquina_privacy.vault.record import Record


class Shelf:
    def __init__(self) -> None:
        self._records: dict[tuple[str | None, bytes], Record] = {}
        self._lock = threading.Lock()

    def get(self, keys: Sequence[bytes], *, client: str | None) -> list[Any]:
        return [(found := self._records.get((client, key))) and found.data for key in keys]

    def update(
        self, key: bytes, change: Callable[[Any], Record | None], *, client: str | None
    ) -> None:
        with self._lock:
            if record := change(self.get([key], client=client)[0]):
                # As in a vault, a record goes on mentioning all that it ever has.
                before = self._records.get((client, key), Record(key, None)).mentions
                self._records[client, key] = record._replace(mentions={*before, *record.mentions})

    def delete(self, keys: Sequence[bytes], *, client: str | None) -> int:
        with self._lock:
            return sum(self._records.pop((client, key), None) is not None for key in keys)

    def clear(self, *, client: str | None) -> int:
        return self.delete(self.keys(client, None), client=client)

    def values(self, *, client: str | None) -> list[Any]:
        return self.get(self.keys(client, None), client=client)

    def clients(self) -> list[str | None]:
        return list(dict.fromkeys(client for client, _ in list(self._records)))

    def keys(self, client: str | None, mentioning: Iterable[str] | None) -> list[bytes]:
        """List a client's keys: all, or those of the records that hold any of these values."""
        values = None if mentioning is None else set(map(loose_spelling, mentioning))
        with self._lock:
            return [
                key
                for (owner, key), record in self._records.items()
                if owner == client
                and (values is None or not values.isdisjoint(map(loose_spelling, record.mentions)))
            ]
