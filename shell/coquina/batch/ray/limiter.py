"""The one actor that paces every worker. It sees counts, and never a text or a key."""

import asyncio
import uuid
from collections import defaultdict
from typing import Any, NamedTuple

from coquina.models.limits import RateLimits
from coquina.models.pacing import Pacer, Ticket

_POLL = 0.05
# Ray's default of 1,000 would let waiting calls shut out the replies that free them.
_CALLS_AT_ONCE = 1_000_000


class Quota(NamedTuple):
    """Names one model on one account, with any pace that was set by hand."""

    digest: str
    requests_per_minute: float | None
    tokens_per_minute: float | None


class Turn(NamedTuple):
    life: uuid.UUID
    quota: Quota
    ticket: Ticket


class Limiter:
    """It keeps nothing for each call, so a worker that dies leaves nothing to clear up."""

    def __init__(self) -> None:
        self._life = uuid.uuid4()
        self._pacers: dict[Quota, Pacer] = {}
        self._queues: defaultdict[Quota, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def turn(self, quota: Quota, tokens: int) -> Turn:
        """Return once such a call may go, first come first served."""
        if quota not in self._pacers:
            self._pacers[quota] = Pacer(quota.requests_per_minute, quota.tokens_per_minute)
        pacer = self._pacers[quota]
        async with self._queues[quota]:
            # In steps, since a reply may change the wait.
            while (delay := pacer.delay(tokens)) > 0:  # noqa: ASYNC110
                await asyncio.sleep(min(delay, _POLL))
            return Turn(self._life, quota, pacer.take(tokens))

    async def settle(
        self, turn: Turn, *, used: int | None, limits: RateLimits | None, throttled: bool
    ) -> None:
        # A ticket from before a restart holds another pacer's counts, and another machine's clock.
        if turn.life == self._life:
            pacer = self._pacers[turn.quota]
            pacer.settle(turn.ticket, used=used, limits=limits, throttled=throttled)


def job_limiter() -> Any:
    """Return the actor that all the datasets of this Ray job share."""
    import ray

    actor: Any = ray.remote(Limiter)
    return actor.options(
        name=f"coquina-limiter-{ray.get_runtime_context().get_job_id()}",
        get_if_exists=True,
        num_cpus=0,
        max_concurrency=_CALLS_AT_ONCE,
        max_restarts=-1,
        max_task_retries=-1,
    ).remote()
