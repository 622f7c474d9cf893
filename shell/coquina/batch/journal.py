"""Saves each answer as it arrives, so that nothing is paid for twice."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Self

from more_itertools import take, unique_everseen

from coquina.concurrency import to_its_end
from coquina.errors import ConfigurationError
from coquina.loop.context import RunContext
from coquina.loop.items import (
    Answer,
    Answered,
    Answerer,
    Deliver,
    Link,
    Question,
    content_of,
    to_answer,
)
from coquina.models.protocol import info_of, members_of
from coquina.results.parsing import InvalidReply
from coquina.tables.frames import JoinedText, lengths_in
from coquina.telemetry import log
from coquina_privacy import Masker, VaultError
from coquina_privacy.person import numbers_people
from coquina_privacy.private import private_values
from coquina_privacy.vault.record import Record

if TYPE_CHECKING:
    from coquina_privacy import Vault
    from coquina_privacy.vault.store import Store


# A longer cell is no single value.
_LONGEST_CELL = 80
_CELLS_TRIED = 3


class RowText(JoinedText):
    """A row's text, with what else is known of the row. No model is sent any of that.

    `cells` say whose it is, and `id` is its ticket's. `formerly` are the texts that it had when
    other columns were labelled, under which it may have been decided.
    """

    cells: list[str]
    id: str
    formerly: Sequence[str]

    def __new__(
        cls, text: str, cells: Sequence[str] = (), id: str = "", formerly: Sequence[str] = ()
    ) -> Self:
        made = super().__new__(cls, text)
        made.cells = [cell for cell in cells if cell.strip()]
        made.id, made.formerly, made.lengths = id.strip(), formerly, lengths_in(text)
        return made


def personal_columns(
    header: Sequence[str], sample: Sequence[Sequence[str]], among: Sequence[int], masker: Masker
) -> list[int]:
    """Find the columns whose cells are each one personal value, such as a name or an address."""

    def is_value(name: str, cell: str) -> bool:
        session = masker.session()
        return session.only_placeholders(*session.mask_data({name: cell}).values())

    def is_personal(at: int) -> bool:
        cells = (cell for row in sample if 0 < len(cell := row[at].strip()) <= _LONGEST_CELL)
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
        if not question.whole or self._indexer is self._context.masker:
            return self._at_hand(question)
        session = self._indexer.session()
        session.mask_data(content_of(question.whole))
        return self._at_hand(question) + [value for _, value in session.values()]

    def _at_hand(self, question: Question) -> list[str]:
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
        own = self._at_hand(question)
        if question.whole and self._indexer is not self._context.masker:
            own.append(question.whole)  # Searching it is slow, and is left until it is needed.
        return blake2b(ascii(own).encode(), digest_size=8).hexdigest() if own else ""

    @cached_property
    def _in_instructions(self) -> list[str]:
        session = self._indexer.session()
        guide = self._context.guide
        lines = (*guide.labels, *guide.examples) if guide else ()
        session.mask("\n".join([self._context.instructions, *lines]))
        return [value for _, value in session.values()]


class SharedEntries(Link):
    """Indexes a saved answer under everybody whom it serves, and not only whom it was asked for."""

    def __init__(self, context: RunContext, store: Store, inner: Answerer) -> None:
        self._client, self._store, self.inner = context.client, store, inner
        self._mentions = Mentions(context)
        self._has_warned = False

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        shared: list[tuple[bytes, Question]] = []

        async def note(answered: Answered) -> None:
            for question, answer in answered:
                if answer.entry and (mark := self._mentions.mark(question)):
                    if mark != answer.indexed_for:
                        shared.append((answer.entry, question))
                    answer.indexed_for = mark
            await deliver(answered)

        try:
            await self.inner.answer(questions, note)
        finally:
            if shared:
                await to_its_end(asyncio.to_thread(self._index, shared))

    def _index(self, shared: list[tuple[bytes, Question]]) -> None:
        mentions = [(entry, self._mentions.own(question)) for entry, question in shared]
        try:
            self._store.mention(mentions, client=self._client)
        except VaultError as error:
            # A read-only database still answers what it holds.
            if not self._has_warned:
                self._has_warned = True
                log.warning("Saved answers could not be indexed under who shares them. %s", error)


class Journal:
    """Answers, sealed in a vault. Pass it to an agent as `journal=`.

    Entries older than `max_age` are not used. With `fresh`, none is: all are asked for anew.
    """

    def __init__(
        self, vault: Vault, *, max_age: timedelta | None = None, fresh: bool = False
    ) -> None:
        if not hasattr(vault, "store"):
            raise ConfigurationError("A journal needs a Vault, as in Journal(Vault(url, key=key)).")
        self.vault, self._store = vault, vault.store("journal")
        self._max_age, self._fresh = max_age, fresh
        self._mark: object = None

    def expire(self, older_than: timedelta, *, client: str | None = None) -> int:
        """Delete the older entries of one client, or of all, and return how many."""
        return self._store.expire(older_than, client=client)

    def apart(self, mark: object) -> Journal:
        """Return a journal in the same vault that shares entries only with those of this mark."""
        other = copy(self)
        other._mark = mark
        return other

    def around(self, context: RunContext, inner: Answerer) -> Answerer:
        """Wrap `inner`, so that it is asked only what has no saved answer. Agents call this."""
        return self.indexing(context, _Journalled(self, context, inner))

    def indexing(self, context: RunContext, inner: Answerer) -> Answerer:
        """Stand in front of whatever gives one saved answer to several people's rows."""
        return SharedEntries(context, self._store, inner)

    def check_spelling(self, client: str | None) -> None:
        """Raise `ClientError` if the vault knows this client in another letter case."""
        self._store.check_spelling(client)

    def recall(self, bases: Sequence[object], client: str | None) -> list[Any]:
        """Return what `remember` was given under each basis, or None."""
        return self._load([self._key(basis) for basis in bases], client)

    def remember(self, notes: Sequence[tuple[object, Any, list[str]]], client: str | None) -> None:
        """Keep notes about a job: each a basis, JSON data, and the personal values behind it."""
        records = [Record(self._key(basis), data, about) for basis, data, about in notes]
        self._store.put(records, client=client)

    def _key(self, basis: object) -> bytes:
        return basis_digest(basis if self._mark is None else [self._mark, basis])

    def _load(self, keys: list[bytes], client: str | None) -> list[Any]:
        if self._fresh:
            return [None] * len(keys)
        return self._store.get(keys, client=client, max_age=self._max_age)


