"""The cascade as an `Answerer`, in front of the large model."""

import asyncio
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import blake2b
from itertools import compress
from typing import NamedTuple

import numpy as np
from more_itertools import map_reduce

from coquina.batch.cascade import CascadeReport, estimated
from coquina.batch.cascade.plan import FAILED, Verdict, can_save, rounds
from coquina.batch.journal import Journal, Mentions, basis_digest
from coquina.batch.local import Worker
from coquina.loop.context import RunContext
from coquina.loop.items import Answer, Answered, Answerer, Deliver, Link, Question
from coquina.models.embedded import LocalModel, LocalModelUnavailable
from coquina.models.embedded.encoder import Indices
from coquina.models.embedded.languages import is_largely_foreign
from coquina.models.embedded.student import Halves, Student, anchors, meanings
from coquina.telemetry import log

MOST_LESSONS = 10_000
_MOST_JOBS = 200
_LONGEST_TEXT = 4000


class Lesson(NamedTuple):
    """A masked text, its vector, and the large model's label."""

    text: str
    meaning: bytes
    label: str


class Lessons:
    """A job learns only from those that came before it, so that it repeats when run again."""

    def __init__(self, journal: Journal, context: RunContext, bases: Sequence[object]) -> None:
        self._journal, self._context, self._bases = journal, context, bases

    @cached_property
    def _basis(self) -> str:
        """Lessons that were kept for the start of a chain of models serve the whole chain."""
        version, client = self._context.prompt_version, self._context.client
        names = [basis_digest(["cascade", version, basis]).hex() for basis in self._bases]
        kept = self._journal.recall([[name, "jobs"] for name in names], client)
        return next(compress(names, kept), names[0])

    def before(self, job: str) -> list[Lesson]:
        jobs = self._jobs()
        earlier = jobs[: jobs.index(job)] if job in jobs else jobs
        digests: dict[str, None] = {}
        for each in reversed(earlier):
            if len(digests) < MOST_LESSONS:
                digests |= dict.fromkeys(self._recall([["job", each]])[0] or ())
        found = self._recall([["row", digest] for digest in list(digests)[:MOST_LESSONS]])
        return [Lesson(text, b64decode(vector), name) for text, vector, name in filter(None, found)]

    def keep(self, job: str, learned: Sequence[tuple[list[Question], Lesson]]) -> None:
        """Each lesson comes with all the rows that have its masked text."""
        mentions = Mentions(self._context)
        rows = {
            question.digest().hex(): (
                [text[:_LONGEST_TEXT], b64encode(meaning).decode(), label],
                mentions.of(question, label)
                + [each for twin in twins for each in mentions.own(twin)],
            )
            for (question, *twins), (text, meaning, label) in learned[:MOST_LESSONS]
        }
        jobs = list(dict.fromkeys([*self._jobs(), job]))[-_MOST_JOBS:]
        notes = [([self._basis, ["row", digest]], *row) for digest, row in rows.items()]
        notes += [([self._basis, ["job", job]], list(rows), []), ([self._basis, "jobs"], jobs, [])]
        self._journal.remember(notes, self._context.client)

    def _jobs(self) -> list[str]:
        return self._recall(["jobs"])[0] or []

    def _recall(self, names: Iterable[object]) -> list[list[str] | None]:
        return self._journal.recall([[self._basis, name] for name in names], self._context.client)


_RISK = 0.05
# What is left of the risk is spread over any later blocks, so the promise covers the whole job.
_FIRST_BLOCK_SHARE = 0.9


@dataclass(frozen=True)
class Terms:
    """`foresee` tells the large model's side how many questions the job has."""

    agreement: float
    labels: Mapping[str, str]
    examples: Sequence[tuple[str, str]]
    journal: Journal | None
    report: Callable[[CascadeReport], object] | None
    foresee: Callable[[int], None]


class Cascade(Link):
    """Each call is a block of the job."""

    def __init__(self, context: RunContext, inner: Answerer, terms: Terms) -> None:
        self._context, self.inner, self._terms = context, inner, terms
        self._blocks = 0
        self._one_at_a_time = asyncio.Lock()
        # By whether the multilingual encoder read them, as the two kinds of vector do not compare.
        self._carried: dict[bool, list[Lesson]] = {}

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        if not questions:
            return
        self._blocks += 1
        later = self._blocks * (self._blocks - 1)
        risk = _RISK * ((1 - _FIRST_BLOCK_SHARE) / later if later else _FIRST_BLOCK_SHARE)
        block = _Block(self._context, self.inner, self._terms, questions, deliver)
        async with self._one_at_a_time:
            report = await block.run(risk, self._carried)
            if block.learned:
                self._carried[block.is_multilingual] = block.learned[:MOST_LESSONS]
        if self._terms.report:
            self._terms.report(replace(report, failed=block.failed))


