"""Packing that checks itself, since small models answer far worse when items are packed."""

import asyncio
import random
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any

from more_itertools import chunked

from coquina.batch.coin import chance_of_at_least
from coquina.batch.journal import Journal
from coquina.batch.packer import Packer
from coquina.batch.steering import may_steer
from coquina.logs import log
from coquina.loop.context import RunContext
from coquina.loop.questions import Answer, Deliver, Question

LARGE_JOB = 1000

_SAMPLE = 50
_FIRST_SINGLES = 12
_SHRINK_BY = 5
_SIGNIFICANCE = 0.02

_Answers = dict[Question, Answer]


def can_be_checked(context: RunContext) -> bool:
    """Free text differs from one reply to the next, so only choices can be compared."""
    return context.result.has_choices


class SelfCheck:
    """Before a large job's first answer, asks a sample both packed and singly."""

    def __init__(self, context: RunContext, packer: Packer, journal: Journal | None) -> None:
        self._context, self._packer, self._journal = context, packer, journal
        self._gate = asyncio.Lock()
        self._seen = self._foreseen = 0
        self._has_looked = self._is_settled = False
        self._single: _Answers = {}
        self._second: _Answers = {}

    def basis(self, questions: Sequence[Question]) -> object:
        return self._packer.basis(questions)

    def foresee(self, count: int) -> None:
        """Be told of questions that will come a few at a time."""
        self._foreseen = count

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        answers: _Answers = {}
        async with self._gate:
            self._seen += len(questions)
            if questions and not self._has_looked:
                await self._recall_verdict()
            is_large = max(self._seen, self._foreseen) >= LARGE_JOB
            if not self._is_settled and is_large and len(questions) >= _SAMPLE:
                answers = await self._check(questions)
                await deliver(list(answers.items()))
        await self._packer.answer([q for q in questions if q not in answers], deliver)

    async def _recall_verdict(self) -> None:
        self._has_looked = True
        if self._journal:
            (size,) = await asyncio.to_thread(
                self._journal.recall, [self.basis(())], self._context.client
            )
            if size:
                self._is_settled = True
                self._shrink_to(size)

    def _shrink_to(self, size: int) -> None:
        if size < self._packer.pack_size:
            self._packer.pack_size = size
            log.warning(
                "%s answers differently when items are packed, so a call now holds at most %d. "
                "Set the pack size to overrule this.",
                self._context.model.name,
                size,
            )

    async def _check(self, questions: Sequence[Question]) -> _Answers:
        """Settle the pack size, and return the sample's answers that can be trusted."""
        self._is_settled = True
        # Seeded, so that a job repeats; not a stride, which could miss what has a period.
        shuffled = random.Random(0).sample(questions, len(questions))
        sample = list(islice((q for q in shuffled if not may_steer(q.plain)), _SAMPLE))
        size, packs = self._packer.pack_size, self._packed(sample, self._packer.pack_size)
        if len(packs) == len(sample):
            return {}
        async with asyncio.TaskGroup() as group:
            asking = group.create_task(self._packer.answer_in(packs))
            first = random.Random(0).sample(sample, min(_FIRST_SINGLES, len(sample)))
            group.create_task(self._ask_singly(first, self._single))
        packed = asking.result()
        while packed and await self._is_harmed(packed):
            size = max(max(map(len, packs)) // _SHRINK_BY, 1)
            packs = self._packed(sample, size)
            packed = await self._packer.answer_in(packs) if size > 1 else {}
        self._shrink_to(size)
        answered = {q: answer for q, answer in self._single.items() if not answer.failure}
        if (
            self._journal
            and answered
            and (size == 1 or any(not a.failure for a in packed.values()))
        ):
            await asyncio.to_thread(
                self._journal.remember, [(self.basis(()), size, [])], self._context.client
            )
        return self._single | packed | answered

    def _packed(self, sample: list[Question], size: int) -> list[list[Question]]:
        """Cut the sample as the job would be cut; long items need several packs."""
        waiting = deque(sample)
        packs: list[list[Question]] = []
        while waiting:
            packs += chunked(self._packer.next_pack(waiting), size)
        return packs

    async def _ask_singly(self, questions: Sequence[Question], into: _Answers) -> None:
        into.update(await self._packer.answer_in([q] for q in questions if q not in into))

    async def _is_harmed(self, packed: _Answers) -> bool:
        """A sign test. If packing is harmless, a second lone answer sides with either equally."""
        if not self._disputed(packed):
            return False
        await self._ask_singly(list(packed), self._single)
        disputed = self._disputed(packed)
        if chance_of_at_least(len(disputed), 0) > _SIGNIFICANCE:
            return False
        await self._ask_singly(disputed, self._second)
        for_single, for_packed = (
            sum(self._agree(self._second[q], side[q]) is True for q in disputed)
            for side in (self._single, packed)
        )
        return chance_of_at_least(for_single, for_packed) <= _SIGNIFICANCE

    def _disputed(self, packed: _Answers) -> list[Question]:
        return [q for q, alone in self._single.items() if self._agree(alone, packed[q]) is False]

    def _agree(self, first: Answer, second: Answer) -> bool | None:
        if first.failure or second.failure:
            return None
        return bool(self._decisions(first) == self._decisions(second))

    def _decisions(self, answer: Answer) -> Any:
        shape = self._context.result.shape
        return shape.decisions(shape.conform(answer.data, str))
