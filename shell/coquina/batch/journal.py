"""Saves each answer as it arrives, so that nothing is paid for twice."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from datetime import timedelta
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from coquina.batch.mentions import Mentions, SharedEntries
from coquina.credentials import members_of
from coquina.errors import ConfigurationError
from coquina.faults import to_its_end
from coquina.loop.context import RunContext
from coquina.loop.items import to_answer
from coquina.loop.questions import Answer, Answered, Answerer, Deliver, Question
from coquina.results.replies import InvalidReply
from coquina_privacy.vault.record import Record

if TYPE_CHECKING:
    from coquina_privacy import Vault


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
        return self.indexing(context, _Journalled(self, context, inner))

    def indexing(self, context: RunContext, inner: Answerer) -> Answerer:
        """Stand in front of whatever gives one saved answer to several people's rows."""
        return SharedEntries(context, self._store, inner)

    def check_spelling(self, client: str | None) -> None:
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


class _Journalled:
    def __init__(self, journal: Journal, context: RunContext, inner: Answerer) -> None:
        self._journal, self._context, self._inner = journal, context, inner
        self._mentions = Mentions(context)
        self._loading, self._saving = asyncio.Lock(), asyncio.Lock()
        self._unsaved: list[tuple[bytes, Question, Answer]] = []
        # A dry run saves nothing, so it must not make its client known either.
        self._is_writable = getattr(context.model, "is_dry_run", False)

    def bases(self, questions: Sequence[Question]) -> list[object]:
        return self._inner.bases(questions)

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
        names = (member.name for member in members_of(self._context.model))
        basis_of = dict(zip(names, bases, strict=False))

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

        await self._inner.answer([q for q in questions if q not in known], save_and_deliver)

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
            model=entry["model"] or members_of(self._context.model)[0].name,
            indexed_for=entry.get("for", ""),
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
    }
