"""Answers questions with the embedded model."""

import asyncio
import math
import threading
from collections.abc import Mapping, Sequence
from hashlib import blake2b

from coquina.batch.job import Feed, Progress
from coquina.errors import Failure, FailureKind
from coquina.loop.questions import Answer, Deliver, Question
from coquina.models.embedded import Guess, Labeller, LocalModel, LocalModelUnavailable

# Labels depend on the rows of their block, so blocks must not depend on timing.
LOCAL_FEED = Feed(block=20_000, ahead=lambda: 1, patience=math.inf, overlaps=False)


class _Cancelled(Exception):
    pass


class LocalAnswerer:
    def __init__(
        self,
        model: LocalModel,
        labels: Mapping[str, str],
        examples: Sequence[tuple[str, str]],
        progress: Progress,
    ) -> None:
        self._model, self._labels, self._examples = model, labels, examples
        self._progress = progress
        self._labeller: Labeller | None = None
        self._failure: Failure | None = None
        self._cancelled = threading.Event()

    def basis(self, questions: Sequence[Question]) -> object:
        # It learns from the rows that it labels together, so each answer depends on them all.
        rows = blake2b(b"".join(sorted(question.digest() for question in questions))).hexdigest()
        return [self._model.endpoint, self._labels, self._examples, rows]

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        if questions and not self._failure:
            try:
                guesses = await asyncio.to_thread(self._label, [q.plain for q in questions])
            except LocalModelUnavailable as error:
                self._failure = Failure(FailureKind.UNAVAILABLE, str(error))
            except asyncio.CancelledError:
                self._cancelled.set()
                raise
            else:
                await deliver(list(zip(questions, map(_answer, guesses), strict=True)))
                return
        await deliver([(q, Answer(failure=self._failure, source="local")) for q in questions])

    def _label(self, texts: list[str]) -> list[Guess]:
        if self._labeller is None:
            self._labeller = self._model.learn(
                self._labels, self._examples, lambda _: self._tick(0)
            )
        return self._labeller.label(texts, self._tick)

    def _tick(self, count: int) -> None:
        if self._cancelled.is_set():
            raise _Cancelled
        self._progress.worked(count)


def _answer(guess: Guess) -> Answer:
    return Answer(guess.label, guess.label, None, "local", guess.confidence, not guess.sure)
