"""Serves the requests of a run: from the records, from a batch under way, or by a new batch."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from time import monotonic
from typing import Any

from coquina.errors import FailureKind
from coquina.models.batch_api.approval import approvers
from coquina.models.batch_api.courier import Courier, Line, within_limits
from coquina.models.batch_api.packs import Pack
from coquina.models.batch_api.plan import plan, renewed, response
from coquina.models.batch_api.records import Batch, Item, Records
from coquina.models.batch_api.remote import PASSING
from coquina.models.protocol import ModelError, Reply, Request
from coquina.telemetry import log

_WAITING = "The item is waiting in a batch at the provider. Run the same job again later."
# Until then, a batch with no id may be one that another process is still submitting.
_SUBMISSION = timedelta(hours=2)
_FIRST_POLL = 1.0


@dataclass(frozen=True)
class Terms:
    wait: bool
    poll_seconds: float
    gather_seconds: float
    fresh: bool
    since: float


@dataclass(repr=False)
class _Gathering:
    lines: list[Line] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)
    last_joined: float = 0.0


class Desk:
    """It starts no task of its own, so nothing is sent once its callers are cancelled.

    `pending` is kept up to date with the number of requests in each batch that is waited for.
    """

    def __init__(
        self,
        body: Callable[[Request], dict[str, Any]],
        courier: Courier,
        records: Records,
        terms: Terms,
        pending: dict[str, int],
    ) -> None:
        self.callers = 0
        self._body, self._courier, self._records = body, courier, records
        self._terms, self._pending = terms, pending
        # Held from reading an item's record to acting on it.
        self._turn = asyncio.Lock()
        self._has_begun = False
        self._gathering = _Gathering()
        self._batches: dict[str, Batch] = {}
        self._checked: dict[str, float] = {}
        self._unreadable: dict[str, ModelError] = {}
        self._refusal: ModelError | None = None

    async def complete(self, pack: Pack) -> Reply:
        self.callers += 1
        try:
            while (reply := await self._step(pack)) is None:
                pass
            return reply
        finally:
            self.callers -= 1

    async def _step(self, pack: Pack) -> Reply | None:
        async with self._turn:
            await self._begin()
            items = await self._current(pack)
            decided = plan(items, pack.is_retry)
            if decided.serve:
                return await self._serve(pack, {at: items[at] for at in decided.serve})
            if decided.ask and self._refusal:
                raise _lasting(self._refusal)
            gathering = self._gathering
            if decided.ask:
                self._join(pack, items, decided.ask)
        if decided.ask:
            await self._see_off(gathering)
        else:
            await self._wait_for({item.batch for item in items if item.state == "sent"})
        return None

    async def _begin(self) -> None:
        """Collect and tidy every open batch, including those of jobs that never came back."""
        if self._has_begun:
            return
        for batch in await self._records.begin():
            if batch.batch_id or not batch.is_out or batch.age > _SUBMISSION:
                await self._check(batch.token)
        self._has_begun = True

    async def _current(self, pack: Pack) -> list[Item]:
        items = await self._records.items(pack.keys)
        if unchecked := {i.batch for i in items if i.state == "sent"} - self._checked.keys():
            for token in unchecked:
                await self._check(token)
            items = await self._records.items(pack.keys)
        for item in items:
            batch = self._batches.get(item.batch) if item.state == "sent" else None
            if batch and batch.is_out:
                self._pending[batch.token] = len(batch.lines)
            elif batch:
                # Its batch was never created.
                item.state = "unanswered"
        since = min(self._records.since, self._terms.since)
        return [renewed(item, since, self._terms.fresh) for item in items]

    async def _check(self, token: str) -> None:
        batch = await self._records.batch(token)
        self._unreadable.pop(token, None)
        try:
            await self._courier.advance(batch)
        except ModelError as error:
            if error.kind in PASSING and batch.batch_id:
                log.warning("The batch %s could not be checked. %s", batch.batch_id, error)
            else:
                self._unreadable[token] = error
        self._note(batch)

    def _note(self, batch: Batch) -> None:
        self._batches[batch.token], self._checked[batch.token] = batch, monotonic()
        if not batch.is_out:
            self._pending.pop(batch.token, None)

    async def _serve(self, pack: Pack, items: dict[int, Item]) -> Reply:
        result = response(items)
        for item in items.values():
            item.served_at = time.time()
            if isinstance(result, Reply):
                item.unreported = ()
        await self._records.save({pack.keys[at]: item for at, item in items.items()})
        if isinstance(result, ModelError):
            raise result
        return result

    def _join(self, pack: Pack, items: list[Item], parts: list[list[int]]) -> None:
        gathering = self._gathering
        places = {key: at for at, key in enumerate(pack.keys) if key not in gathering.keys}
        new = [own for part in parts if (own := [a for a in part if places.get(pack.keys[a]) == a])]
        requests = list(map(pack.part, new))
        for approve in approvers.get() if requests else ():
            approve(requests)
        for part, request in zip(new, requests, strict=True):
            line = Line.of(self._body(request), {pack.keys[at]: items[at] for at in part})
            gathering.lines.append(line)
            gathering.keys.update(line.items)
        gathering.last_joined = monotonic()

    async def _see_off(self, gathering: _Gathering) -> None:
        """Return once the gathering has left. The first caller to find it quiet submits it."""
        while gathering is self._gathering:
            await asyncio.sleep(self._until_quiet(gathering))
            async with self._turn:
                if gathering is self._gathering and self._until_quiet(gathering) <= 0:
                    self._gathering = _Gathering()
                    try:
                        for lines in within_limits(gathering.lines):
                            self._note(await self._courier.submit(lines))
                    except ModelError as error:
                        self._refusal = error

    def _until_quiet(self, gathering: _Gathering) -> float:
        return gathering.last_joined + self._terms.gather_seconds - monotonic()

    async def _wait_for(self, tokens: set[str]) -> None:
        """Return when all of these batches have ended."""
        poll = _FIRST_POLL / 2
        while out := [token for token in tokens if self._is_out(token)]:
            for token in out:
                if error := self._unreadable.get(token):
                    self._pending.pop(token, None)
                    raise _lasting(error)
            if not self._terms.wait:
                raise ModelError(FailureKind.NOT_SENT, _WAITING, lasting=True)
            # Soon at first, since a batch that fails validation does so at once.
            poll = min(poll * 2, self._terms.poll_seconds)
            await asyncio.sleep(poll)
            async with self._turn:
                for token in out:
                    if self._is_out(token) and monotonic() - self._checked.get(token, 0) >= poll:
                        await self._check(token)

    def _is_out(self, token: str) -> bool:
        return token not in self._batches or self._batches[token].is_out


def _lasting(error: ModelError) -> ModelError:
    """Retries are spent, and no smaller pack would fare better."""
    return ModelError(error.kind, error.failure.message, lasting=True)
