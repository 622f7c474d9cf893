"""What people decided about items. It outlasts prompts, models and the journal."""

from __future__ import annotations

import asyncio
import json
import secrets
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from hashlib import blake2b
from itertools import chain, repeat, starmap
from typing import TYPE_CHECKING, Any

from coquina.batch.columns import label_cell
from coquina.batch.journal import LONGEST_CELL
from coquina.errors import ConfigurationError
from coquina.loop.items import (
    Answer,
    Answered,
    Answerer,
    Deliver,
    Link,
    Question,
    as_text,
    content_of,
)
from coquina.results.schema import Choices
from coquina_privacy import Masker
from coquina_privacy.json_values import fields
from coquina_privacy.person import short_number
from coquina_privacy.vault.record import IN_TEXT, Record, number_in_column

if TYPE_CHECKING:
    from coquina_privacy import Vault


_UNNAMED = "about"


@dataclass(frozen=True)
class Decision:
    """`text` is the item, or the item as JSON. `reviewer` is empty if nobody was named."""

    text: str = field(repr=False)
    labels: tuple[str, ...]
    decided_at: datetime
    reviewer: str = field(default="", repr=False)


def task_name(labels: Iterable[str] | None, key: str | None) -> str:
    """A task is a prompt's key, or else a set of labels."""
    if key:
        return f"key {key}"
    if labels is None or isinstance(labels, str):
        raise ConfigurationError("Name the task: give its prompt's `key`, or else its `labels`.")
    return f"labels {json.dumps(sorted(label.strip().casefold() for label in labels))}"


def text_digest(text: str) -> bytes:
    """The same after a spreadsheet or a token has changed the spaces or the letter case."""
    words = unicodedata.normalize("NFC", text).casefold().split()
    # Any of a row's cells may have gained the apostrophe that marks it as no formula.
    if "'" in text:
        words = [bare for word in words if (bare := word.lstrip("'"))]
    return blake2b(" ".join(words).encode(errors="surrogatepass"), digest_size=16).digest()