class _Block:
    def __init__(
        self,
        context: RunContext,
        inner: Answerer,
        terms: Terms,
        questions: Sequence[Question],
        deliver: Deliver,
    ) -> None:
        self._context, self.inner, self._terms, self._deliver = context, inner, terms, deliver
        # Sorted, so that the order of the rows decides nothing.
        twins = sorted(map_reduce(questions, Question.digest).items())
        self._twins = [alike for _, alike in twins]
        self._job = blake2b(b"".join(b"%b%d," % (d, len(alike)) for d, alike in twins)).hexdigest()
        self._rows = len(questions)
        self._names = list(terms.labels)
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._answers: dict[Question, Answer] = {}
        self._worker = Worker()
        self.learned: list[Lesson] = []
        self.is_multilingual = False

    @property
    def failed(self) -> int:
        return sum(bool(answer.failure) for answer in self._answers.values())

    async def run(self, risk: float, carried: Mapping[bool, list[Lesson]]) -> CascadeReport:
        terms = self._terms
        if not can_save(self._rows, terms.agreement):
            return await self._ask_the_rest("There are too few rows to prove anything by.")
        terms.foresee(len(self._twins))
        texts = (str(first.masked) for first, *_ in self._twins)
        self.is_multilingual = await asyncio.to_thread(is_largely_foreign, texts)
        encoder = [LocalModel().endpoint, *["multilingual"] * self.is_multilingual]
        bases = [[basis, *encoder] for basis in self.inner.bases(())]
        kept = terms.journal and Lessons(terms.journal, self._context, bases)
        earlier = carried.get(self.is_multilingual, [])
        if kept:
            earlier = await asyncio.to_thread(kept.before, self._job)
        try:
            plan, vectors = await self._worker.run(partial(self._plan, earlier, risk))
        except LocalModelUnavailable as error:
            log.warning("The large model answers every row. %s", error)
            return await self._ask_the_rest("The embedded model is unavailable.")
        step = await self._worker.run(partial(_advance, plan, None))
        while isinstance(step, np.ndarray):
            step = await self._worker.run(partial(_advance, plan, await self._ask(step)))
        if step is None:
            report = await self._ask_the_rest(
                "Calls failed, and the promise could not be shown."
                if self.failed
                else "The promise could not be shown for enough rows."
            )
        else:
            report = await self._answer_locally(step)
        taught = [
            ([first, *twins], Lesson(first.masked, vector.tobytes(), answer.value))
            for (first, *twins), vector in zip(self._twins, vectors, strict=True)
            if (answer := self._answers[first]).source != "local" and not answer.failure
        ]
        self.learned = [lesson for _, lesson in taught]
        if kept:
            await asyncio.to_thread(kept.keep, self._job, taught)
        return report

    def _plan(
        self, earlier: list[Lesson], risk: float
    ) -> tuple[Generator[Indices, Indices, Verdict | None], Halves]:
        encoder = LocalModel().encoder(multilingual=self.is_multilingual)
        tick, examples = self._worker.tick, self._terms.examples
        # The student reads what the teacher reads, so what is kept of it is masked too.
        texts = [str(first.masked) for first, *_ in self._twins]
        texts += [text for text, _ in examples]
        vectors = meanings(encoder, texts, tick)
        recalled = np.frombuffer(b"".join(lesson.meaning for lesson in earlier), np.float16)
        student = Student(
            anchors(encoder, self._terms.labels),
            texts + [lesson.text for lesson in earlier],
            np.vstack([vectors, recalled.reshape(-1, encoder.width)]),
            tick,
        )
        names = [label for _, label in examples] + [lesson.label for lesson in earlier]
        plan = rounds(
            student,
            np.array([len(alike) for alike in self._twins]),
            {row: self._numbers[name] for row, name in enumerate(names, len(self._twins))},
            agreement=self._terms.agreement,
            risk=risk,
            seed=int(self._job, 16),
        )
        return plan, vectors[: len(self._twins)]

    async def _note(self, answered: Answered) -> None:
        self._answers.update(answered)
        await self._deliver(answered)

    async def _ask(self, rows: Indices) -> Indices:
        await self.inner.answer([q for row in rows for q in self._twins[row]], self._note)
        answers = (self._answers[self._twins[row][0]] for row in rows)
        return np.array([FAILED if a.failure else self._numbers[a.value] for a in answers])

    async def _ask_the_rest(self, reason: str) -> CascadeReport:
        rest = [q for alike in self._twins for q in alike if q not in self._answers]
        await self.inner.answer(rest, self._note)
        return CascadeReport(self._context.client, self._terms.agreement, self._rows, reason=reason)

    async def _answer_locally(self, verdict: Verdict) -> CascadeReport:
        guesses: dict[Question, Answer] = {}
        for row, number, chance in zip(*(part.tolist() for part in verdict[:3]), strict=True):
            label = self._names[number]
            guess = Answer(label, label, None, "local", round(chance, 4), model=LocalModel.name)
            guesses |= dict.fromkeys(self._twins[row], guess)
        if self._terms.journal:
            # An answer that is already paid for beats a guess. Guesses are never saved.
            saved = self._terms.journal.around(self._context, _Silent(self.inner))
            await saved.answer(list(guesses), self._note)
        await self._note([(q, guess) for q, guess in guesses.items() if q not in self._answers])
        await self._ask_the_rest("")
        answers = [answer for answer in self._answers.values() if not answer.failure]
        return estimated(
            self._context.client,
            self._terms.agreement,
            given=Counter(answer.value for answer in answers),
            local=Counter(answer.value for answer in answers if answer.source == "local"),
            checked=Counter(self._names[label] for label in verdict.checked),
            agreed=Counter(self._names[label] for label in verdict.checked[verdict.agreed > 0]),
            rows=self._rows,
        )


class _Silent:
    """Answers nothing, so that a journal in front of it gives only what it holds."""

    def __init__(self, like: Answerer) -> None:
        self.bases = like.bases

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        pass


def _advance(
    plan: Generator[Indices, Indices, Verdict | None], answers: Indices | None
) -> Indices | Verdict | None:
    try:
        return next(plan) if answers is None else plan.send(answers)
    except StopIteration as end:
        verdict: Verdict | None = end.value
        return verdict
