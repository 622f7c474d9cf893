"""How many calls a server can take at once, learned from how it answers."""

import os

# Each call holds a socket, and macOS allows a process 256 open files.
_OPEN_FILES = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
MOST_CALLS = min(400, _OPEN_FILES * 3 // 4) if _OPEN_FILES > 0 else 400

_FIRST_CALLS = 4
_MOST_ON_A_SMALL_SERVER = 8
# Quicker calls gain little from a leap. Behind ten slower ones, a call nears its timeout.
_QUICK_SECONDS, _SLOW_SECONDS = 0.25, 6
_CALM_AFTER = 50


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
