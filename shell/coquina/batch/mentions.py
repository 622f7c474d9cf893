"""The personal values that a stored record must be indexed under, so that `forget` finds it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Self

from more_itertools import take, unique_everseen

from coquina.faults import to_its_end
from coquina.logs import log
from coquina.loop.context import RunContext
from coquina.loop.items import content_of
from coquina.loop.questions import Answered, Answerer, Deliver, Question
from coquina_privacy import Masker, VaultError
from coquina_privacy.person import numbers_people
from coquina_privacy.private import private_values

if TYPE_CHECKING:
    from coquina_privacy.vault.store import Store

# A longer cell is no single value.
LONGEST_CELL = 80
_CELLS_TRIED = 3


class RowText(str):
    """A row's text, with the other cells that say whose it is. No model is sent those."""

    cells: list[str]

    def __new__(cls, text: str, cells: Sequence[str] = ()) -> Self:
        made = super().__new__(cls, text)
        made.cells = [cell for cell in cells if cell.strip()]
        return made


def personal_columns(
    header: Sequence[str], sample: Sequence[Sequence[str]], among: Sequence[int], masker: Masker
) -> list[int]:
    """Find the columns whose cells are each one personal value, such as a name or an address."""

    def is_value(name: str, cell: str) -> bool:
        session = masker.session()
        return session.only_placeholders(*session.mask_data({name: cell}).values())

    def is_personal(at: int) -> bool:
        cells = (cell for row in sample if 0 < len(cell := row[at].strip()) <= LONGEST_CELL)
        tried = take(_CELLS_TRIED, unique_everseen(cells))
        return numbers_people(header[at]) or any(is_value(header[at], cell) for cell in tried)

    return list(filter(is_personal, among))


class Mentions:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._indexer = context.masker.without_exceptions()

    def of(self, question: Question, data: Any) -> list[str]:
        """`data` is what is stored of the answer."""
        if self._indexer is self._context.masker:
            return self.own(question)
        # What went unmasked is in the entry or its key, so `forget` must know of it too.
        session = self._indexer.session()
        session.declare(question.item, self._context.item_type)
        session.mask_data(content_of(question.plain))
        session.mask_data(data)
        found = [value for _, value in session.values()]
        return found + self.own(question) + self._in_instructions

    def own(self, question: Question) -> list[str]:
        """Return the values that can differ between rows which a model cannot tell apart."""
        values, item = [value for _, value in question.session.values()], question.item
        if isinstance(item, RowText):
            return values + item.cells
        if isinstance(item, str):
            return values
        if self._context.masker.enabled:
            return values + list(question.session.declared())
        return values + [value for value, _ in private_values(item, self._context.item_type)]

    def mark(self, question: Question) -> str:
        """Return what tells whose row it is, or nothing if it is nobody's."""
        own = self.own(question)
        return blake2b(ascii(own).encode(), digest_size=8).hexdigest() if own else ""

    @cached_property
    def _in_instructions(self) -> list[str]:
        session = self._indexer.session()
        guide = self._context.guide
        lines = (*guide.labels, *guide.examples) if guide else ()
        session.mask("\n".join([self._context.instructions, *lines]))
        return [value for _, value in session.values()]


class SharedEntries:
    """Indexes a saved answer under everybody whom it serves, and not only whom it was asked for."""

    def __init__(self, context: RunContext, store: Store, inner: Answerer) -> None:
        self._client, self._store, self._inner = context.client, store, inner
        self._mentions = Mentions(context)
        self._has_warned = False

    def bases(self, questions: Sequence[Question]) -> list[object]:
        return self._inner.bases(questions)

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        shared: list[tuple[bytes, list[str]]] = []

        async def note(answered: Answered) -> None:
            for question, answer in answered:
                if answer.entry and (mark := self._mentions.mark(question)):
                    if mark != answer.indexed_for:
                        shared.append((answer.entry, self._mentions.own(question)))
                    answer.indexed_for = mark
            await deliver(answered)

        try:
            await self._inner.answer(questions, note)
        finally:
            if shared:
                await to_its_end(asyncio.to_thread(self._index, shared))

    def _index(self, shared: list[tuple[bytes, list[str]]]) -> None:
        try:
            self._store.mention(shared, client=self._client)
        except VaultError as error:
            # A read-only database still answers what it holds.
            if not self._has_warned:
                self._has_warned = True
                log.warning("Saved answers could not be indexed under who shares them. %s", error)