class Decisions:
    """One client's decisions on one task, sealed in a vault.

    A `Classifier` whose journal is in that vault returns them with `source="human"`.
    `masker` finds the personal values by which `Vault.forget` reaches a decision. An item that
    holds this client's tokens is the same item as the one that holds their values.
    """

    def __init__(
        self,
        vault: Vault,
        *,
        labels: Iterable[str] | None = None,
        key: str | None = None,
        client: str | None = None,
        masker: Masker | None = None,
    ) -> None:
        self._vault, self._store, self._client = vault, vault.store("decisions"), client
        self._task, self._reviewers = task_name(labels, key), vault.store("reviewers")
        self._masker = (masker or Masker()).without_exceptions()

    def record(
        self,
        decided: Iterable[tuple[Any, str | Sequence[str]]],
        about: Iterable[Any] = (),
        *,
        reviewer: str = "",
    ) -> None:
        """Save (item, label) pairs, all or none. Each replaces an earlier one on the same item.

        `about` is JSON data for each pair, such as its row's other cells. Its values are not
        kept, but forgetting a person whom it names deletes the decision. Forgetting the
        `reviewer` erases that name, and keeps the decision.
        """
        now = datetime.now(UTC).isoformat()
        records = []
        pairs = list(decided)
        given = zip(pairs, chain(about, repeat(None)), strict=False)
        real = self.revealed([[as_text(item), more] for (item, _), more in given])
        latest: dict[bytes, tuple[Any, str, str | Sequence[str], list[Any]]] = {}
        for (item, chosen), (text, more) in zip(pairs, real, strict=True):
            related = latest[key][3] if (key := self._key(text)) in latest else []
            related.append(more)
            latest[key] = item, text, chosen, related
        for key, (item, text, chosen, related) in latest.items():
            if not text.strip():
                raise ConfigurationError("A decision needs an item with some text.")
            mentions, columns = self._mentions(item, text, related)
            labels = [chosen] if isinstance(chosen, str) else list(chosen)
            data = {"task": self._task, "text": text, "labels": labels, "at": now}
            records.append(Record(key, data | {"columns": columns} if columns else data, mentions))
        if records and reviewer:
            signed = {"by": self._id_of(reviewer)}
            records = [record._replace(data=record.data | signed) for record in records]
        self._store.put(records, client=self._client)

    def _id_of(self, reviewer: str) -> str:
        # With the name in it, a decision would go whenever a namesake is forgotten.
        new = Record(
            reviewer.encode(errors="replace"),
            {"id": secrets.token_hex(8), "name": reviewer},
            [reviewer],
        )
        self._reviewers.update(new.key, lambda known: None if known else new, client=self._client)
        (saved,) = self._reviewers.get([new.key], client=self._client)
        return str(saved["id"]) if saved else ""

    def _reviewer_names(self, stored: Iterable[Any]) -> dict[str, str]:
        if not any(data and "by" in data for data in stored):
            return {}
        return {each["id"]: each["name"] for each in self._reviewers.values(client=self._client)}

    def _mentions(self, item: Any, text: str, related: list[Any]) -> tuple[list[str], list[str]]:
        """Return what `forget` finds a decision by, and the columns that held short numbers."""
        session = self._masker.session()
        session.declare(item)
        session.mask_data(content_of(text))
        in_text = [*(value for _, value in session.values()), *session.declared()]
        session.mask_data(related)
        # A cell that is all one value, such as a customer's number, may not have been detected.
        cells = [(name, str(cell).strip()) for name, _, cell in fields(related, _UNNAMED)]
        cells = [(name, cell) for name, cell in cells if 0 < len(cell) <= LONGEST_CELL]
        placed = [*((IN_TEXT, value) for value in in_text), *cells]
        numbers = [(number, name) for name, value in placed if (number := short_number(value))]
        mentions = [
            *(value for _, value in session.values() + placed),
            *starmap(number_in_column, numbers),
        ]
        return mentions, sorted({name for _, name in numbers} - {IN_TEXT})

    def find(self, items: Iterable[Any]) -> list[Decision | None]:
        found = self._store.get(self._keys(items), client=self._client)
        names = self._reviewer_names(found)
        return [data and _decision(data, names) for data in found]

    def withdraw(self, items: Iterable[Any]) -> int:
        """Delete the decisions on these items, and return how many there were."""
        return self._store.delete(self._keys(items), client=self._client)

    def export(self) -> list[Decision]:
        """Return them all, oldest first."""
        stored = self._store.values(client=self._client)
        names = self._reviewer_names(stored)
        return [_decision(data, names) for data in stored if data["task"] == self._task]

    def examples(self) -> list[tuple[str, str]]:
        """Return (text, label) pairs, newest first, for `examples=` or as an evaluation set."""
        return [(d.text, label) for d in reversed(self.export()) for label in d.labels]

    def revealed(self, data: list[Any]) -> list[Any]:
        """Return JSON data with values in place of this client's tokens."""
        vault = self._vault
        return vault.reveal_data(data, client=self._client) if vault.tokens_in(data) else data

    def _keys(self, items: Iterable[Any]) -> list[bytes]:
        return list(map(self._key, self.revealed(list(map(as_text, items)))))

    def _key(self, text: str) -> bytes:
        return text_digest(text) + self._task.encode()


def _decision(data: dict[str, Any], names: dict[str, str]) -> Decision:
    at, reviewer = datetime.fromisoformat(data["at"]), names.get(data.get("by", ""), "")
    return Decision(data["text"], tuple(data["labels"]), at, reviewer)


class Decided(Link):
    def __init__(
        self, inner: Answerer, decisions: Decisions, labels: Iterable[str], *, multi: bool
    ) -> None:
        self.inner, self._decisions, self._multi = inner, decisions, multi
        self._labels = Choices(list(labels))
        self._in_order = asyncio.Lock()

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
        await self.inner.answer(rest, flag_outdated if decided else deliver)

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
