"""The one actor that paces every worker. It sees counts, and never a text or a key."""

import asyncio
import json
import uuid
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

from coquina.batch.agent import BatchAgent
from coquina.errors import FailureKind
from coquina.loop.definition import with_options
from coquina.models import Model, ModelError, Reply, Request
from coquina.models.breaker import Breaker
from coquina.models.pacing import Pacer, Ticket, request_tokens
from coquina.models.protocol import Guardable, RateLimits, info_of

_POLL = 0.05
_CALLS_BEFORE_NEWS = 8
_SECONDS_WITHOUT_NEWS = 10.0
# Ray's default of 1,000 would let waiting calls shut out the replies that free them.
_CALLS_AT_ONCE = 1_000_000
# Ray ends an actor when its first handle is freed, even while others that found it by name use it.
_first_handles: dict[object, Any] = {}


class Quota(NamedTuple):
    """Names one model on one account, with any pace that was set by hand."""

    digest: str
    requests_per_minute: float | None
    tokens_per_minute: float | None


class Permit(NamedTuple):
    """Leave to make one call, from the limiter that had this `life`."""

    life: uuid.UUID
    quota: Quota
    ticket: Ticket


class _Queue:
    def __init__(self, quota: Quota) -> None:
        self.pacer = Pacer(quota.requests_per_minute, quota.tokens_per_minute)
        self.has_news = asyncio.Event()
        self._in_order = asyncio.Lock()
        self._admitted = 0

    async def admit(self, tokens: int) -> Ticket:
        async with self._in_order:
            # Only a reply tells the limit, and every worker's first calls at once would exceed it.
            if self._admitted == _CALLS_BEFORE_NEWS:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.has_news.wait(), _SECONDS_WITHOUT_NEWS)
            # In steps, since a reply may change the wait.
            while (delay := self.pacer.delay(tokens)) > 0:  # noqa: ASYNC110
                await asyncio.sleep(min(delay, _POLL))
            self._admitted += 1
            return self.pacer.take(tokens)


class Limiter:
    """It keeps nothing for each call, so a worker that dies leaves nothing to clear up."""

    def __init__(self) -> None:
        self._life = uuid.uuid4()
        self._queues: dict[Quota, _Queue] = {}

    async def permit(self, quota: Quota, tokens: int) -> Permit:
        """Return once such a call may go, first come first served."""
        if quota not in self._queues:
            self._queues[quota] = _Queue(quota)
        return Permit(self._life, quota, await self._queues[quota].admit(tokens))

    async def settle(
        self, permit: Permit, *, used: int | None, limits: RateLimits | None, throttled: bool
    ) -> None:
        """Learn from how a permitted call ended."""
        # A ticket from before a restart holds another pacer's counts, and another machine's clock.
        if permit.life == self._life:
            queue = self._queues[permit.quota]
            queue.pacer.settle(permit.ticket, used=used, limits=limits, throttled=throttled)
            queue.has_news.set()


def job_limiter() -> Any:
    """Return the actor that all the datasets of this Ray job share."""
    import ray

    actor: Any = ray.remote(Limiter)
    handle = actor.options(
        name=f"coquina-limiter-{ray.get_runtime_context().get_job_id()}",
        get_if_exists=True,
        num_cpus=0,
        max_concurrency=_CALLS_AT_ONCE,
        max_restarts=-1,
        max_task_retries=-1,
    ).remote()
    return _first_handles.setdefault(handle, handle)


def paced_by(agent: BatchAgent[Any, Any], limiter: Any) -> BatchAgent[Any, Any]:
    """Return a copy that chooses its model as before, and calls it when the limiter permits."""

    def limited(line: Model) -> Model:
        if isinstance(line, Breaker):
            return _Limited(line, limiter)
        # Each member of a chain has a limit of its own.
        return line.guarded(limited) if isinstance(line, Guardable) else line

    return with_options(agent, wrappers=(limited,))


class _Limited:
    def __init__(self, line: Breaker, limiter: Any) -> None:
        self._line, self._quota, self._limiter = line, _quota_of(line.model), limiter
        self.name = line.name

    async def complete(self, request: Request) -> Reply:
        # After a rejected key nothing is sent, and rows should not queue to be told so.
        if self._line.health.stopped:
            return await self._line.complete(request)
        permit = await self._limiter.permit.remote(self._quota, request_tokens(request))
        used, limits, throttled = None, None, False
        try:
            reply = await self._line.complete(request)
            used, limits = reply.usage.total_tokens or None, reply.limits
            return reply
        except ModelError as error:
            limits, throttled = error.limits, error.kind is FailureKind.RATE_LIMITED
            raise
        finally:
            self._limiter.settle.remote(permit, used=used, limits=limits, throttled=throttled)


def _quota_of(model: Model) -> Quota:
    info = info_of(model)
    names = [model.name, info.endpoint, info.account]
    # Hashed, because an account holds its key. By type, because a repr differs between workers.
    spelt = json.dumps(names, default=lambda other: type(other).__qualname__)
    return Quota(
        blake2b(spelt.encode(), digest_size=16).hexdigest(),
        info.requests_per_minute,
        info.tokens_per_minute,
    )
