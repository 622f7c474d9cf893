"""Answers questions with the embedded model."""

import asyncio
import math
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import TypeVar

from more_itertools import map_reduce

from coquina.batch.decisions import Decisions
from coquina.batch.job import Feed, Progress
from coquina.errors import Failure, FailureKind
from coquina.loop.items import Answer, Answerer, Deliver, Link, Question
from coquina.models.embedded import Guess, Labeller, LocalModel, LocalModelUnavailable
from coquina.models.embedded.protocol import SURE, between
from coquina.results.schema import Choices

T = TypeVar("T")


class _Cancelled(Exception):
    pass


class Worker:
    def __init__(self, report: Callable[[int], None] = lambda count: None) -> None:
        self._report = report
        self._cancelled = threading.Event()

    def tick(self, count: int) -> None:
        """For the work to call now and then, with the number of rows newly done."""
        if self._cancelled.is_set():
            raise _Cancelled
        self._report(count)

    async def run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except asyncio.CancelledError:
            self._cancelled.set()
            raise


# Labels depend on the rows of their block, so blocks must not depend on timing.
LOCAL_FEED = Feed(block=20_000, ahead=lambda: 1, patience=math.inf, overlaps=False)

_CLAUSE_END = re.compile(
    r"[.!?;]\s+|\n|,? (?:(?i:and|but|also|plus)|und|aber|et(?! al\b)|mais|pero|però|maar|och|og"
    r"|oraz|и|но) "
)
_FEWEST_CLAUSE_WORDS = 3
_MOST_CLAUSES = 50


class LocalAnswerer:
    def __init__(
        self,
        model: LocalModel,
        labels: Mapping[str, str],
        examples: Sequence[tuple[str, str]],
        progress: Progress,
        *,
        multi: bool,
    ) -> None:
        self._model, self._labels, self._examples, self._multi = model, labels, examples, multi
        # With several labels, the texts that are read outnumber the rows.
        self._worker = Worker() if multi else Worker(progress.worked)
        self._labeller: Labeller | None = None
        self._failure: Failure | None = None
        self.decided: Mapping[str, str] = {}

    def bases(self, questions: Sequence[Question]) -> list[object]:
        # It learns from the rows that it labels together, so each answer depends on them all.
        rows = blake2b(b"".join(sorted(question.digest() for question in questions))).hexdigest()
        task = self._model.endpoint, self._labels, self._examples
        learned = [sorted(self.decided.items())] if self.decided else []
        # Answers that were saved before there was a multilingual encoder hold only for English.
        encoder = ["multilingual"] * self._needs_multilingual([q.plain for q in questions])
        return [[*task, rows, *["multi"] * self._multi, *learned, *encoder]]

    def _needs_multilingual(self, texts: list[str]) -> bool:
        from coquina.models.embedded import languages

        if self._multi:
            texts = [clause for text in texts for clause in _clauses(text)]
        is_english = languages.language_of(texts, self.decided) is languages.Language.ENGLISH
        return not is_english or languages.is_taught_in_another_language(
            self._labels, self._examples
        )

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        if questions and not self._failure:
            label = self._label_by_clause if self._multi else self._label
            try:
                answers = await self._worker.run(lambda: label([q.plain for q in questions]))
            except LocalModelUnavailable as error:
                self._failure = Failure(FailureKind.UNAVAILABLE, str(error))
            else:
                await deliver(list(zip(questions, answers, strict=True)))
                return
        await deliver([(q, Answer(failure=self._failure, source="local")) for q in questions])

    def _guess(self, texts: list[str]) -> list[Guess]:
        if self._labeller is None:
            self._labeller = self._model.learn(
                self._labels, self._examples, lambda _: self._worker.tick(0)
            )
        if not self.decided:
            return self._labeller.label(texts, self._worker.tick)
        from coquina.models.embedded.learner import guesses_after

        return guesses_after(self._labeller, texts, self.decided, self._worker.tick)

    def _label(self, texts: list[str]) -> list[Answer]:
        return [
            _answer(guess.label, guess.label, guess.confidence, guess.reason)
            for guess in self._guess(texts)
        ]

    def _label_by_clause(self, texts: list[str]) -> list[Answer]:
        clauses = [_clauses(text) for text in texts]
        guesses = iter(self._guess([clause for own in clauses for clause in own]))
        return [self._combined([next(guesses) for _ in own]) for own in clauses]

    def _combined(self, guesses: list[Guess]) -> Answer:
        """Take each label that some clause plainly supports. A hint at another is doubt."""
        best = max(guesses, key=lambda guess: guess.support)
        found = {guess.label for guess in guesses if guess.support >= SURE} or {best.label}
        labels = [label for label in self._labels if label in found]
        # A text of one clause has one label, so it is judged as in any other job.
        confidence = best.confidence if len(guesses) == 1 else min(best.confidence, best.support)
        reason = best.reason or f"the text only hints at '{best.label}'"
        if hints := [guess for guess in guesses if guess.label not in found]:
            hint = max(hints, key=lambda guess: guess.support)
            if (room := round(max(1 - 2 * hint.support, 0), 4)) < SURE:
                reason = between(best.label, hint.label)
            confidence = min(confidence, room)
        return _answer(labels, list(labels), confidence, reason)


def _answer(data: object, value: object, confidence: float, reason: str) -> Answer:
    is_unsure = confidence < SURE
    because = reason if is_unsure else ""
    return Answer(data, value, None, "local", confidence, is_unsure, unsure_because=because)


class Teaching(Link):
    """Gives the embedded model the task's decisions, once, before it is first asked."""

    def __init__(
        self, inner: Answerer, pupil: LocalAnswerer, read: Callable[[], Mapping[str, str]]
    ) -> None:
        self.inner, self._pupil, self._read, self._is_done = inner, pupil, read, False

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        if questions and not self._is_done:
            self._pupil.decided, self._is_done = await asyncio.to_thread(self._read), True
        await self.inner.answer(questions, deliver)


def taught_by(sources: Iterable[Decisions], labels: Iterable[str]) -> dict[str, str]:
    """Return each settled text's label, newest first. An earlier source overrules a later."""
    choices, taught = Choices(list(labels)), dict[str, str]()
    for decisions in sources:
        for text, decided in agreed(decisions.examples()).items():
            if label := choices.match(decided):
                taught.setdefault(text, label)
    return taught


def agreed(decided: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Leave out a text that has several labels, as it may under different tickets' ids."""
    labels = map_reduce(decided, lambda pair: pair[0], lambda pair: pair[1], set)
    return {text: own.pop() for text, own in labels.items() if len(own) == 1}


def _clauses(text: str) -> list[str]:
    parts = [part for part in _CLAUSE_END.split(text) if len(part.split()) >= _FEWEST_CLAUSE_WORDS]
    return parts if 1 < len(parts) <= _MOST_CLAUSES else [text]
