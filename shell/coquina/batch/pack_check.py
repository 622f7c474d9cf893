"""Packing that checks itself, since small models answer far worse when items are packed."""

import asyncio
import random
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from more_itertools import chunked

from coquina.batch.injection import may_steer
from coquina.batch.journal import Journal
from coquina.batch.packer import ITEM_FAULTS, Packer
from coquina.batch.statistics import chance_of_at_least
from coquina.loop.context import RunContext
from coquina.loop.items import Answer, Answered, Answerer, Deliver, Question, is_below
from coquina.models.protocol import info_of, members_of
from coquina.telemetry import log

LARGE_JOB = 1000

_SAMPLE = 50
_UNSURE = 0.5
_FIRST_SINGLES = 12
_SHRINK_BY = 5
_SIGNIFICANCE = 0.02

_Answers = dict[Question, Answer]


class PackSizeCheck:
    """Asks a sample both packed and singly: first in a large job, or once packs are unsure."""

    def __init__(self, context: RunContext, packer: Packer, journal: Journal | None) -> None:
        self._context, self._packer, self._journal = context, packer, journal
        self._gate = asyncio.Lock()
        self._seen = self._foreseen = self._lead_of_unsure = 0
        self._has_looked = self._is_settled = False
        self._single: _Answers = {}
        self._second: _Answers = {}

    def bases(self, questions: Sequence[Question]) -> list[object]:
        return self._packer.bases(questions)

    def foresee(self, count: int) -> None:
        """Be told of questions that will come a few at a time."""
        self._foreseen = max(self._foreseen, count)

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        trusted: _Answers = {}
        async with self._gate:
            self._seen += len(questions)
            if questions and not self._has_looked:
                await self._recall_verdict()
            is_large = max(self._seen, self._foreseen) >= LARGE_JOB
            if not self._is_settled and is_large and len(questions) >= _SAMPLE:
                trusted = await self._check(_sample(questions), {})
                await deliver(list(trusted.items()))
        size, unsure, overpacked = self._packer.pack_size, _Answers(), _Answers()

        async def hold_if_unsure(answered: Answered) -> None:
            # A reply may show what server this is, and so how much it should be given.
            if (most := info_of(self._context.model).pack_size) and len(answered) > most:
                self._packer.pack_size, self._is_settled = most, True
                overpacked.update(answered)
            elif self._is_mostly_unsure(answered):
                unsure.update(answered)
            else:
                await deliver(answered)

        await self._packer.answer([q for q in questions if q not in trusted], hold_if_unsure)
        if overpacked:
            await self._packer.answer(list(overpacked), deliver)
        if unsure:
            await self._look_into(unsure, size, deliver)

    def _is_mostly_unsure(self, answered: Answered) -> bool:
        if self._is_settled or len(answered) < 2:
            return False
        lead = sum(1 if is_below(answer, _UNSURE) else -1 for _, answer in answered)
        self._lead_of_unsure += lead
        # Among a healthy model's answers, a few left-over ones may be unsure by chance.
        return lead > 0 and (len(answered) >= _FIRST_SINGLES or self._lead_of_unsure > 0)

    async def _look_into(self, unsure: _Answers, size: int, deliver: Deliver) -> None:
        """Check the answers that came back unsure from packs of this size."""
        trusted: _Answers = {}
        async with self._gate:
            if not self._is_settled:
                sample = _sample(list(unsure))
                trusted = await self._check(sample, {q: unsure[q] for q in sample})
        if self._packer.pack_size == size:
            trusted = unsure | trusted
        await deliver(list(trusted.items()))
        await self._packer.answer([q for q in unsure if q not in trusted], deliver)

    async def _recall_verdict(self) -> None:
        self._has_looked = True
        if self._journal:
            recall, client = self._journal.recall, self._context.client
            if size := next(
                filter(None, await asyncio.to_thread(recall, self.bases(()), client)), 0
            ):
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

    async def _check(self, sample: Sequence[Question], packed: _Answers) -> _Answers:
        """Settle the pack size, and return the sample's answers that can be trusted.

        `packed` holds the answers that its packs have had already.
        """
        # Too small a sample can show harm, but not that there is none.
        self._is_settled = not packed or len(sample) * 2 >= _SAMPLE
        self._single, self._second = {}, {}
        size = self._packer.pack_size
        if len(self._packed(sample, size)) == len(sample):
            return {}
        async with asyncio.TaskGroup() as group:
            group.create_task(self._ask(sample, size, packed))
            first = random.Random(0).sample(sample, min(_FIRST_SINGLES, len(sample)))
            group.create_task(self._ask(first, 1, self._single))
        while packed and await self._is_harmed(packed):
            size, packed = max(max(map(len, self._packed(sample, size))) // _SHRINK_BY, 1), {}
            self._is_settled = True
            if size > 1:
                await self._ask(sample, size, packed)
        self._shrink_to(size)
        was_heard = all(map(_was_heard, (self._single, self._second, packed)))
        if self._journal and self._is_settled and was_heard:
            # What a stand-in showed says nothing about the first model alone.
            first_name = members_of(self._context.model)[0].name
            stood_in = any(a.model not in ("", first_name) for a in self._single.values())
            verdict = self.bases(())[-1 if stood_in else 0], size, list[str]()
            await asyncio.to_thread(self._journal.remember, [verdict], self._context.client)
        return self._single | packed | {q: a for q, a in self._single.items() if not a.failure}

    def _packed(self, sample: Sequence[Question], size: int) -> list[list[Question]]:
        """Cut the sample as the job would be cut; long items need several packs."""
        waiting = deque(sample)
        packs: list[list[Question]] = []
        while waiting:
            packs += chunked(self._packer.next_pack(waiting), size)
        return packs

    async def _ask(self, questions: Iterable[Question], size: int, into: _Answers) -> None:
        async def keep(answered: Answered) -> None:
            into.update(answered)

        asker: Answerer = _Trial(self._packer, partial(self._packed, size=size))
        if self._journal:
            # Saved, so that a stop loses none; apart, since they are not yet trusted.
            mark = ["packing check", size, into is self._second]
            asker = self._journal.apart(mark).around(self._context, asker)
        await asker.answer([q for q in questions if q not in into], keep)

    async def _is_harmed(self, packed: _Answers) -> bool:
        """A sign test. If packing is harmless, a second lone answer sides with either equally.

        Once one answer is disputed, a failed call counts against packing, or an outage would
        clear it.
        """
        if all(self._single[q].failure for q in self._unconfirmed(packed)):
            return False
        await self._ask(packed, 1, self._single)
        disputed = self._unconfirmed(packed)
        if chance_of_at_least(len(disputed), 0) > _SIGNIFICANCE:
            return False
        await self._ask(disputed, 1, self._second)
        second = [(q, self._second[q]) for q in disputed]
        against = sum(bool(a.failure) or self._agree(a, self._single[q]) for q, a in second)
        in_favour = sum(self._agree(a, packed[q]) for q, a in second)
        return chance_of_at_least(against, in_favour) <= _SIGNIFICANCE

    def _unconfirmed(self, packed: _Answers) -> list[Question]:
        return [
            q
            for q, alone in self._single.items()
            if not packed[q].failure and not self._agree(alone, packed[q])
        ]

    def _agree(self, first: Answer, second: Answer) -> bool:
        if first.failure or second.failure:
            return False
        return bool(self._decisions(first) == self._decisions(second))

    def _decisions(self, answer: Answer) -> Any:
        shape = self._context.result.shape
        return shape.decisions(shape.conform(answer.data, str))


class _Trial:
    """Asks in the packs that `cut` makes."""

    def __init__(
        self, packer: Packer, cut: Callable[[Sequence[Question]], list[list[Question]]]
    ) -> None:
        self.bases, self._packer, self._cut = packer.bases, packer, cut

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        await self._packer.ask_all(self._cut(questions), deliver)


def _sample(questions: Sequence[Question]) -> list[Question]:
    # Seeded, so that a job repeats; not a stride, which could miss what has a period.
    shuffled = random.Random(0).sample(questions, len(questions))
    return list(islice((q for q in shuffled if not may_steer(q.plain)), _SAMPLE))


def _was_heard(answers: _Answers) -> bool:
    """A verdict lasts, so it must not rest on calls that an outage or a budget stopped."""
    failed = [answer.failure.kind for answer in answers.values() if answer.failure]
    return not failed or (len(failed) < len(answers) and ITEM_FAULTS.issuperset(failed))
