"""Sends at least a set share of a job's rows to review: those that are most likely to be wrong."""

import asyncio
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from coquina.batch.local import Worker
from coquina.loop.items import Answer, Answered, Answerer, Deliver, Link, Question
from coquina.models.embedded import LocalModel, LocalModelUnavailable
from coquina.telemetry import log


class ReviewShare(Link):
    """Ranks the rows of each call, so it holds their answers until all have come.

    Rows that people have decided count towards the share.
    """

    def __init__(
        self, inner: Answerer, share: float, labels: Mapping[str, str], worker: Worker
    ) -> None:
        self.inner, self._share, self._labels, self._worker = inner, share, labels, worker
        self._reason = f"Among the most doubtful {share * 100:g}% of the rows."

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        held: dict[Question, Answer] = {}
        decided = 0

        async def hold(answered: Answered) -> None:
            nonlocal decided
            decided += sum(answer.source == "human" for _, answer in answered)
            held.update((q, a) for q, a in answered if not a.failure and a.source != "human")
            self._worker.tick(len(answered))
            await deliver([(q, answer) for q, answer in answered if q not in held])

        try:
            await self.inner.answer(questions, hold)
            answered = [(q, held[q]) for q in questions if q in held]
            due = round((len(answered) + decided) * self._share) - decided
            sureness = await self._sureness(answered) if due > 0 else []
        except asyncio.CancelledError:
            # They are paid for, though they cannot be ranked.
            await deliver(list(held.items()))
            raise
        ranked = sorted(range(len(sureness)), key=sureness.__getitem__)
        for n in ranked[:due]:
            question, answer = answered[n]
            doubt = answer.doubt or self._reason
            answered[n] = question, replace(answer, needs_review=True, doubt=doubt)
        await deliver(answered)

    async def _sureness(self, answered: Answered) -> list[float]:
        """The model's confidence, or else how well the other rows' labels bear each one out."""
        given = [answer.confidence for _, answer in answered]
        if None not in given:
            return [confidence or 0 for confidence in given]
        try:
            support = await self._worker.run(lambda: self._support(answered))
        except LocalModelUnavailable as error:
            log.warning("Rows without a confidence go to review at random. %s", error)
            draw = random.Random(0).random
            support = [draw() for _ in answered]
        return [
            own if own is not None else other for own, other in zip(given, support, strict=True)
        ]

    def _support(self, answered: Answered) -> list[float]:
        from coquina.models.embedded.languages import is_largely_foreign
        from coquina.models.embedded.student import support

        pairs = [
            (str(q.masked), [answer.value] if isinstance(answer.value, str) else answer.value)
            for q, answer in answered
        ]
        encoder = LocalModel().encoder(multilingual=is_largely_foreign(text for text, _ in pairs))
        return support(encoder, self._labels, pairs, lambda _: self._worker.tick(0))
