"""Records in this process's memory, for whatever would otherwise use a vault's store."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from coquina.errors import ConfigurationError
from coquina_privacy.person import Person
from coquina_privacy.vault.record import Record, text_of_record
from coquina_privacy.vault.work import work_began
from coquina_prompts import PromptError
from coquina_prompts.prompt import Spellings

# Only work that is under way needs them, and a server must not collect them for ever.
_MOST_ERASURES = 1000


class MemoryStore:
    """Has the methods of a vault's `Store` that conversations and runs use, and its rules."""

    def __init__(self) -> None:
        self._records: dict[tuple[str | None, bytes], Record] = {}
        self._lock, self._spellings = threading.Lock(), Spellings()
        # When, whose, and the person; None for all of the client.
        self._erasures: deque[tuple[int, str | None, Person | None]] = deque(maxlen=_MOST_ERASURES)

    def _check_spelling(self, client: str | None) -> None:
        try:
            self._spellings.is_new(client)
        except PromptError as error:
            raise ConfigurationError(str(error)) from None

    def get(self, keys: Sequence[bytes], *, client: str | None) -> list[Any]:
        self._check_spelling(client)
        return [(found := self._records.get((client, key))) and found.data for key in keys]

    def update(
        self, key: bytes, change: Callable[[Any], Record | None], *, client: str | None
    ) -> None:
        with self._lock:
            if record := change(self.get([key], client=client)[0]):
                # As in a vault, a record goes on mentioning all that it ever has.
                before = self._records.get((client, key), Record(key, None)).mentions
                record = record._replace(mentions={*before, *record.mentions})
                if self._is_banned(record, client):
                    self._records.pop((client, key), None)
                else:
                    self._records[client, key] = record
                    self._spellings.add(client)

    def _is_banned(self, record: Record, client: str | None) -> bool:
        """Say whether it was erased after the work under way began."""
        began = work_began()
        since = (who for at, whose, who in self._erasures if at >= began and whose == client)
        return any(person is None or _is_about(record, person) for person in since)

    def delete(self, keys: Sequence[bytes], *, client: str | None) -> int:
        self._check_spelling(client)
        with self._lock:
            return sum(self._records.pop((client, key), None) is not None for key in keys)

    def clear(self, *, client: str | None) -> int:
        count = self.forget(None, client=client)
        self._spellings.drop(client)
        return count

    def forget(self, person: Person | None, *, client: str | None) -> int:
        """Delete a client's records that are about this person, or with None all of them."""
        self._check_spelling(client)
        with self._lock:
            self._erasures.append((time.time_ns(), client, person))
        return self.delete(self._keys(client, person), client=client)

    def values(self, *, client: str | None) -> list[Any]:
        return self.get(self._keys(client, None), client=client)

    def clients(self) -> list[str | None]:
        return list(dict.fromkeys(client for client, _ in list(self._records)))

    def _keys(self, client: str | None, about: Person | None) -> list[bytes]:
        with self._lock:
            return [
                key
                for (owner, key), record in self._records.items()
                if owner == client and (about is None or _is_about(record, about))
            ]


def _is_about(record: Record, person: Person) -> bool:
    return person.is_among(record.mentions) or person.is_named_in(text_of_record(record.data))
