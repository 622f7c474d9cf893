"""Holds a call until it may go, and stops calls to a model that is down or locked out."""

import asyncio
import math
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import cast

from coquina import telemetry
from coquina.errors import Failure, FailureKind
from coquina.models.pacing import Concurrency, Pacer, request_tokens
from coquina.models.protocol import Model, ModelError, Reply, Request, Warmable, info_of
from coquina.models.transport import RealCallForbidden
from coquina.telemetry import waiting_log

TRANSIENT = frozenset({FailureKind.PROVIDER_ERROR, FailureKind.TIMEOUT})

_OVERLOADED_AFTER = 3
_SUSPECT_AFTER = 8  # failures in a row; from then on, one call at a time tests the provider
_PROBE_GAP = 0.5
_PATIENCE = 10.0  # seconds of nothing but failures that make an outage
_SILENCE = 180.0  # The same for timeouts, which come too slowly to make eight in a row soon.
_LEAST_PAUSE = 0.05

_NOTICE_SECONDS = 15.0

_RECHECK_AFTER = 30.0
_LONGEST_NAP = 0.25
_WHOLE_FOR = 1.5  # Longer than a reset time that is rounded to seconds can read as zero.
_TRACED_PROVIDERS = {"azure": "azure.ai.openai", "google": "gcp.gemini"}
_OVER_THE_BURST = "The request is larger than the provider's rate limit admits at once."


@dataclass
class _Lane:
    """The calls of one event loop. Several loops may share a model, but not a lock."""

    queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    freed: asyncio.Event = field(default_factory=asyncio.Event)
    in_flight: int = 0


