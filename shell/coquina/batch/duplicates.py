"""Asks identical questions once."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

from coquina.errors import FailureKind
from coquina.loop.context import RunContext
from coquina.loop.items import Answer, Answered, Answerer, Deliver, Link, Question, to_answer
from coquina.models.breaker import TRANSIENT
from coquina.results.parsing import InvalidReply

_PASSING = TRANSIENT | {FailureKind.RATE_LIMITED, FailureKind.UNAVAILABLE}


class Deduplicator(Link):
    """Shares an answer among the rows whose masked text is the same, restoring it for each.

    It remembers the last `memory` distinct questions, or all of them with None.
    """

    def __init__(self, context: RunContext, inner: Answerer, memory: int | None) -> None:
        self._context, self.inner, self._memory = context, inner, memory
        self._known: OrderedDict[bytes, Answer] = OrderedDict()
        self._asked: dict[bytes, list[tuple[Question, Deliver, _Countdown]]] = {}

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        new: dict[Question, bytes] = {}
        repeats: list[tuple[Question, Answer]] = []
        waiting = _Countdown()
        for question in questions:
            key = question.digest()
            if key in self._known:
                self._known.move_to_end(key)
                repeats.append((question, self._known[key]))
            elif key in self._asked:
                self._asked[key].append((question, deliver, waiting))
                waiting.add()
            else:
                self._asked[key] = []
                new[question] = key

        async def share(answered: Answered) -> None:
            await deliver(answered)
            for question, answer in answered:
                key = new.pop(question)
                self._remember(key, answer)
                for twin, deliver_twin, countdown in self._asked.pop(key):
                    await self._repeat([(twin, answer)], deliver_twin, countdown)
                    countdown.done()

        await self._repeat(repeats, deliver, waiting)
        await self.inner.answer(list(new), share)
        await waiting.wait()
        if waiting.misfits:
            await self.inner.answer(waiting.misfits, deliver)

    def _remember(self, key: bytes, answer: Answer) -> None:
        if answer.failure and answer.failure.kind in _PASSING:
            return
        # Without its value, which holds one row's real data.
        is_bare = answer.value is answer.data and not answer.checked
        self._known[key] = answer if is_bare else replace(answer, value=None, checked=None)
        if self._memory is not None and len(self._known) > self._memory:
            self._known.popitem(last=False)

    async def _repeat(self, repeats: Answered, deliver: Deliver, waiting: "_Countdown") -> None:
        answered = []
        for question, answer in repeats:
            try:
                answered.append((question, self._for_row(question, answer)))
            except InvalidReply:
                waiting.misfits.append(question)
        if answered:
            await deliver(answered)

    def _for_row(self, question: Question, answer: Answer) -> Answer:
        if answer.failure is None:
            own = to_answer(self._context, question, answer.data)
            return replace(answer, value=own.value, checked=own.checked)
        # A validator may have rejected the first row's real values and accept this row's.
        if answer.data is not None:
            try:
                return to_answer(self._context, question, answer.data)
            except InvalidReply as invalid:
                return Answer(failure=invalid.failure)
        return answer


class _Countdown:
    """The rows of one call that wait for a twin, and those that its answer did not fit."""

    def __init__(self) -> None:
        self.misfits: list[Question] = []
        self._count = 0
        self._changed = asyncio.Event()

    def add(self) -> None:
        self._count += 1

    def done(self) -> None:
        self._count -= 1
        self._changed.set()

    async def wait(self) -> None:
        while self._count:
            self._changed.clear()
            await self._changed.wait()
