"""Tells a model that has stopped working from an item that breaks it, and waits out an outage.

Failures alone cannot tell the two apart. So when a job's calls keep failing, one call goes on
while the others wait, and an item that was answered earlier is asked again to compare.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic

from coquina.errors import Failure, FailureKind
from coquina.models import Model, ModelError, Reply, Request
from coquina.models.breaker import TRANSIENT, Health, health_of
from coquina.models.protocol import members_of
from coquina.telemetry import log, waiting_log

# Asks an item that has been answered once more, and returns what went wrong this time.
Control = Callable[[Callable[[Model], Model]], Awaitable[Failure | None]]

_MOST_UNHEARD = 6  # Fewer than the attempts that one item gets, so that none runs out first.
_MOST_USELESS = 6  # Calls, and items: a few bad items that are retried are no sign of junk.
_PAUSES_AFTER_JUNK = (0, 2, 10)
_CONTROL_SPACING, _LEAST_CONTROL_SECONDS = 3, 120.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 15.0
# A key is seldom rejected by mistake for long, but a proxy that is being deployed answers 404.
_REJECTION_SECONDS = {FailureKind.AUTH: 1.0, FailureKind.BAD_REQUEST: 12.0}
_OUTAGE = TRANSIENT | {FailureKind.UNAVAILABLE, FailureKind.RATE_LIMITED}
_HELD_BACK = frozenset(
    {FailureKind.RATE_LIMITED, FailureKind.QUOTA, FailureKind.BUDGET, FailureKind.NOT_SENT}
)


class Stoppages:
    """What a job knows of its models. Give one to every part of a job that is run in parts."""

    def __init__(self) -> None:
        self._watches: dict[tuple[Health, ...], StoppageWatch] = {}

    def watch(self, model: Model, max_outage: float) -> "StoppageWatch":
        healths = tuple(map(health_of, members_of(model)))
        return self._watches.setdefault(healths, StoppageWatch(model.name, healths, max_outage))


class StoppageWatch:
    """Stands between one job and one model. It does nothing until the job has had an answer."""

    def __init__(self, name: str, healths: Sequence[Health], max_outage: float) -> None:
        self._name, self.healths, self._max_outage = name, healths, max_outage
        self._controls: deque[Control] = deque(maxlen=len(_PAUSES_AFTER_JUNK))
        self._inquiry, self._changed = asyncio.Lock(), asyncio.Event()
        self._stopped: Failure | None = None
        self._under_way = 0
        # Calls in a row that the model did not hear, and that it heard but gave no answer to.
        self._unheard = self._useless = 0
        self._unheard_since = self._first_failed_at = 0.0
        self._unanswered: set[str] = set()

    def around(self, line: Model) -> Model:
        return _Through(line, self._complete)

    def answered(self, control: Control) -> None:
        self._controls.append(control)
        self._useless, self._unanswered = 0, set()

    async def _complete(self, line: Model, request: Request) -> Reply:
        while True:
            if self._is_in_doubt:
                async with self._inquiry:
                    await self._hear_the_others()
                    if self._is_in_doubt and self._unheard:
                        return await self._outlast(line, request)
                    if self._is_in_doubt:
                        await self._test_for_junk()
            if self._stopped:
                raise ModelError(self._stopped.kind, self._stopped.message, lasting=True)
            try:
                return await self._call(line, request)
            except ModelError as error:
                if not _is_stoppage(error):
                    raise
                if error.is_final:
                    self._unheard = max(self._unheard, _MOST_UNHEARD)
                    # The job's first answer may be among them.
                    await self._hear_the_others()
                if not self._controls or not (error.is_final or self._is_in_doubt):
                    raise

    @property
    def _is_in_doubt(self) -> bool:
        is_junk = min(self._useless, len(self._unanswered)) >= _MOST_USELESS
        keeps_failing = is_junk or self._unheard >= _MOST_UNHEARD
        return keeps_failing and bool(self._controls) and not self._stopped

    async def _hear_the_others(self) -> None:
        """Calls that are under way may settle the matter at no cost."""
        while self._under_way and (self._is_in_doubt or not self._controls):
            self._changed.clear()
            await self._changed.wait()

    async def _call(self, line: Model, request: Request) -> Reply:
        sent_at = monotonic()
        self._under_way += 1
        try:
            reply = await line.complete(request)
        except ModelError as error:
            if _is_stoppage(error):
                if not self._unheard:
                    self._unheard_since, self._first_failed_at = sent_at, monotonic()
                self._unheard += 1
            elif not (error.kind in _HELD_BACK or error.is_unconfirmed):
                self._note_heard(request, sent_at)
            raise
        finally:
            self._under_way -= 1
            self._changed.set()
        self._note_heard(request, sent_at)
        return reply

    def _note_heard(self, request: Request, sent_at: float) -> None:
        self._useless += 1  # Until `answered` says otherwise.
        self._unanswered.update(request.items[:_MOST_USELESS])
        # A slow reply to a call from before the trouble says nothing about it.
        if sent_at >= self._first_failed_at:
            self._unheard = 0

    async def _outlast(self, line: Model, request: Request) -> Reply:
        """Repeat one call until it is heard, is shown to be at fault itself, or time runs out."""
        is_announced, next_control = False, 0.0
        while True:
            self._reopen()
            try:
                reply = await self._call(line, request)
            except ModelError as raised:
                if not (_is_stoppage(raised) or raised.kind is FailureKind.RATE_LIMITED):
                    raise
                error = raised
            else:
                if is_announced:
                    log.warning("%s answers again, and the job goes on.", self._name)
                return reply
            lasted = monotonic() - self._unheard_since
            left = _REJECTION_SECONDS.get(error.kind, self._max_outage) - lasted
            # A provider that names a wait is not complaining of the item.
            may_be_item = not error.retry_after and error.kind is not FailureKind.RATE_LIMITED
            if may_be_item and (lasted >= next_control or left <= 0):
                # Ever more rarely, since it is paid for if the outage ends just before it.
                next_control = max(lasted * _CONTROL_SPACING, _LEAST_CONTROL_SECONDS)
                await self._ask_again(self._controls[-1])
                if not self._unheard:
                    raise error.as_unconfirmed() if error.is_rejection else error
            if left <= (error.retry_after or 0):
                self._stopped = failure = _given_up(error, lasted)
                raise ModelError(failure.kind, failure.message, lasting=True)
            if not error.is_rejection:
                notice = "%s is not answering. The job waits up to %s more. %s"
                report = waiting_log.info if is_announced else log.warning
                report(notice, self._name, _in_words(left), error.failure.message)
                is_announced = True
            pause = min(max(lasted / 8, _SHORTEST_PAUSE), _LONGEST_PAUSE, left)
            await asyncio.sleep(max(pause, error.retry_after or 0))

    async def _test_for_junk(self) -> None:
        """Every useless reply is billed, so a model that gives nothing else is soon left."""
        for attempt, pause in enumerate(_PAUSES_AFTER_JUNK, 1):
            await asyncio.sleep(pause)
            failure = await self._ask_again(self._controls[-attempt % len(self._controls)])
            if failure is None or self._unheard or failure.kind in _HELD_BACK:
                self._useless, self._unanswered = 0, set()
                return
        assert failure
        message = f"Even items that it had answered now fail, so sending stopped. {failure.message}"
        self._stopped = Failure(failure.kind, message)

    async def _ask_again(self, control: Control) -> Failure | None:
        self._reopen()
        return await control(lambda line: _Through(line, self._call))

    def _reopen(self) -> None:
        for health in self.healths:
            health.reopen()


class _Through:
    def __init__(self, line: Model, call: Callable[[Model, Request], Awaitable[Reply]]) -> None:
        self.name, self._line, self._call = line.name, line, call

    async def complete(self, request: Request) -> Reply:
        return await self._call(self._line, request)


def _is_stoppage(error: ModelError) -> bool:
    """Say whether the model may not have heard the call, for a reason that may pass."""
    if error.kind is FailureKind.RATE_LIMITED:
        return error.is_final
    return error.kind in _OUTAGE or error.is_rejection


def _given_up(error: ModelError, lasted: float) -> Failure:
    if error.kind not in TRANSIENT:
        return error.failure
    message = f"The provider was down for {_in_words(lasted)}, so sending stopped."
    return Failure(FailureKind.UNAVAILABLE, f"{message} {error.failure.message}")


def _in_words(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} minutes"
