"""Stops calls to a model that is down, throttled or locked out, for everyone who uses it."""

import asyncio
import random
import weakref
from collections.abc import Hashable
from contextlib import suppress
from time import monotonic

from coquina.errors import Failure, FailureKind
from coquina.models.connections import RealCallForbidden
from coquina.models.protocol import Model, ModelError, Reply, Request

TRANSIENT = frozenset({FailureKind.PROVIDER_ERROR, FailureKind.TIMEOUT})
LONGEST_WAIT = 120.0

_SUSPECT_AFTER = 8  # failures in a row; from then on, one call at a time tests the provider
_PROBE_GAP = 0.5
_PATIENCE = 10.0  # seconds of nothing but failures that make an outage
_RECHECK_AFTER = 30.0
_POLL = 0.05


class Health:
    """What recent calls say about one model object.

    Plain timestamps and no asyncio primitives, because several loops may share a model.
    """

    def __init__(self, account: Hashable | None) -> None:
        self.account = account
        self.streak = 0
        self.failing_since = 0.0
        self.throttled_since: float | None = None
        self.resume_at = 0.0
        self.probing = False
        self.stopped: Failure | None = None
        self.stopped_at = 0.0

    def stop(self, failure: Failure) -> None:
        self.stopped, self.stopped_at = failure, monotonic()

    def give_another_chance(self) -> None:
        """Let a new job test a stopped model for a second, one call at a time."""
        if self.stopped:
            self.stopped, self.throttled_since = None, None
            self.streak, self.failing_since = _SUSPECT_AFTER, monotonic() - _PATIENCE + 1

    def record_response(self, sent_at: float) -> None:
        self.streak, self.throttled_since = 0, None
        # A call that was already under way says nothing about a key rejected since.
        if sent_at > self.stopped_at:
            self.stopped = None

    def record_error(self, error: ModelError, sent_at: float, probe: bool) -> None:
        now = monotonic()
        if error.lasting or (error.retry_after or 0) > LONGEST_WAIT:
            self.stop(error.failure)
            if self.account and error.kind in (FailureKind.AUTH, FailureKind.QUOTA):
                for other in list(_health.values()):
                    if other.account == self.account:
                        other.stop(error.failure)
        elif error.kind is FailureKind.RATE_LIMITED:
            self.throttled_since = self.throttled_since or now
            pause = error.retry_after
            if pause is None:
                pause = min(0.5 + (now - self.throttled_since) / 2, 10.0)
            self.resume_at = max(self.resume_at, now + max(pause, _POLL))
        elif error.kind in TRANSIENT:
            self.failing_since = self.failing_since if self.streak else now
            self.streak += 1
            if probe and (self.stopped or now - self.failing_since > _PATIENCE):
                message = f"The provider is down, so sending stopped. {error.failure.message}"
                self.stop(Failure(FailureKind.UNAVAILABLE, message))
            elif probe:
                self.resume_at = now + max(_PROBE_GAP, error.retry_after or 0)
        elif error.kind is not FailureKind.NOT_SENT:
            self.record_response(sent_at)


_health: dict[int, Health] = {}


def _health_of(model: Model) -> Health:
    health = _health.get(id(model)) or Health(getattr(model, "account", None))
    if id(model) not in _health:
        # A model with no weak references cannot tell us when its id is free, so it is not kept.
        with suppress(TypeError):
            weakref.finalize(model, _health.pop, id(model), None)
            _health[id(model)] = health
    return health


class Breaker:
    """One run's access to a model, governed by the health that all its users share."""

    def __init__(self, model: Model, *, patience: float, for_job: bool) -> None:
        """It waits out a rate limit until nothing has got through for `patience` seconds."""
        self.name = model.name
        self.health = _health_of(model)
        if for_job:
            self.health.give_another_chance()
        self._patience = patience
        self._model = model
        self._started = monotonic()

    async def complete(self, request: Request) -> Reply:
        probe = await self._wait_for_turn()
        sent_at = monotonic()
        try:
            reply = await self._typed_call(request)
        except ModelError as error:
            self.health.record_error(error, sent_at, probe)
            since = self.health.throttled_since
            if error.kind is FailureKind.RATE_LIMITED and 0 < self._patience < sent_at - (
                since or sent_at
            ):
                self.health.stop(error.failure)
            raise
        finally:
            if probe:
                self.health.probing = False
        self.health.record_response(sent_at)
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

    async def _wait_for_turn(self) -> bool:
        """Wait until this call may go, and say whether it goes alone as a probe."""
        health = self.health
        while True:
            if health.stopped and not self._may_recheck(health.stopped):
                raise ModelError(health.stopped.kind, health.stopped.message, lasting=True)
            doubted = bool(health.stopped) or health.streak >= _SUSPECT_AFTER
            pause = health.resume_at - monotonic()
            if pause <= 0 and not (doubted and health.probing):
                health.probing |= doubted
                return doubted
            await asyncio.sleep(min(max(pause, 0), 0.5) + random.uniform(0, _POLL))

    def _may_recheck(self, stopped: Failure) -> bool:
        health = self.health
        # An outage may have ended by the time a new run starts; a rejected key has not.
        if self._started > health.stopped_at and stopped.kind is FailureKind.UNAVAILABLE:
            return True
        return not health.probing and monotonic() - health.stopped_at > _RECHECK_AFTER
