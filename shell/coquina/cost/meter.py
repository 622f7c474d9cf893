"""Counts tokens and money by model and client, and keeps the counts in a vault."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

from more_itertools import map_reduce

from coquina.cost.prices import Price, answerer_of, dollars, prices_of
from coquina.models import Model, Reply, Request
from coquina.models.protocol import info_of
from coquina.outcome import NO_USAGE, Usage
from coquina.telemetry import log
from coquina_privacy import VaultError
from coquina_privacy.vault.record import Record
from coquina_privacy.vault.work import work_began, working
from coquina_prompts.prompt import stored_name

if TYPE_CHECKING:
    from coquina_privacy import Vault

_STORE = "usage"
_LONGEST_SAVE_SECONDS = 5.0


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


@dataclass(frozen=True)
class Total:
    """The sum of some charges. `cost` is US dollars, or None if any part of it is unknown."""

    calls: int
    usage: Usage
    cost: float | None

    @classmethod
    def of(cls, charges: Sequence[Charge]) -> Self:
        """Add up charges, such as those that `read_charges` returns."""
        usage = sum((charge.usage for charge in charges), NO_USAGE)
        costs = [charge.cost for charge in charges]
        cost = None if None in costs else sum(filter(None, costs), 0.0)
        return cls(sum(charge.calls for charge in charges), usage, cost)


def cost_in_words(charges: Sequence[Charge]) -> str:
    """An unknown price is said to be unknown, so that it never reads as free."""
    known = [charge.cost for charge in charges if charge.cost is not None]
    reasons = ", ".join(sorted({_why_unknown(c) for c in charges if c.cost is None}))
    if not reasons:
        return dollars(sum(known))
    if not known:
        return f"unknown ({reasons})"
    return f"{dollars(sum(known))}, plus an unknown amount ({reasons})"


def _why_unknown(charge: Charge) -> str:
    lacking = "price for" if charge.usage.total_tokens else "token counts from"
    return f"no {lacking} {charge.model}"


class Meter:
    """Counts the calls of every run that is given it as `meter=`.

    With a vault, the counts are saved as replies arrive, for `read_charges`. Leaving a `with`
    block waits for the last of them. In a forked process it counts from nothing, under the same
    `run_id`.
    """

    def __init__(self, vault: Vault | None = None) -> None:
        self.run_id = uuid.uuid4().hex
        self._started = datetime.now(UTC)
        self._store = vault.store(_STORE) if vault else None
        self._has_warned = False
        self._begin()
        _meters.add(self)

    def _begin(self, *, is_forked: bool = False) -> None:
        """Make what belongs to one process."""
        self._lock = threading.Lock()
        self._charges: dict[tuple[str | None, str], Charge] = {}
        self._unsaved: set[tuple[str | None, str]] = set()
        # When the work of each charge's last call began: an erased client must not come back.
        self._began: dict[tuple[str | None, str], int] = {}
        # Each process saves its own totals, or they would write over each other's.
        self._process_mark = f" {uuid.uuid4().hex}" if is_forked else ""
        # On a thread of its own, so that no reply waits for the disk on its way to the journal.
        self._writer = ThreadPoolExecutor(1, "coquina-meter")
        self._next_save: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._writer.submit(self._save).result()

    @property
    def charges(self) -> list[Charge]:
        """One charge for each client and model so far. The list is a copy."""
        with self._lock:
            return list(self._charges.values())

    @property
    def usage(self) -> Usage:
        """The tokens of all its charges together."""
        return Total.of(self.charges).usage

    @property
    def cost(self) -> float | None:
        """US dollars so far, or None if a model that answered has no known price."""
        return Total.of(self.charges).cost

    def wrapper(self, model: Model, client: str | None) -> Callable[[Model], Model]:
        """Return what counts a run's calls to `model`."""
        return partial(_Metered, self, client, prices_of(model), info_of(model).is_deferred)

    async def _add(self, client: str | None, model: str, usage: Usage, cost: float | None) -> None:
        key = client, model
        with self._lock:
            old = self._charges.get(key) or Charge(self.run_id, self._started, *key, cost=0.0)
            total = None if cost is None or old.cost is None else old.cost + cost
            self._charges[key] = replace(
                old, calls=old.calls + 1, usage=old.usage + usage, cost=total
            )
            if self._store is None:
                return
            self._unsaved.add(key)
            self._began[key] = work_began()
            saving = self._next_save = self._next_save or self._writer.submit(self._save)
        if self._process_mark or _is_pool_worker():
            # A worker is ended without notice once it has given its result.
            await asyncio.wait([asyncio.wrap_future(saving)], timeout=_LONGEST_SAVE_SECONDS)

    def _save(self) -> None:
        if self._store is None:
            return
        with self._lock:
            keys, self._unsaved, self._next_save = self._unsaved, set(), None
            charges = [self._charges[key] for key in keys]
        try:
            for charge in charges:
                with working(self._began[charge.client, charge.model]):
                    self._store.put([_record(charge, self._process_mark)], client=charge.client)
        except VaultError as error:
            with self._lock:
                self._unsaved |= keys
            if not self._has_warned:
                self._has_warned = True
                log.warning("Usage could not be saved. %s", error)


class SubMeter(Meter):
    """Counts one piece of work apart, while `whole` counts it among all the rest."""

    def __init__(self, whole: Meter) -> None:
        super().__init__()
        self._whole = whole

    def __exit__(self, *exc_info: object) -> None:
        self._whole.__exit__(*exc_info)

    def wrapper(self, model: Model, client: str | None) -> Callable[[Model], Model]:
        own, whole = super().wrapper(model, client), self._whole.wrapper(model, client)
        return lambda inner: whole(own(inner))


_meters: WeakSet[Meter] = WeakSet()


def _begin_in_child() -> None:
    for meter in _meters:
        meter._begin(is_forked=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_begin_in_child)


def _is_pool_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.parent_process())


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
        cost = price.of(reply.usage) if price else None
        await self._meter._add(self._client, name, reply.usage, cost)
        return reply


def read_charges(
    vault: Vault, *, client: str | None = None, since: datetime | None = None
) -> list[Charge]:
    """Return what meters saved, for one client or for all, oldest run first."""
    store = vault.store(_STORE)
    clients = store.clients() if client is None else [client]
    charges = [_charge(data) for name in clients for data in store.values(client=name)]
    recent = [each for each in charges if since is None or each.started >= since.astimezone()]
    by_run = map_reduce(recent, lambda each: (each.run_id, each.client, each.model)).values()
    return sorted(map(_sum, by_run), key=lambda each: (each.started, each.client or "", each.model))


def _sum(charges: list[Charge]) -> Charge:
    """Join what the processes of one run saved."""
    total = Total.of(charges)
    return replace(charges[0], calls=total.calls, usage=total.usage, cost=total.cost)


def _record(charge: Charge, process_mark: str) -> Record:
    data = asdict(charge) | {"started": charge.started.isoformat()}
    return Record(f"{charge.run_id} {charge.model}{process_mark}".encode(), data)


def _charge(data: dict[str, Any]) -> Charge:
    data |= {"started": datetime.fromisoformat(data["started"]), "usage": Usage(**data["usage"])}
    data["client"] = stored_name(data["client"])
    return Charge(**data)
