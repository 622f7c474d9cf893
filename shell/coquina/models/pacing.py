"""When the next call may go, and how many at once, within a provider's limits."""

import math
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from time import monotonic

from coquina.models.protocol import Allowance, RateLimits, Request
from coquina.outcome import estimate_tokens

# Waiting for a little more than a call needs absorbs jitter, and costs no throughput.
_SPARE_SHARE, _SPARE_SECONDS = 0.15, 0.15
_CALLS_TO_MEASURE = 5
_FORGET_AFTER = 30
_QUICKENING = 0.0004

_DURATION = re.compile(r"([0-9.]+)(ms|s|m|h|d|$)")
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86_400}
_NAMINGS = ("x-ratelimit-{field}-{unit}", "anthropic-ratelimit-{unit}-{field}")

# Each call holds a socket, and macOS allows a process 256 open files.
_OPEN_FILES = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
MOST_CALLS = min(400, _OPEN_FILES * 3 // 4) if _OPEN_FILES > 0 else 400

_FIRST_CALLS = 4
_MOST_ON_A_SMALL_SERVER = 8
# Quicker calls gain little from a leap. Behind ten slower ones, a call nears its timeout.
_QUICK_SECONDS, _SLOW_SECONDS = 0.25, 6
_CALM_AFTER = 50


def read_limits(headers: Mapping[str, str]) -> RateLimits | None:
    """Read OpenAI's or Anthropic's headers. Their names must be in lower case."""
    stated = {name: value for name, value in headers.items() if "ratelimit" in name}
    if not stated:
        return None
    limits = RateLimits(_allowance(stated, "requests"), _allowance(stated, "tokens"))
    return limits if limits.requests or limits.tokens else None


def _allowance(headers: Mapping[str, str], unit: str) -> Allowance | None:
    for naming in _NAMINGS:
        limit, remaining, reset = (
            headers.get(naming.format(field=field, unit=unit), "")
            for field in ("limit", "remaining", "reset")
        )
        try:
            if 0 < float(limit) < math.inf and 0 <= float(remaining) < math.inf:
                return Allowance(float(limit), float(remaining), _seconds(reset))
        except ValueError:
            continue
    return None


def _seconds(reset: str) -> float | None:
    try:
        if ":" in reset:
            return max(datetime.fromisoformat(reset).timestamp() - time.time(), 0)
        parts = _DURATION.findall(reset)
        return sum(float(number) * _SECONDS[unit] for number, unit in parts) if parts else None
    except ValueError:
        return None


def request_tokens(request: Request) -> int:
    return sum(map(estimate_tokens, request.texts()))


@dataclass
class _Bucket:
    rate: float
    capacity: float
    level: float
    # The sum of all corrections, so that each is made once however many replies show it.
    corrected: float = 0
    filled_at: float = field(default_factory=monotonic)

    def refill(self) -> None:
        now = monotonic()
        self.level = min(self.level + (now - self.filled_at) * self.rate, self.capacity)
        self.filled_at = now

    def delay(self, cost: float) -> float:
        self.refill()
        spare = min(cost * _SPARE_SHARE + self.rate * _SPARE_SECONDS, (self.capacity - cost) / 2)
        return (min(cost + spare, self.capacity) - self.level) / self.rate

    def correct(self, amount: float) -> None:
        self.level += amount
        self.corrected += amount


@dataclass(frozen=True)
class _Stub:
    """What one limit stood at just after a call was charged."""

    cost: float
    taken: float
    at: float
    generation: int
    uncorrected_level: float | None


@dataclass(frozen=True)
class Ticket:
    tokens: int
    stubs: tuple[_Stub, _Stub]


class _Limit:
    """One unit, requests or tokens: a limit set by hand, and one that is learned."""

    def __init__(self, per_minute: float | None) -> None:
        self.by_hand = (
            _Bucket(per_minute / 60, per_minute / 60, per_minute / 60) if per_minute else None
        )
        self.learned: _Bucket | None = None
        self._taken = 0.0
        self.largest_burst = 0.0
        self._generation = 0
        self._limit_is_capacity = False

    def buckets(self) -> list[_Bucket]:
        return [bucket for bucket in (self.by_hand, self.learned) if bucket]

    def take(self, cost: float) -> _Stub:
        for bucket in self.buckets():
            bucket.refill()
            bucket.level -= cost
        self._taken += cost
        level = self.learned.level - self.learned.corrected if self.learned else None
        return _Stub(cost, self._taken, monotonic(), self._generation, level)

    def observe(self, stub: _Stub, stated: Allowance, throttled: bool) -> None:
        """Bring the learned bucket into line with what the provider said on admitting a call."""
        rate, capacity = self._shape(stub, stated)
        self.largest_burst = max(self.largest_burst, capacity)
        bucket = self.learned
        if throttled or bucket is None:
            refilled = min(stated.remaining + (monotonic() - stub.at) * rate, capacity)
            # A refusal comes at once, so it is up to date; older replies no longer count.
            level = stated.remaining if throttled else refilled - (self._taken - stub.taken)
            self.learned = _Bucket(rate, capacity, level)
            self._generation += 1
            return
        bucket.refill()
        bucket.rate, bucket.capacity = rate, capacity
        if stub.generation == self._generation and stub.uncorrected_level is not None:
            gap = stated.remaining - (stub.uncorrected_level + bucket.corrected)
            # A surplus of under one call may only be a matter of when the header was written.
            if gap < 0 or gap > stub.cost:
                bucket.correct(gap if gap < 0 else gap - stub.cost)
            elif stated.remaining + stub.cost >= capacity * 0.98:
                bucket.correct(gap / 5)

    def _shape(self, stub: _Stub, stated: Allowance) -> tuple[float, float]:
        """Return the refill rate and the burst. Many servers allow far less than a minute's."""
        rate, used = stated.limit / 60, stated.limit - stated.remaining
        self._limit_is_capacity |= stated.remaining >= stated.limit / 2
        if not stated.reset:
            seen = self.learned.capacity if self.learned else 0
            return rate, min(max(stated.remaining + stub.cost, seen), stated.limit)
        # The window need not be a minute, and the time to refill then tells the real rate.
        if self._limit_is_capacity and used > stated.limit / 4:
            return used / stated.reset, stated.limit
        return rate, max(min(stated.remaining + stated.reset * rate, stated.limit), 1)


class Pacer:
    """Paces by limits set by hand, by those in headers, or else by the refusals themselves."""

    def __init__(
        self, requests_per_minute: float | None = None, tokens_per_minute: float | None = None
    ) -> None:
        self._requests, self._tokens = _Limit(requests_per_minute), _Limit(tokens_per_minute)
        self.has_headers = False
        self._replies_without_headers = 0
        self._billed_per_estimated = 1.25
        self._refused_at: float | None = None
        self._calls_since = 0
        self._tokens_since = 0.0

    @property
    def most_tokens(self) -> float:
        """The largest request that the provider's burst can admit."""
        return self._tokens.largest_burst / self._billed_per_estimated or math.inf

    def delay(self, tokens: int) -> float:
        cost = tokens * self._billed_per_estimated
        waits = [bucket.delay(1) for bucket in self._requests.buckets()]
        return max([0, *waits, *(bucket.delay(cost) for bucket in self._tokens.buckets())])

    def take(self, tokens: int) -> Ticket:
        cost = tokens * self._billed_per_estimated
        return Ticket(tokens, (self._requests.take(1), self._tokens.take(cost)))

    def settle(
        self, ticket: Ticket, *, used: int | None, limits: RateLimits | None, throttled: bool
    ) -> None:
        cost = ticket.stubs[1].cost
        if used:
            ratio = min(max(used / max(ticket.tokens, 1), 0.25), 20)
            self._billed_per_estimated += (ratio - self._billed_per_estimated) * 0.3
            for bucket in self._tokens.buckets():
                bucket.correct(cost - used)
        self._replies_without_headers = 0 if limits else self._replies_without_headers + bool(used)
        if self.has_headers and self._replies_without_headers >= _FORGET_AFTER:
            self.has_headers, self._requests.learned, self._tokens.learned = False, None, None
        if limits:
            if not self.has_headers:
                self.has_headers, self._tokens.learned = True, None
            stated = (limits.requests, limits.tokens)
            own = (self._requests, self._tokens)
            for limit, stub, allowance in zip(own, ticket.stubs, stated, strict=True):
                if allowance:
                    limit.observe(stub, allowance, throttled)
        elif not self.has_headers:
            self._guess(ticket, used or cost, throttled)

    def _guess(self, ticket: Ticket, cost: float, throttled: bool) -> None:
        """What got through between two refusals is the limit, as the bucket was empty at both."""
        now, bucket = monotonic(), self._tokens.learned
        if not throttled:
            if self._refused_at is not None and ticket.stubs[1].at > self._refused_at:
                self._calls_since += 1
                self._tokens_since += cost
            if bucket:
                # Ever faster, so that a limit that has gone is soon forgotten.
                bucket.rate *= 1 + _QUICKENING * self._calls_since
                if self._calls_since > 200:
                    self._tokens.learned = None
            return
        if self._refused_at is not None and self._calls_since >= _CALLS_TO_MEASURE:
            rate = self._tokens_since / (now - self._refused_at)
            self._tokens.learned = _Bucket(rate * 0.97, cost * 2, 0)
        elif self._refused_at is not None:
            return
        self._refused_at, self._calls_since, self._tokens_since = now, 0, 0


class Concurrency:
    """Multiplies each round trip while replies stay quick, and shrinks when they queue."""

    def __init__(self) -> None:
        self._limit: float = _FIRST_CALLS
        self._successes_to_calm = 0
        self._was_full = False
        # Smoothed seconds, and the least they have been, for each order of size of reply.
        self._seconds: dict[int, tuple[float, float]] = {}

    @property
    def limit(self) -> int:
        return int(self._limit)

    def answered(self, seconds: float, size: int, in_flight: int, states_limits: bool) -> None:
        """`in_flight` counts the calls under way when this one was sent, itself included."""
        order = size.bit_length()
        usual, best = self._seconds.get(order) or (seconds, self._at_most(order, seconds))
        usual += (seconds - usual) * 0.3
        if in_flight <= 2 and seconds > best * 2.5 + 0.1:
            # With next to nothing ahead of it, this was no queue: the server has become slower.
            best = usual = seconds
        self._seconds[order] = usual, min(best, usual)
        self._successes_to_calm = max(self._successes_to_calm - 1, 0)
        is_quick = max(usual, seconds) < best * 1.5 + 0.05
        self._was_full |= not is_quick
        # A provider that states its limits does not queue, and its latency is mostly noise.
        if not states_limits and usual > best * 2.5 + 0.1:
            self._limit = max(self._limit * 0.9, min(self._limit, 2))
        elif states_limits or is_quick:
            is_worth_a_leap = _QUICK_SECONDS < best < _SLOW_SECONDS and not self._was_full
            leaps = (states_limits or is_worth_a_leap) and in_flight > _MOST_ON_A_SMALL_SERVER
            most, step = (in_flight * 10, 25.0) if leaps else (in_flight * 4, 3)
            step = 1 / self._limit if self._successes_to_calm else step
            self._limit = max(self._limit, min(self._limit + step, most, MOST_CALLS))

    def _at_most(self, order: int, seconds: float) -> float:
        """A new size may first be seen in a queue; other sizes bound what it should take."""
        known = list(self._seconds.items())
        return min([seconds, *(best * 2 ** max(order - other, 0) for other, (_, best) in known)])

    def overloaded(self, accepted: int) -> None:
        """The server turns calls away; the `accepted` ones are what it can hold."""
        self._limit = max(min(self._limit, accepted), 1)
        self._successes_to_calm, self._was_full = _CALM_AFTER, True