class _Journalled(Link):
    def __init__(self, journal: Journal, context: RunContext, inner: Answerer) -> None:
        self._journal, self._context, self.inner = journal, context, inner
        self._mentions = Mentions(context)
        self._names = [member.name for member in members_of(context.model)]
        self._loading, self._saving = asyncio.Lock(), asyncio.Lock()
        self._unsaved: list[tuple[bytes, Question, Answer]] = []
        # A dry run saves nothing, so it must not make its client known either.
        self._is_writable = info_of(context.model).is_dry_run

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        if not questions:
            return
        bases = [self._journal._key(basis) for basis in self.bases(questions)]
        keys = {question: question.digest() for question in questions}
        # One at a time, so that blocks reach the model in order.
        async with self._loading:
            known, misfits = await self._recall(bases, keys)
            # A validator rejects the shared answer for these rows' real values. Each gets an
            # entry of its own, or it and its twins would overwrite each other's on every run.
            own_keys = {q: keys[q] + q.plain.encode(errors="surrogatepass") for q in misfits}
            keys |= own_keys
            if own_keys:
                known |= (await self._recall(bases, own_keys))[0]
            if len(known) < len(keys) and not self._is_writable:
                # Found out before paying for answers that could not be saved.
                await asyncio.to_thread(self._journal._store.admit, self._context.client)
                self._is_writable = True
        await deliver(list(known.items()))
        basis_of = dict(zip(self._names, bases, strict=False))

        async def save_and_deliver(answered: Answered) -> None:
            self._unsaved += [
                (basis_of.get(answer.model, bases[-1]) + keys[q], q, answer)
                for q, answer in answered
                if not answer.failure
            ]
            try:
                await self._save()
            finally:
                await deliver(answered)

        await self.inner.answer([q for q in questions if q not in known], save_and_deliver)

    async def _recall(
        self, bases: list[bytes], keys: dict[Question, bytes]
    ) -> tuple[dict[Question, Answer], list[Question]]:
        """Return the saved answers, and the questions whose saved answer is not valid."""
        load, client = self._journal._load, self._context.client
        known: dict[Question, Answer] = {}
        misfits: list[Question] = []
        for basis in bases:
            wanted = [question for question in keys if question not in known]
            entries = await asyncio.to_thread(load, [basis + keys[q] for q in wanted], client)
            for question, entry in zip(wanted, entries, strict=True):
                if entry is not None:
                    try:
                        known[question] = self._revived(question, entry)
                        known[question].entry = basis + keys[question]
                    except InvalidReply:
                        misfits.append(question)
        return known, [question for question in misfits if question not in known]

    def _revived(self, question: Question, entry: dict[str, Any]) -> Answer:
        return replace(
            to_answer(self._context, question, entry["data"]),
            source="cache" if entry["origin"] == "model" else entry["origin"],
            confidence=entry["confidence"],
            needs_review=entry["review"],
            model=entry["model"] or self._names[0],
            indexed_for=entry.get("for", ""),
            unsure_because=entry.get("why", ""),
        )

    async def _save(self) -> None:
        """Return once all that has arrived is on disk. Packs that wait share one commit."""
        try:
            async with self._saving:
                await self._flush()
        except asyncio.CancelledError:
            # These are paid for, and a cancelled job comes no other way to save them.
            await self._flush()
            raise

    async def _flush(self) -> None:
        unsaved, self._unsaved = self._unsaved, []
        if unsaved:
            await to_its_end(asyncio.to_thread(self._write, unsaved))

    def _write(self, unsaved: list[tuple[bytes, Question, Answer]]) -> None:
        for key, question, answer in unsaved:
            answer.entry, answer.indexed_for = key, self._mentions.mark(question)
        records = [Record(key, _entry(a), self._mentions.of(q, a.data)) for key, q, a in unsaved]
        self._journal._store.put(records, client=self._context.client)


def basis_digest(basis: object) -> bytes:
    return blake2b(json.dumps(basis).encode(), digest_size=32).digest()


def _entry(answer: Answer) -> dict[str, Any]:
    return {
        "data": answer.data,
        "origin": answer.source,
        "confidence": answer.confidence,
        "review": answer.needs_review,
        "model": answer.model,
        "for": answer.indexed_for,
        **({"why": answer.unsure_because} if answer.unsure_because else {}),
    }
