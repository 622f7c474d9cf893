"""Holds a call until its turn, and stops calls to a model that is down or locked out."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from time import monotonic

from coquina import tracing
from coquina.errors import Failure, FailureKind
from coquina.models.connections import RealCallForbidden
from coquina.models.health import Lane, health_of
from coquina.models.pacing import request_tokens
from coquina.models.protocol import Model, ModelError, Reply, Request
from coquina.models.waiting import Wait

_RECHECK_AFTER = 30.0
_LONGEST_NAP = 0.25
_WHOLE_FOR = 1.5  # Longer than a reset time that is rounded to seconds can read as zero.
_TRACED_PROVIDERS = {"azure": "azure.ai.openai", "google": "gcp.gemini"}
_OVER_THE_BURST = "The request is larger than the provider's rate limit admits at once."


class Traffic:
    """The calls that one job has in the air."""

    def __init__(self) -> None:
        self.is_closed = False
        self._in_the_air = 0
        self._landed = asyncio.Event()

    @contextmanager
    def flying(self) -> Iterator[None]:
        self._in_the_air += 1
        try:
            yield
        finally:
            self._in_the_air -= 1
            self._landed.set()

    async def land(self, seconds: float) -> None:
        """Let no more calls go, and give those that are paid for some time to come back."""
        self.is_closed = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._in_the_air:
                    self._landed.clear()
                    await self._landed.wait()


class Breaker:
    """One run's access to a model, governed by the health that all its users share."""

    def __init__(self, model: Model, *, patience: float, job: Traffic | None) -> None:
        """It waits out a rate limit until nothing has got through for `patience` seconds."""
        self.name = model.name
        self.health = health_of(model)
        if job:
            self.health.give_another_chance()
        self._model, self._patience, self._job = model, patience, job
        self._whole_since = math.inf
        self._started = monotonic()

    async def complete(self, request: Request) -> Reply:
        wait = Wait(self.name, self.health, request)
        try:
            return await self._call_in_turn(request)
        finally:
            wait.end()

    async def _call_in_turn(self, request: Request) -> Reply:
        health, lane, tokens = self.health, self.health.lane(), request_tokens(request)
        # Loading a package and a client would pass for a slow server, and hide its queue.
        if warm_up := getattr(self._model, "warm_up", None):
            with suppress(Exception):
                await warm_up()
        async with lane.queue:
            probe = await self._wait_for_turn(lane, tokens)
        if self._job and self._job.is_closed:
            health.probing &= not probe
            await asyncio.Future()  # The job cancels it once the others have landed.
        lane.in_flight += 1
        ticket, company, sent_at = health.pacer.take(tokens), health.in_flight, monotonic()
        try:
            try:
                with self._job.flying() if self._job else nullcontext():
                    reply = await self._traced_call(request)
            finally:
                lane.in_flight -= 1
                lane.freed.set()
                health.probing &= not probe
        except ModelError as error:
            throttled = error.kind is FailureKind.RATE_LIMITED
            health.pacer.settle(ticket, used=None, limits=error.limits, throttled=throttled)
            if health.doubts(error):
                raise error.as_unconfirmed() from None
            health.record_error(error, sent_at, probe)
            if throttled:
                self._end_hopeless_wait(error, tokens, sent_at)
            raise
        usage = reply.usage
        health.pacer.settle(ticket, used=usage.total_tokens, limits=reply.limits, throttled=False)
        seconds, size = monotonic() - sent_at, usage.output_tokens + tokens // 100
        health.concurrency.answered(seconds, size, company, health.pacer.has_headers)
        health.record_response(sent_at)
        return reply

    def _end_hopeless_wait(self, error: ModelError, tokens: int, sent_at: float) -> None:
        since = self.health.throttled_since or sent_at
        stated = error.limits.tokens if error.limits else None
        is_whole = stated and stated.reset is not None and stated.reset < 0.05
        if not (stated and is_whole and tokens * 2 > stated.remaining):
            self._whole_since = math.inf
        else:
            self._whole_since = max(min(self._whole_since, sent_at), since)
            # Refused for a while although the allowance was whole: no wait will make room.
            if sent_at - self._whole_since > _WHOLE_FOR:
                raise ModelError(FailureKind.TOO_LONG, _OVER_THE_BURST) from None
        if 0 < self._patience < sent_at - since:
            self.health.stop(error.failure)

    async def _traced_call(self, request: Request) -> Reply:
        provider = getattr(self._model, "provider", None) or "other"
        about = {
            "gen_ai.provider.name": _TRACED_PROVIDERS.get(provider, provider),
            "gen_ai.request.model": self.name,
        }
        with tracing.operation("chat", self.name, about) as traced:
            try:
                reply = await self._typed_call(request)
            except ModelError as error:
                traced.failed(error.kind)
                raise
            traced.used(
                reply.usage, "tool_calls" if request.tools and reply.calls else reply.finish
            )
            return reply

    async def _typed_call(self, request: Request) -> Reply:
        try:
            reply = await self._model.complete(request)
            if isinstance(reply, Reply):
                return reply
            problem = "returned no Reply"
        except (ModelError, RealCallForbidden):
            raise
        except Exception as error:
            # Only the type is safe to keep: such exceptions often hold the request.
            problem = f"raised {type(error).__name__}"
        raise ModelError(FailureKind.PROVIDER_ERROR, f"The model {problem}.")

    async def _wait_for_turn(self, lane: Lane, tokens: int) -> bool:
        """Wait until this call may go, and say whether it goes alone as a probe."""
        health = self.health
        while True:
            if health.stopped and not self._may_recheck(health.stopped):
                raise ModelError(health.stopped.kind, health.stopped.message, lasting=True)
            doubted = health.is_doubted
            pause = max(health.resume_at - monotonic(), health.pacer.delay(tokens))
            # Each loop may always have one call, since another loop may be blocked waiting on it.
            has_room = not lane.in_flight or health.in_flight < health.concurrency.limit
            if pause <= 0 and has_room and not (doubted and health.probing):
                health.probing |= doubted
                return doubted
            lane.freed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(pause, _LONGEST_NAP) if pause > 0 else _LONGEST_NAP):
                    await lane.freed.wait()

    def _may_recheck(self, stopped: Failure) -> bool:
        health = self.health
        # An outage may have ended by the time a new run starts; a rejected key has not.
        if self._started > health.stopped_at and stopped.kind is FailureKind.UNAVAILABLE:
            return True
        return not health.probing and monotonic() - health.stopped_at > _RECHECK_AFTER