class Health:
    """What all the runs that share a model know of its pace and of whether it works."""

    def __init__(self, model: Model) -> None:
        info = info_of(model)
        self.account, self.warms_up = info.account, isinstance(model, Warmable)
        self.traced_provider = _TRACED_PROVIDERS.get(info.provider or "", info.provider or "other")
        self.pacer = Pacer(info.requests_per_minute, info.tokens_per_minute)
        self.concurrency = Concurrency()
        self.throttled_since: float | None = None
        self.resume_at = self.answered_at = 0.0
        self.probing = False
        self.stopped: Failure | None = None
        self.stopped_at = 0.0
        self._streak = self._rejections = 0
        self._failing_since = 0.0
        self._lanes: dict[asyncio.AbstractEventLoop, _Lane] = {}

    def lane(self) -> _Lane:
        loop = asyncio.get_running_loop()
        if loop not in self._lanes:
            for closed in [other for other in list(self._lanes) if other.is_closed()]:
                self._lanes.pop(closed, None)
            self._lanes[loop] = _Lane()
        return self._lanes[loop]

    @property
    def in_flight(self) -> int:
        return sum(lane.in_flight for lane in list(self._lanes.values()))

    @property
    def is_doubted(self) -> bool:
        return bool(self.stopped) or self._streak >= _SUSPECT_AFTER

    def stop(self, failure: Failure) -> None:
        self.stopped, self.stopped_at = failure, monotonic()

    def give_another_chance(self) -> None:
        """Let a new job test a stopped model for a second, one call at a time."""
        if self.stopped:
            self.stopped, self.throttled_since = None, None
            self._streak, self._failing_since = _SUSPECT_AFTER, monotonic() - _PATIENCE + 1

    def reopen(self) -> None:
        """Let the next call go at once, for a job that times its own tests of a stopped model."""
        self.stopped, self.throttled_since, self.resume_at = None, None, 0.0
        self._streak = 0
        self.concurrency = Concurrency()

    def doubts(self, error: ModelError) -> bool:
        """Count a rejection, and say whether it is too early to believe, since others worked."""
        self._rejections += error.is_rejection
        return error.is_rejection and self.answered_at > 0 and self._rejections < _SUSPECT_AFTER

    def record_response(self, sent_at: float) -> None:
        self._streak = self._rejections = 0
        self.throttled_since, self.answered_at = None, monotonic()
        # A call that was already under way says nothing about a key rejected since.
        if sent_at > self.stopped_at:
            self.stopped = None

    def record_error(self, error: ModelError, sent_at: float, probe: bool) -> None:
        if error.is_final:
            self.stop(error.failure)
            if self.account and error.kind in (FailureKind.AUTH, FailureKind.QUOTA):
                for other in list(_health.values()):
                    if other.account == self.account:
                        other.stop(error.failure)
        elif error.kind is FailureKind.RATE_LIMITED:
            self._record_throttling(error)
        elif error.kind in TRANSIENT:
            self._record_fault(error, probe)
        elif error.kind is not FailureKind.NOT_SENT:
            self.record_response(sent_at)

    def _record_throttling(self, error: ModelError) -> None:
        now, pause = monotonic(), error.retry_after
        self.throttled_since = self.throttled_since or now
        if pause is None:
            pause = min(0.5 + (now - self.throttled_since) / 2, 10.0)
        self.resume_at = max(self.resume_at, now + max(pause, _LEAST_PAUSE))
        if not self.pacer.has_headers:
            self.concurrency.overloaded(max(self.in_flight, self.concurrency.limit * 3 // 4))

    def _record_fault(self, error: ModelError, probe: bool) -> None:
        now = monotonic()
        self._failing_since = self._failing_since if self._streak else now
        self._streak += 1
        if self._streak >= _OVERLOADED_AFTER:
            self.concurrency.overloaded(self.in_flight)
        lasted = now - self._failing_since
        hangs = error.kind is FailureKind.TIMEOUT and self._streak >= _OVERLOADED_AFTER
        if (hangs and lasted > _SILENCE) or (probe and (self.stopped or lasted > _PATIENCE)):
            message = f"The provider is down, so sending stopped. {error.failure.message}"
            self.stop(Failure(FailureKind.UNAVAILABLE, message))
        elif probe:
            self.resume_at = now + max(_PROBE_GAP, error.retry_after or 0)


_health: dict[int, Health] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_health.clear)


def health_of(model: Model) -> Health:
    """Return the one `Health` of this model object."""
    if health := _health.get(id(model)):
        return health
    health = Health(model)
    # A model with no weak references cannot tell us when its id is free, so it is not kept.
    with suppress(TypeError):
        weakref.finalize(model, _health.pop, id(model), None)
        health = _health.setdefault(id(model), health)
    return health


class _WaitNotice:
    """Until `end`, logs now and then that none of a model's calls is being answered."""

    def __init__(self, name: str, health: Health, request: Request) -> None:
        self._name, self._health, self._stream = name, health, request.stream
        self._started = monotonic()
        self._look_later()

    def end(self) -> None:
        self._timer.cancel()

    def _look_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_NOTICE_SECONDS, self._look)

    def _look(self) -> None:
        if self._stream and self._stream.has_shown_text:
            return
        silence = monotonic() - max(self._started, self._health.answered_at)
        if silence > _NOTICE_SECONDS * 0.9:
            why = "its rate limit" if self._health.throttled_since else "a reply"
            waiting_log.info("%s: still waiting for %s.", self._name, why)
        self._look_later()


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
        self.model, self._patience, self._job = model, patience, job
        self._whole_since = math.inf
        self._started = monotonic()

    async def complete(self, request: Request) -> Reply:
        wait = _WaitNotice(self.name, self.health, request)
        try:
            return await self._paced_call(request)
        finally:
            wait.end()

    async def _paced_call(self, request: Request) -> Reply:
        health, lane, tokens = self.health, self.health.lane(), request_tokens(request)
        # Loading a package and a client would pass for a slow server, and hide its queue.
        if health.warms_up:
            with suppress(Exception):
                await cast(Warmable, self.model).warm_up()
        async with lane.queue:
            probe = await self._wait_to_go(lane, tokens)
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
        about = {
            "gen_ai.provider.name": self.health.traced_provider,
            "gen_ai.request.model": self.name,
        }
        with telemetry.operation("chat", self.name, about) as traced:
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
            reply = await self.model.complete(request)
            if isinstance(reply, Reply):
                return reply
            problem = "returned no Reply"
        except (ModelError, RealCallForbidden):
            raise
        except Exception as error:
            # Only the type is safe to keep: such exceptions often hold the request.
            problem = f"raised {type(error).__name__}"
        raise ModelError(FailureKind.PROVIDER_ERROR, f"The model {problem}.")

    async def _wait_to_go(self, lane: _Lane, tokens: int) -> bool:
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
