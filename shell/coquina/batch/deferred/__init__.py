"""OpenAI's Batch API: half the price, with answers within a day."""

from __future__ import annotations

import asyncio
import math
import time
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING, Self

from coquina.batch.deferred.plan import Pack, plan, renewed, response
from coquina.batch.deferred.records import Batch, Item, Records
from coquina.batch.deferred.transfers import PASSING, Line, Transfers, within_limits
from coquina.errors import ConfigurationError, FailureKind
from coquina.models import OpenAIModel
from coquina.models.protocol import Guard, ModelError, ModelInfo, Reply, Request
from coquina.telemetry import log

if TYPE_CHECKING:
    from coquina_privacy import Vault

__all__ = ["BatchApiModel"]

_WAITING = "The item is waiting in a batch at the provider. Run the same job again later."
# Until then, a batch with no id may be one that another process is still submitting.
_SUBMISSION = timedelta(hours=2)
_FIRST_POLL = 1.0


class BatchApiModel:
    """Sends one client's packs through OpenAI's Batch API, and keeps track of them in a vault.

    Unless it is to `wait`, items that are not finished fail as `not_sent`, and the same job
    collects them when it is run again. Requests go as one batch once none has come for
    `gather_seconds`. With `fresh`, the results of earlier, finished jobs are not used.
    A job is finished once none of its client's batches is open. One that also waits for other
    clients gives the `time.time()` of its start as `since`, or each run would begin it anew.

    Two programs that start the same job at the same moment may both submit it, and pay twice.
    """

    provider = OpenAIModel.provider
    """Whose list prices apply."""
    price_factor = 0.5
    """The share of the list price that is billed."""

    def __init__(
        self,
        model: object,
        vault: Vault,
        *,
        client: str | None = None,
        wait: bool = False,
        poll_seconds: float = 30,
        gather_seconds: float = 2,
        fresh: bool = False,
        since: float = math.inf,
    ) -> None:
        if not isinstance(model, OpenAIModel):
            raise ConfigurationError('The Batch API needs an OpenAI model, such as "openai:NAME".')
        if not hasattr(vault, "store"):
            raise ConfigurationError("The Batch API needs a Vault to keep track of its batches.")
        if not (poll_seconds > 0 and gather_seconds > 0):
            raise ConfigurationError("`poll_seconds` and `gather_seconds` must be positive.")
        self.name, self.endpoint, self.client = model.name, model.endpoint, client
        self._model, self._vault = model, vault
        self._terms = _Terms(wait, poll_seconds, gather_seconds, fresh, since)
        self._pending: dict[str, int] = {}
        self._dispatchers: dict[asyncio.AbstractEventLoop, _Dispatcher] = {}

    def __repr__(self) -> str:
        return f"{self._model!r}, by the Batch API"

    @property
    def context_window(self) -> int | None:
        """The wrapped model's window, in tokens."""
        return self._model.context_window

    @property
    def info(self) -> ModelInfo:
        """What the shell asks about this model."""
        return ModelInfo(
            endpoint=self.endpoint,
            window=lambda: self.context_window,
            provider=self.provider,
            prefix=self._model.spec_prefix,
            price_factor=self.price_factor,
            is_deferred=True,
            client=self.client,
        )

    @property
    def pending(self) -> int:
        """How many requests are in the unfinished batches that this model's runs need."""
        return sum(self._pending.values())

    def check(self) -> None:
        """Raise `ConfigurationError` if the wrapped model has no API key."""
        self._model.check()

    def with_credentials(self, *, api_key: str | None = None, base_url: str | None = None) -> Self:
        """Return a copy with a client's own key or endpoint. Its requests count in `pending`."""
        own = self._model.with_credentials(api_key=api_key, base_url=base_url)
        copy = type(self)(own, self._vault, client=self.client, **asdict(self._terms))
        copy._pending = self._pending
        return copy

    def guarded(self, guard: Guard) -> Self:
        """Batches need no pacing. A run starts with this call, and should look at them anew."""
        self._dispatchers = {loop: each for loop, each in self._dispatchers.items() if each.callers}
        return self

    async def complete(self, request: Request) -> Reply:
        """Answer a pack's items that have results, or else submit or await the rest.

        It takes packs only: any other request fails as `bad_request`.
        """
        pack, loop = Pack(request, self.endpoint, self.name), asyncio.get_running_loop()
        if loop not in self._dispatchers:
            records = Records(self._vault, self.client, self.endpoint)
            self._dispatchers[loop] = _Dispatcher(self._model, records, self._terms, self._pending)
        return await self._dispatchers[loop].complete(pack)


@dataclass(frozen=True)
class _Terms:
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


class _Dispatcher:
    """Serves the requests of a run: from the records, from a batch under way, or by a new batch.

    It starts no task of its own, so nothing is sent once its callers are cancelled. `pending` is
    kept up to date with the number of requests in each batch that is waited for.
    """

    def __init__(
        self, model: OpenAIModel, records: Records, terms: _Terms, pending: dict[str, int]
    ) -> None:
        self.callers = 0
        self._model, self._records, self._transfers = model, records, Transfers(model, records)
        self._terms, self._pending = terms, pending
        # Held from reading an item's record to acting on it.
        self._lock = asyncio.Lock()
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
        async with self._lock:
            await self._begin()
            items = await self._current(pack)
            decided = plan(items, is_retry=bool(pack.request.complaint))
            if decided.serve:
                return await self._serve(pack, {at: items[at] for at in decided.serve})
            if decided.ask and self._refusal:
                raise _lasting(self._refusal)
            gathering = self._gathering
            if decided.ask:
                self._join(pack, items, decided.ask)
        if decided.ask:
            await self._submit_when_quiet(gathering)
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
            await self._transfers.advance(batch)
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
        for approve in pack.request.approvers if requests else ():
            approve(requests)
        for part, request in zip(new, requests, strict=True):
            line = Line(self._model, request, {pack.keys[at]: items[at] for at in part})
            gathering.lines.append(line)
            gathering.keys.update(line.items)
        gathering.last_joined = monotonic()

    async def _submit_when_quiet(self, gathering: _Gathering) -> None:
        """Return once the gathering has left. The first caller to find it quiet submits it."""
        while gathering is self._gathering:
            await asyncio.sleep(self._until_quiet(gathering))
            async with self._lock:
                if gathering is self._gathering and self._until_quiet(gathering) <= 0:
                    self._gathering = _Gathering()
                    try:
                        for lines in within_limits(gathering.lines):
                            self._note(await self._transfers.submit(lines))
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
            async with self._lock:
                for token in out:
                    if self._is_out(token) and monotonic() - self._checked.get(token, 0) >= poll:
                        await self._check(token)

    def _is_out(self, token: str) -> bool:
        return token not in self._batches or self._batches[token].is_out


def _lasting(error: ModelError) -> ModelError:
    """Retries are spent, and no smaller pack would fare better."""
    return ModelError(error.kind, error.failure.message, lasting=True)
