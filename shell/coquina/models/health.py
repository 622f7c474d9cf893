"""What recent calls say about a model, shared by everyone who uses that object."""

import asyncio
import os
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

from coquina.errors import Failure, FailureKind
from coquina.models.concurrency import Concurrency
from coquina.models.pacing import Pacer
from coquina.models.protocol import Model, ModelError

TRANSIENT = frozenset({FailureKind.PROVIDER_ERROR, FailureKind.TIMEOUT})

_OVERLOADED_AFTER = 3
_SUSPECT_AFTER = 8  # failures in a row; from then on, one call at a time tests the provider
_PROBE_GAP = 0.5
_PATIENCE = 10.0  # seconds of nothing but failures that make an outage
_SILENCE = 180.0  # The same for timeouts, which come too slowly to make eight in a row soon.
_LEAST_PAUSE = 0.05


@dataclass
class Lane:
    """The calls of one event loop. Several loops may share a model, but not a lock."""

    queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    freed: asyncio.Event = field(default_factory=asyncio.Event)
    in_flight: int = 0


class Health:
    def __init__(self, model: Model) -> None:
        self.account = getattr(model, "account", None)
        by_hand = (getattr(model, f"{unit}_per_minute", None) for unit in ("requests", "tokens"))
        self.pacer, self.concurrency = Pacer(*by_hand), Concurrency()
        self.throttled_since: float | None = None
        self.resume_at = self.answered_at = 0.0
        self.probing = False
        self.stopped: Failure | None = None
        self.stopped_at = 0.0
        self._streak = self._rejections = 0
        self._failing_since = 0.0
        self._lanes: dict[asyncio.AbstractEventLoop, Lane] = {}

    def lane(self) -> Lane:
        loop = asyncio.get_running_loop()
        if loop not in self._lanes:
            for closed in [other for other in list(self._lanes) if other.is_closed()]:
                self._lanes.pop(closed, None)
            self._lanes[loop] = Lane()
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
    if health := _health.get(id(model)):
        return health
    health = Health(model)
    # A model with no weak references cannot tell us when its id is free, so it is not kept.
    with suppress(TypeError):
        weakref.finalize(model, _health.pop, id(model), None)
        health = _health.setdefault(id(model), health)
    return health
