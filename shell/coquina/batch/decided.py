"""Answers with what a person decided, and asks only about the rest."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from coquina.batch.decisions import Decision, Decisions
from coquina.batch.result_columns import label_cell
from coquina.loop.items import as_text
from coquina.loop.questions import Answer, Answered, Answerer, Deliver, Question
from coquina.results.conform import Choices


class Decided:
    def __init__(
        self, inner: Answerer, decisions: Decisions, labels: Iterable[str], *, multi: bool
    ) -> None:
        self._inner, self._decisions, self._multi = inner, decisions, multi
        self._labels = Choices(list(labels))
        self._in_order = asyncio.Lock()

    def bases(self, questions: Sequence[Question]) -> list[object]:
        return self._inner.bases(questions)

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        async with self._in_order:
            found = await asyncio.to_thread(self._decisions.find, map(_whole_item, questions))
        decided = {q: self._as_answer(d) for q, d in zip(questions, found, strict=True) if d}
        await deliver([(q, answer) for q, answer in decided.items() if not answer.doubt])

        def flagged(question: Question, answer: Answer) -> Answer:
            if question not in decided:
                return answer
            return replace(answer, needs_review=True, doubt=decided[question].doubt)

        async def flag_outdated(answered: Answered) -> None:
            await deliver([(q, flagged(q, answer)) for q, answer in answered])

        rest = [q for q in questions if q not in decided or decided[q].doubt]
        await self._inner.answer(rest, flag_outdated if decided else deliver)

    def _as_answer(self, decision: Decision) -> Answer:
        labels = [self._labels.match(label) for label in decision.labels]
        if None in labels or (len(labels) != 1 and not self._multi):
            chosen = label_cell(decision.labels)
            return Answer(doubt=f'A person chose "{chosen}", which is no longer a label.')
        value = labels if self._multi else labels[0]
        return Answer(value, value, source="human", model="human")


def _whole_item(question: Question) -> str:
    """Not only what the model is shown, which may be the same for two people's items."""
    with suppress(ValueError):
        return as_text(question.item)
    return question.plain
