"""Makes each of an agent's calls wait for its turn in the whole cluster."""

import json
from copy import copy
from dataclasses import replace
from hashlib import blake2b
from typing import Any

from coquina.batch.agent import BatchAgent
from coquina.batch.ray.limiter import Quota
from coquina.errors import FailureKind
from coquina.loop.context import RunContext
from coquina.models import Model, ModelError, Reply, Request
from coquina.models.breaker import Breaker
from coquina.models.pacing import request_tokens


def taking_turns(agent: BatchAgent[Any, Any], limiter: Any) -> BatchAgent[Any, Any]:
    """Return a copy that chooses its model as before, and calls it only in its turn."""

    def in_turn(line: Model) -> Model:
        if isinstance(line, Breaker):
            return _InTurn(line, limiter)
        # Each member of a chain has a limit of its own.
        return line.guarded(in_turn) if hasattr(line, "guarded") else line

    async def start(*shared: Any, **options: Any) -> RunContext:
        context = await agent._start(*shared, **options)
        return replace(context, wrappers=(in_turn, *context.wrappers))

    twin = copy(agent)
    vars(twin)["_start"] = start
    return twin


class _InTurn:
    def __init__(self, line: Breaker, limiter: Any) -> None:
        self._line, self._quota, self._limiter = line, _quota_of(line._model), limiter
        self.name = line.name

    async def complete(self, request: Request) -> Reply:
        # After a rejected key nothing is sent, and rows should not queue to be told so.
        if self._line.health.stopped:
            return await self._line.complete(request)
        turn = await self._limiter.turn.remote(self._quota, request_tokens(request))
        used, limits, throttled = None, None, False
        try:
            reply = await self._line.complete(request)
            used, limits = reply.usage.total_tokens or None, reply.limits
            return reply
        except ModelError as error:
            limits, throttled = error.limits, error.kind is FailureKind.RATE_LIMITED
            raise
        finally:
            self._limiter.settle.remote(turn, used=used, limits=limits, throttled=throttled)


def _quota_of(model: Model) -> Quota:
    names = [model.name, getattr(model, "endpoint", ""), getattr(model, "account", None)]
    # Hashed, because an account holds its key. By type, because a repr differs between workers.
    spelt = json.dumps(names, default=lambda other: type(other).__qualname__)
    return Quota(
        blake2b(spelt.encode(), digest_size=16).hexdigest(),
        getattr(model, "requests_per_minute", None),
        getattr(model, "tokens_per_minute", None),
    )
