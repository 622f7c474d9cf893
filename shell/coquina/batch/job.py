"""Feeds items to an answerer ahead of need, and hands the outcomes back in order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from time import monotonic
from typing import Any

from coquina.batch.overmasking import Overmasking
from coquina.concurrency import cancel_and_wait
from coquina.errors import Failure, FailureKind
from coquina.listeners import notify
from coquina.loop.context import RunContext
from coquina.loop.items import Answer, Answered, Answerer, Question, to_outcome
from coquina.models.breaker import Traffic
from coquina.outcome import Outcome
from coquina_privacy.vault.work import work_began, working

_CHARACTERS_A_ROW_HELD = 1500
_HANDFUL = 50
_LANDING_SECONDS = 5.0
_HANDFUL_SECONDS = 0.2
_NOT_SENT = Answer(failure=Failure(FailureKind.NOT_SENT, "The run was interrupted."))


@dataclass(frozen=True)
class Feed:
    """How an answerer likes its questions.

    They come in blocks of `block`, while fewer than `ahead()` are unanswered and fewer than `held`
    wait for an earlier one. From a slow source, a block goes after `patience` seconds, full or not.
    The first block goes on until it has `first_block` distinct questions.
    Without `overlaps`, a block must be answered before the next is given.
    """

    block: int
    ahead: Callable[[], float]
    patience: float
    first_block: int = 0
    held: int = 20_000
    overlaps: bool = True


class Progress:
    """Reports how many items are done. An answerer may report its work before it answers."""

    def __init__(self, report: Callable[[int], object] | None) -> None:
        self._report = report
        self._answered = self._worked = 0

    def answered(self, count: int) -> None:
        self._answered += count
        self.worked(0)

    def worked(self, count: int) -> None:
        self._worked += count
        if self._report:
            self._report(max(self._answered, self._worked))


def handfuls(items: Iterable[Any]) -> Iterator[list[Any]]:
    """Group items for the trip to the event loop, without holding back a slow source."""
    handful: list[Any] = []
    started = monotonic()
    try:
        for item in items:
            handful.append(item)
            if len(handful) == _HANDFUL or monotonic() - started > _HANDFUL_SECONDS:
                yield handful
                handful, started = [], monotonic()
    except Exception:
        yield handful
        raise
    yield handful


class Job:
    def __init__(
        self,
        context: RunContext,
        prepare: Callable[[RunContext, Any], Awaitable[Question | Failure]],
        answerer: Answerer,
        feed: Feed,
        progress: Progress,
        traffic: Traffic,
    ) -> None:
        # Whether an answer that comes after a stop is of any use, and so worth waiting for.
        self.keeps_late_answers = False
        self._traffic = traffic
        self._context, self._prepare, self._answerer = context, prepare, answerer
        self._feed, self._progress = feed, progress
        self._rows: deque[tuple[Any, Question | Failure]] = deque()
        self._characters = self._unanswered = 0
        self._distinct_wanted = feed.first_block
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._handing: list[Outcome[Any]] = []
        self._crash: BaseException | None = None
        self._began = work_began()
        self._overmasking = Overmasking()
        self._is_source_slow = False

    async def outcomes(
        self, source: AsyncIterator[list[Any]]
    ) -> AsyncGenerator[list[Outcome[Any]], None]:
        more = True
        source_error: Exception | None = None
        try:
            # An answerer may have something to save after its last answer.
            while more or self._rows or self._tasks or self._crash:
                if self._crash:
                    raise self._crash
                if ready := self._take_ready(reads_on=more and not self._is_source_slow):
                    self._handing = ready
                    await notify(self._context.listeners, ready)
                    self._handing = []
                    yield ready
                elif more and self._has_room():
                    try:
                        more = await self._read_block(source)
                    except Exception as error:
                        # What was read is finished first, since some of it is already paid for.
                        more, source_error = False, error
                else:
                    self._changed.clear()
                    await self._changed.wait()
        except (asyncio.CancelledError, GeneratorExit):
            if self.keeps_late_answers:
                await self._traffic.land(_LANDING_SECONDS)
            raise
        finally:
            await cancel_and_wait(*self._tasks)
        if source_error:
            raise source_error

    def abandon(self, rest: list[Any]) -> list[Outcome[Any]]:
        """After a stop, return outcomes for the items not yet handed back, finished or not."""
        held = self._handing + [self._outcome(item, question) for item, question in self._rows]
        return held + [to_outcome(self._context, item, _NOT_SENT) for item in rest[len(held) :]]

    def _has_room(self) -> bool:
        return self._unanswered < self._feed.ahead() and self._can_hold_more()

    def _can_hold_more(self) -> bool:
        held = self._feed.held
        return len(self._rows) < held and self._characters < held * _CHARACTERS_A_ROW_HELD

    async def _read_block(self, source: AsyncIterator[list[Any]]) -> bool:
        """Start on the next block, and say whether the source may have more."""
        block: list[Question] = []
        read, waited = 0, 0.0
        wanted, self._distinct_wanted = self._distinct_wanted, 0
        distinct: set[str] = set()
        try:
            while waited < self._feed.patience and (
                read < self._feed.block or (len(distinct) < wanted and read < self._feed.held)
            ):
                asked = monotonic()
                if (handful := await anext(source, None)) is None:
                    return False
                waited += monotonic() - asked
                read += len(handful)
                block += (admitted := await self._admit(handful))
                if wanted:
                    distinct.update(question.masked for question in admitted)
                if self._characters > self._feed.held * _CHARACTERS_A_ROW_HELD:
                    break
                # Masking is CPU work, so let replies and other tasks through.
                await asyncio.sleep(0)
            self._is_source_slow = waited >= self._feed.patience
            return True
        finally:
            self._unanswered += len(block)
            task = asyncio.create_task(self._answer(block))
            self._tasks.add(task)
            task.add_done_callback(self._block_ended)

    async def _answer(self, block: list[Question]) -> None:
        with working(self._began), self._context.traced() if block else nullcontext():
            await self._answerer.answer(block, self._deliver)

    async def _admit(self, items: list[Any]) -> list[Question]:
        prepared = [await self._prepare(self._context, item) for item in items]
        self._rows.extend(zip(items, prepared, strict=True))
        questions = [each for each in prepared if isinstance(each, Question)]
        self._characters += sum(question.size for question in questions)
        # Only a judgement needs the words. What is copied or rewritten gets its values back.
        if self._context.result.has_choices:
            self._overmasking.meet(questions)
        self._progress.answered(len(items) - len(questions))
        return questions

    async def _deliver(self, answered: Answered) -> None:
        for question, answer in answered:
            question.answer = answer
        self._unanswered -= len(answered)
        self._progress.answered(len(answered))
        self._changed.set()

    def _block_ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            self._crash = self._crash or error
        self._changed.set()

    def _take_ready(self, *, reads_on: bool) -> list[Outcome[Any]]:
        ready = []
        while self._rows:
            item, question = self._rows[0]
            if isinstance(question, Question):
                if question.answer is None:
                    break
                if reads_on and self._overmasking.is_open(question) and self._can_hold_more():
                    break
                self._characters -= question.size
            ready.append(self._outcome(item, question))
            self._rows.popleft()
        return ready

    def _outcome(self, item: Any, question: Question | Failure) -> Outcome[Any]:
        if isinstance(question, Failure):
            return to_outcome(self._context, item, Answer(failure=question))
        outcome = to_outcome(self._context, item, question.answer or _NOT_SENT, question)
        return self._overmasking.judged(question, outcome)
