"""Counts tokens and money by model and client, and keeps the counts in a vault."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from coquina.cost.prices import Price, answerer_of, prices_of
from coquina.logs import log
from coquina.models import Model, Reply, Request
from coquina.models.protocol import is_deferred
from coquina.usage import NO_USAGE, Usage
from coquina_privacy import VaultError
from coquina_privacy.vault.record import Record

if TYPE_CHECKING:
    from coquina_privacy import Vault

_STORE = "usage"


@dataclass(frozen=True)
class Charge:
    """What one run used of one model for one client. `cost` is US dollars, or None if unknown."""

    run_id: str
    started: datetime
    client: str | None
    model: str
    calls: int = 0
    usage: Usage = NO_USAGE
    cost: float | None = None


def total_cost(charges: Iterable[Charge]) -> float | None:
    """Return the sum, or None if any part of it is unknown."""
    costs = [charge.cost for charge in charges]
    return None if None in costs else sum(cost or 0.0 for cost in costs)


class Meter:
    """Counts the calls of every run that is given it as `meter=`.

    With a vault, the counts are saved as replies arrive, for `read_charges`. Leaving a `with`
    block waits for the last of them.
    """

    def __init__(self, vault: Vault | None = None) -> None:
        self.run_id = uuid.uuid4().hex
        self._started = datetime.now(UTC)
        self._store = vault.store(_STORE) if vault else None
        self._lock = threading.Lock()
        self._charges: dict[tuple[str | None, str], Charge] = {}
        self._unsaved: set[tuple[str | None, str]] = set()
        self._has_warned = False
        # On a thread of its own, so that no reply waits for the disk on its way to the journal.
        self._writer = ThreadPoolExecutor(1, "coquina-meter")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._writer.submit(self._save).result()

    @property
    def charges(self) -> list[Charge]:
        with self._lock:
            return list(self._charges.values())

    @property
    def usage(self) -> Usage:
        return sum((charge.usage for charge in self.charges), NO_USAGE)

    @property
    def cost(self) -> float | None:
        """US dollars so far, or None if a model that answered has no known price."""
        return total_cost(self.charges)

    def wrapper(self, model: Model, client: str | None) -> Callable[[Model], Model]:
        """Return what counts a run's calls to `model`."""
        return partial(_Metered, self, client, prices_of(model), is_deferred(model))

    def _add(self, client: str | None, model: str, usage: Usage, cost: float | None) -> None:
        key = client, model
        with self._lock:
            old = self._charges.get(key) or Charge(self.run_id, self._started, *key, cost=0.0)
            total = None if cost is None or old.cost is None else old.cost + cost
            self._charges[key] = replace(
                old, calls=old.calls + 1, usage=old.usage + usage, cost=total
            )
            if self._store and key not in self._unsaved:
                self._unsaved.add(key)
                self._writer.submit(self._save)

    def _save(self) -> None:
        if self._store is None:
            return
        with self._lock:
            keys, self._unsaved = self._unsaved, set()
            charges = [self._charges[key] for key in keys]
        try:
            for charge in charges:
                self._store.put([_record(charge)], client=charge.client)
        except VaultError as error:
            with self._lock:
                self._unsaved |= keys
            if not self._has_warned:
                self._has_warned = True
                log.warning("Usage could not be saved. %s", error)


class _Metered:
    def __init__(
        self,
        meter: Meter,
        client: str | None,
        prices: dict[str, Price | None],
        is_deferred: bool,
        model: Model,
    ) -> None:
        self.name = model.name
        self._meter, self._client, self._prices, self._model = meter, client, prices, model
        self._is_deferred = is_deferred

    async def complete(self, request: Request) -> Reply:
        reply = await self._model.complete(request)
        if self._is_deferred and not reply.usage.total_tokens:
            return reply  # Collected before, and counted then.
        name = answerer_of(reply.model, self._prices)
        price = self._prices.get(name) if reply.usage.total_tokens else None
        self._meter._add(self._client, name, reply.usage, price.of(reply.usage) if price else None)
        return reply


def read_charges(
    vault: Vault, *, client: str | None = None, since: datetime | None = None
) -> list[Charge]:
    """Return what meters saved, for one client or for all, oldest run first."""
    store = vault.store(_STORE)
    clients = store.clients() if client is None else [client]
    charges = [_charge(data) for name in clients for data in store.values(client=name)]
    recent = [each for each in charges if since is None or each.started >= since.astimezone()]
    return sorted(recent, key=lambda each: (each.started, each.client or "", each.model))


def _record(charge: Charge) -> Record:
    data = asdict(charge) | {"started": charge.started.isoformat()}
    return Record(f"{charge.run_id} {charge.model}".encode(), data)


def _charge(data: dict[str, Any]) -> Charge:
    data |= {"started": datetime.fromisoformat(data["started"]), "usage": Usage(**data["usage"])}
    return Charge(**data)
