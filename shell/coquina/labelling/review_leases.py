"""Who is looking at which item, kept in the vault so that other processes offer other items."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import TYPE_CHECKING, Any

from more_itertools import chunked, split_when

from coquina.errors import ConfigurationError
from coquina.labelling.review_items import Entry
from coquina_privacy.vault.record import Record

if TYPE_CHECKING:
    from coquina_privacy import Vault

_SECONDS = 30
_TRIED_AT_ONCE = 16
_RENEWALS_IN_A_TERM = 6


def checked_seconds(seconds: float | None) -> float:
    if seconds is not None and not 0 < seconds < inf:
        raise ConfigurationError("`lease_seconds` must be a number above 0.")
    return seconds or _SECONDS


class Lease:
    """One sitting's hold on at most one entry. It lapses unless it is renewed within `seconds`.

    A client's leases on a task are one record, which gives each sitting's entry and when it ends.
    """

    def __init__(self, vault: Vault, task_of: Callable[[str | None], str], seconds: float) -> None:
        self.entry: Entry | None = None
        self._store, self._task_of, self._seconds = vault.store("leases"), task_of, seconds
        self._id, self._renewed = secrets.token_hex(8), 0.0

    def take(self, wanted: Iterable[Entry]) -> Entry | None:
        """Exchange what it holds for the first of these that nobody else holds, if there is one."""
        for some in chunked(wanted, _TRIED_AT_ONCE):
            for own in split_when(some, lambda one, other: one.client != other.client):
                if self.entry and self.entry.client != own[0].client:
                    self.release()
                if self._exchange(own[0].client, own):
                    return self.entry
        self.release()
        return None

    def renew(self) -> None:
        """If it had lapsed and somebody else took the entry, it holds nothing afterwards."""
        if self.entry and time.time() - self._renewed > self._seconds / _RENEWALS_IN_A_TERM:
            self._exchange(self.entry.client, [self.entry])

    def release(self) -> None:
        if self.entry:
            self._exchange(self.entry.client, [])

    def held(self, client: str | None) -> set[str]:
        """Return the keys, in hex, of the entries that others hold."""
        (record,) = self._store.get([self._task_of(client).encode()], client=client)
        return {entry for entry, _ in self._of_others(record).values()}

    def _of_others(self, record: dict[str, Any] | None) -> dict[str, Any]:
        now = time.time()
        return {id: own for id, own in (record or {}).items() if id != self._id and own[1] > now}

    def _exchange(self, client: str | None, wanted: Sequence[Entry]) -> bool:
        key = self._task_of(client).encode()
        # Nothing is stored for a client that was erased meanwhile, so all of it counts as free.
        free = next(iter(wanted), None)

        def exchanged(before: dict[str, Any] | None) -> Record | None:
            nonlocal free
            held = self._of_others(before)
            taken = {entry for entry, _ in held.values()}
            if free := next((one for one in wanted if one.key.hex() not in taken), None):
                held[self._id] = [free.key.hex(), time.time() + self._seconds]
            return None if held == (before or {}) else Record(key, held)

        asked = time.time()
        self._store.update(key, exchanged, client=client)
        self.entry, self._renewed = free, asked
        return free is not None
