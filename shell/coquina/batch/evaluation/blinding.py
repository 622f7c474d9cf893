"""Makes the copy of a classifier that may be scored."""

from collections.abc import Iterable, Sequence
from typing import Any

from coquina.batch.classifier import Classifier
from coquina.batch.journal import Journal
from coquina.loop.context import RunContext
from coquina.loop.questions import Answerer, Deliver, Question


def blinded(
    classifier: Classifier[Any], items: Iterable[Any], *, compares_packs: bool = False
) -> tuple[Classifier[Any], int]:
    """Return the copy, and how many examples it leaves out."""
    blind = classifier.for_scoring(items)
    size = blind.pack_size if blind._is_pack_size_chosen else None
    if isinstance(blind._journal, Journal) and (size or compares_packs):
        blind._journal = _JournalOfOneSize(blind._journal, size)
    return blind, len(classifier._examples) - len(blind._examples)


class _JournalOfOneSize(Journal):
    """A journal's key leaves out the pack size, so it would answer for one size with another's."""

    def __init__(self, journal: Journal, size: int | None) -> None:
        super().__init__(journal.vault, max_age=journal._max_age, fresh=journal._fresh)
        self._mark = ["pack size", size]

    def around(self, context: RunContext, inner: Answerer) -> Answerer:
        return super().around(context, _Marked(inner, self._mark))

    def recall(self, bases: Sequence[object], client: str | None) -> list[Any]:
        return super().recall([[self._mark, basis] for basis in bases], client)

    def remember(self, notes: Sequence[tuple[object, Any, list[str]]], client: str | None) -> None:
        marked = [([self._mark, basis], data, about) for basis, data, about in notes]
        super().remember(marked, client)


class _Marked:
    def __init__(self, inner: Answerer, mark: object) -> None:
        self._inner, self._mark = inner, mark

    def basis(self, questions: Sequence[Question]) -> object:
        return [self._mark, self._inner.basis(questions)]

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        await self._inner.answer(questions, deliver)
