"""What earlier jobs taught the student, kept in the journal for one client and prompt."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

from coquina.batch.journal import Journal, basis_digest
from coquina.batch.mentions import Mentions
from coquina.loop.context import RunContext
from coquina.loop.questions import Question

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
