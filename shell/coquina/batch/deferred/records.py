"""What the vault holds about batches and their items."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from coquina.outcome import Usage
from coquina_privacy import Masker, VaultError
from coquina_privacy.vault.record import Record

if TYPE_CHECKING:
    from coquina_privacy import Vault

_STORE = "batch-api"
# A batch ends within a day, and the provider keeps its results for 30 more.
RETENTION = timedelta(days=32)

# unanswered: worth asking again. crashed: the same, but one item may be the cause.
# rejected: only a smaller pack can do better. stopped: every request would fail this way.
State = Literal["sent", "answered", "unanswered", "crashed", "rejected", "stopped"]

_masker = cache(Masker)


@dataclass(repr=False)
class Item:
    """An item's latest attempt, as `number` in a pack of `size`.

    `unreported` is usage that no reply has carried yet. The fields' names are stored.
    """

    state: State = "unanswered"
    batch: str = ""
    size: int = 0
    number: int = 0
    tries: int = 0
    entries: list[Any] = field(default_factory=list)
    kind: str = ""
    message: str = ""
    unreported: Sequence[int] = ()
    served_at: float | None = None

    @property
    def usage(self) -> Usage:
        return Usage(*self.unreported)

    def charge(self, usage: Usage) -> None:
        self.unreported = astuple(self.usage + usage)


@dataclass(repr=False)
class Batch:
    """One batch at the provider. The fields' names are stored.

    `lines` maps each custom_id to its items' keys, and `echoes` to the digest of its pack.
    `litter` lists the files to delete, once the results are safe.
    """

    token: str
    lines: dict[str, list[str]]
    echoes: dict[str, str] = field(default_factory=dict)
    started: float = field(default_factory=time.time)
    file_id: str = ""
    batch_id: str = ""
    litter: list[str] | None = None
    is_closed: bool = False

    @property
    def age(self) -> timedelta:
        return timedelta(seconds=time.time() - self.started)

    @property
    def is_out(self) -> bool:
        return self.litter is None


class Records:
    """One client's records at one endpoint."""

    def __init__(self, vault: Vault, client: str | None, endpoint: str) -> None:
        self._store, self._client = vault.store(_STORE), client
        self._index = f"open {endpoint}"
        # When the present series of batches began: the last time that none was open.
        self.since = 0.0

    async def begin(self) -> list[Batch]:
        """Drop what is too old to matter, and return the open batches."""
        # The store takes None to mean every client, whose retention is the same.
        await asyncio.to_thread(self._store.expire, RETENTION, client=self._client)
        index = await self._read_index()
        batches = [
            batch for token in index["open"] if not (batch := await self.batch(token)).is_closed
        ]
        self.since = index["since"] if any(batch.is_out for batch in batches) else time.time()
        return batches

    async def items(self, keys: Sequence[str]) -> list[Item]:
        return [Item(**data or {}) for data in await self._get([f"item {key}" for key in keys])]

    async def batch(self, token: str) -> Batch:
        [data] = await self._get([f"batch {token}"])
        return Batch(**data) if data else Batch(token, {}, litter=[], is_closed=True)

    async def save(self, items: Mapping[str, Item], batch: Batch | None = None) -> None:
        """Save all of it or none."""
        data: dict[str, Any] = {f"item {key}": vars(item) for key, item in items.items()}
        if batch:
            others = [token for token in (await self._read_index())["open"] if token != batch.token]
            tokens = others if batch.is_closed else [*others, batch.token]
            data[self._index] = {"since": self.since, "open": tokens}
            data[f"batch {batch.token}"] = dict(vars(batch))
        records = [Record(key.encode(), value, _mentioned(value)) for key, value in data.items()]
        # Going on with an item that cannot be saved would send it again and again.
        if not await asyncio.to_thread(self._store.put, records, client=self._client):
            raise VaultError("Some of this job's data was erased while it ran. Check its input.")

    async def _read_index(self) -> dict[str, Any]:
        return (await self._get([self._index]))[0] or {"open": []}

    async def _get(self, keys: Sequence[str]) -> list[Any]:
        encoded = [key.encode() for key in keys]
        return await asyncio.to_thread(self._store.get, encoded, client=self._client)


def _mentioned(record: Mapping[str, Any]) -> Iterator[str]:
    """An answer can repeat a value that `allow` let through, and `forget` must reach it."""
    if entries := record.get("entries"):
        session = _masker().session()
        session.mask_data(entries)
        yield from (value for _, value in session.values())
