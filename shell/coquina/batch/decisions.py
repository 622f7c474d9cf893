"""What people decided about items. It outlasts prompts, models and the journal."""

from __future__ import annotations

import asyncio
import json
import re
import secrets
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from itertools import chain, repeat, starmap
from typing import TYPE_CHECKING, Any, NamedTuple

from more_itertools import chunked, map_reduce

from coquina.batch.columns import label_cell
from coquina.batch.decision_events import Choice, Decision, Draw, Event, History, standing
from coquina.batch.journal import RowText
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
from coquina.tables.frames import cells_in, joined_text, lengths_in, with_lengths
from coquina_privacy import Masker, VaultError
from coquina_privacy.json_values import fields
from coquina_privacy.person import short_number
from coquina_privacy.vault.record import IN_TEXT, Record, number_in_column

if TYPE_CHECKING:
    from coquina_privacy import Vault


_UNNAMED = "about"
_TASK_LIST, _HAS_IDS, _HAS_TIES = b"tasks", b"ids", b"ties"
_MANY_CELLS = 100
# Room for a full postal address.
_LONGEST_VALUE = 400
_ONE_WORD = re.compile(r"[^\W_]{0,80}|[-+]?[0-9]{1,20}[.,][0-9]{1,20}")
_WHOLE_NUMBER = re.compile(r"\+?0*([0-9]+)(?:[.,]0+)?")


@dataclass(frozen=True)
class Task:
    """The question that a decision answers: a prompt's key, or else labels and instructions.

    `asking` stands for the instructions, and for whether several labels may be chosen. Where
    those were not stated it is empty, and fits any.
    """

    key: str = ""
    labels: frozenset[str] = frozenset()
    asking: str = ""

    @classmethod
    def of(
        cls,
        labels: Iterable[str] | None,
        key: str | None,
        instructions: str | None = None,
        multi: bool | None = None,
    ) -> Task:
        if key:
            return cls(key)
        if labels is None or isinstance(labels, str):
            raise ConfigurationError(
                "Name the task: give its prompt's `key`, or else its `labels`."
            )
        names = frozenset(label.strip().casefold() for label in labels)
        if instructions is None and multi is None:
            return cls("", names)
        told = text_digest(instructions or "").hex()
        return cls("", names, f"{'multi' if multi else 'single'}-{told}")

    @classmethod
    def named(cls, name: str) -> Task:
        kind, _, rest = name.partition(" ")
        if kind == "key":
            return cls(rest)
        return cls("", frozenset(json.loads(rest)), "" if kind == "labels" else kind)

    @property
    def name(self) -> str:
        """Its stored form."""
        labels = json.dumps(sorted(self.labels))
        return f"key {self.key}" if self.key else f"{self.asking or 'labels'} {labels}"

    def fits(self, other: Task) -> bool:
        """Say whether it is the same question, though labels were added, dropped or renamed."""
        if self.key or other.key:
            return self.key == other.key
        fewer, more = sorted((self.labels, other.labels), key=len)
        # Two different lists may well share a label such as "other".
        is_akin = fewer <= more or len(fewer & more) * 2 > len(more)
        return is_akin and (self.asking == other.asking or not (self.asking and other.asking))


def text_digest(text: str) -> bytes:
    """The same after a spreadsheet or a token has changed the spaces or the letter case."""
    words = unicodedata.normalize("NFC", text).casefold().split()
    # Any of a row's cells may have gained the apostrophe that marks it as no formula.
    if "'" in text:
        words = [bare for word in words if (bare := word.lstrip("'"))]
    return blake2b(" ".join(words).encode(errors="surrogatepass"), digest_size=16).digest()


def plain_id(id: str) -> str:
    """The same after a spreadsheet has made 7 or 7.0 of 007."""
    bare = id.strip().lstrip("'")
    number = _WHOLE_NUMBER.fullmatch(bare)
    return number[1] if number else bare


def id_digest(id: str) -> bytes:
    """Unlike texts, ids may differ in letter case alone."""
    spelt = plain_id(id).encode(errors="surrogatepass")
    return blake2b(spelt, digest_size=16, person=b"id").digest()


class _Subject(NamedTuple):
    """An item with real values for its tokens."""

    text: str
    id: str = ""
    formerly: Sequence[str] = ()

    @property
    def key(self) -> bytes:
        """What its new events are filed under."""
        return id_digest(self.id) if self.id else text_digest(self.text)

    @property
    def keys(self) -> list[bytes]:
        """All that it may have been decided under."""
        if not (self.id or self.formerly):
            return [self.key]
        texts = filter(str.strip, (self.text, *self.formerly))
        return list(dict.fromkeys([self.key, *map(text_digest, texts)]))


class DecidedPairs(list[tuple[str, str]]):
    """(text, label) pairs by which an evaluation can tell that they are no random sample."""


class Decisions:
    """One client's decisions on one task, sealed in a vault.

    A `Classifier` whose journal is in that vault returns them with `source="human"`. The task is
    a prompt's `key`, or else `labels` with any `instructions` and `multi`. If those two are left
    out, what is recorded holds under any instructions. A task keeps its decisions when a label
    is added or dropped.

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
        instructions: str | None = None,
        multi: bool | None = None,
        masker: Masker | None = None,
    ) -> None:
        self._vault, self._store, self._client = vault, vault.store("decisions"), client
        self._task = Task.of(labels, key, instructions, multi)
        self._reviewers, self._tasks = vault.store("reviewers"), vault.store("tasks")
        self._tickets = vault.store("decided tickets")
        self._masker = (masker or Masker()).without_exceptions()
        self._names: dict[str, str] = {}
        self._is_indexed = False

    def record(
        self,
        decided: Iterable[tuple[Any, str | Sequence[str]]],
        about: Iterable[Any] = (),
        *,
        reviewer: str = "",
    ) -> None:
        """Save (item, label) pairs, all or none. Each replaces any earlier one on the same item.

        `about` is JSON data for each pair, such as its row's other cells. Its values are not
        kept, but forgetting a person whom it names deletes the decision. Forgetting the
        `reviewer` erases that name, and keeps the decision. To replace only what a person has
        seen, use `add`.
        """
        pairs, choices = list(decided), []
        items = [item for item, _ in pairs]
        latest: dict[bytes, str] = {}
        known = zip(self._subjects(items), self.histories(items), strict=True)
        for (item, chosen), (subject, history), more in zip(
            pairs, known, chain(about, repeat(None)), strict=False
        ):
            earlier = [event.id for event in history.standing]
            seen = [latest[subject.key]] if subject.key in latest else earlier
            latest[subject.key] = secrets.token_hex(8)
            choices.append(Choice(item, chosen, None, seen, more, id=latest[subject.key]))
        self.add(choices, reviewer=reviewer)

    def add(self, choices: Iterable[Choice], *, reviewer: str = "") -> list[str]:
        """Save people's choices as events, all or none, and return the events' ids.

        A choice replaces only the decisions that it names as `seen`. If it differs from any other
        that stands, both are kept, as a conflict.
        """
        listed = list(choices)
        events = [
            {
                "id": choice.id or secrets.token_hex(8),
                "labels": [choice.labels] if isinstance(choice.labels, str) else [*choice.labels],
                "saw": None if choice.saw is None else list(choice.saw),
                "replaces": sorted(choice.seen),
                "audit": choice.is_audit,
                "draw": choice.draw and list(choice.draw),
            }
            for choice in listed
        ]
        self._append([(choice.item, choice.about) for choice in listed], events, reviewer)
        return [str(event["id"]) for event in events]

    def undo(self, decided: Iterable[tuple[Any, str]], *, reviewer: str = "") -> None:
        """Take back decisions, each an item and an event's id. What they replaced holds again."""
        pairs = list(decided)
        events = [{"id": f"undo {id}", "labels": None, "undoes": id} for _, id in pairs]
        self._append([(item, None) for item, _ in pairs], events, reviewer)

    def histories(self, items: Iterable[Any]) -> list[History]:
        """Return each item's events. An item that nobody has decided has none."""
        keys = self._record_keys(subjects := self._subjects(items))
        found = iter(self._store.get([*chain.from_iterable(keys)], client=self._client))
        stored = [[data for _ in own if (data := next(found))] for own in keys]
        return [
            self._history(own, subject) if own else _NO_HISTORY
            for own, subject in zip(stored, subjects, strict=True)
        ]

    def find(self, items: Iterable[Any]) -> list[Decision | None]:
        """Return the decision on each item, or None. In a conflict it is the earliest."""
        subjects = self._subjects(listed := list(items))
        found = map(_decisions, subjects, self.histories(listed))
        return [next(iter(own), None) for own in found]

    def withdraw(self, items: Iterable[Any]) -> int:
        """Delete these items' decisions with their history, and return how many items had any."""
        subjects = self._subjects(listed := list(items))
        found = zip(subjects, self.histories(listed), strict=True)
        decided = {subject.key for subject, history in found if history.standing}
        self._store.delete([*chain.from_iterable(self._record_keys(subjects))], client=self._client)
        return len(decided)

    def export(self) -> list[Decision]:
        """Return all the decisions that stand, oldest first. A conflict gives one for each side."""
        histories = self.all_histories()
        # An item's decision may have been replaced under its id, or under a longer text.
        stands = {event.id for event in standing(e for _, own in histories for e in own.events)}
        stands |= self._left_to_twins(histories)
        found = []
        for item, history in histories:
            own = History(tuple(event for event in history.standing if event.id in stands))
            found += _decisions(
                _Subject(with_lengths(item, item.lengths), item.id), own, history.audit
            )
        return sorted(found, key=lambda decision: decision.decided_at)

    def all_histories(self, *, max_age: timedelta | None = None) -> list[tuple[RowText, History]]:
        """Return each decided item with its events.

        With `max_age`, only what has changed lately is read, so a history may be incomplete.
        """
        tasks = self._task_names()
        stored = self._store.values(client=self._client, max_age=max_age)
        own = (data for data in stored if data["task"].encode() in tasks)
        groups = map_reduce(own, lambda data: _subject_of(data).key).values()
        subjects = [_subject_of(group[-1]) for group in groups]
        return [
            (RowText(subject.text, id=subject.id), self._history(group, subject))
            for subject, group in zip(subjects, groups, strict=True)
        ]

    def examples(self) -> list[tuple[str, str]]:
        """Return (text, label) pairs, newest first, for `examples=` or as an evaluation set.

        Conflicts are left out. A decision that none of several labels fits has the label "".
        """
        settled = (decision for decision in reversed(self.export()) if not decision.is_conflict)
        return DecidedPairs((one.text, label) for one in settled for label in one.labels or [""])

    def revealed(self, data: list[Any]) -> list[Any]:
        """Return JSON data with values in place of this client's tokens."""
        vault = self._vault
        return vault.reveal_data(data, client=self._client) if vault.tokens_in(data) else data

    def tie_to_ids(self, items: Iterable[Any]) -> None:
        """Let what was decided on these tickets' texts, under no id, follow their ids.

        A labelling with an id column does this, so that a later change of text loses nothing.
        """
        subjects, tasks = [each for each in self._subjects(items) if each.id], self._task_names()
        pairs = [(subject, text) for subject in subjects for text in subject.keys[1:]]
        keys = [text + task for _, text in pairs for task in tasks]
        found = chunked(self._store.get(keys, client=self._client), len(tasks))
        decided = [pair for pair, stored in zip(pairs, found, strict=True) if any(stored)]
        known = self._tickets.get([subject.key for subject, _ in decided], client=self._client)
        ties = [
            Record(subject.key, [text.hex()], self._mentions(subject.text, subject.text, [])[0])
            for (subject, text), texts in zip(decided, known, strict=True)
            if text.hex() not in (texts or ())
        ]
        self._index_tickets(ties, _HAS_TIES)

    def _left_to_twins(self, histories: list[tuple[RowText, History]]) -> set[str]:
        """The decisions on a text that several tickets had, which only some have replaced."""
        if not self._tasks.get([_HAS_TIES], client=self._client)[0]:
            return set()
        tied = Counter(chain.from_iterable(self._tickets.values(client=self._client)))
        replaced = Counter[str]()
        for item, history in histories:
            earlier = {id for event in history.events for id in event.replaces if history.standing}
            # What was replaced under no id is replaced for every ticket.
            replaced.update(dict.fromkeys(earlier, 1 if item.id else tied.total()))
        return {
            event.id
            for item, history in histories
            for event in history.standing
            if not item.id and replaced[event.id] < tied[text_digest(item).hex()]
        }

    def _index_tasks(self, *more: str) -> list[str]:
        """List the tasks that have decisions, so that a change of labels still finds them."""
        (known,) = self._tasks.get([_TASK_LIST], client=self._client)
        found = {*more, *(known or ())}
        if known is None:
            # Version 0.1 kept no such list.
            found |= {data["task"] for data in self._store.values(client=self._client)}

        def extended(now: list[str] | None) -> Record:
            return Record(_TASK_LIST, sorted({*(now or ()), *found}))

        if not found.issubset(known or ()):
            # Whoever only reads may have no right to write.
            with suppress(*[] if more else [VaultError]):
                self._tasks.update(_TASK_LIST, extended, client=self._client)
        self._is_indexed = not found
        return sorted(found)

    def _index_tickets(self, tickets: list[Record], flag: bytes) -> None:
        """Note which ids a text had, or which texts an id, so that each finds the other's events.

        `flag` tells readers that there are such notes.
        """
        if not tickets:
            return
        if not self._tasks.get([flag], client=self._client)[0]:
            self._tasks.put([Record(flag, True)], client=self._client)
        by_text = map_reduce(tickets, lambda record: record.key)

        def extended(found: list[Any]) -> Iterable[Record]:
            for now, own in zip(found, by_text.values(), strict=True):
                if (ids := {id for record in own for id in record.data}) - {*(now or ())}:
                    yield own[0]._replace(data=sorted({*ids, *(now or ())}))

        self._tickets.update_all([*by_text], extended, client=self._client)

    def _record_keys(self, subjects: list[_Subject]) -> list[list[bytes]]:
        """Where each item's events may be."""
        keys, tasks = [subject.keys for subject in subjects], self._task_names()
        has_ids, has_ties = self._tasks.get([_HAS_IDS, _HAS_TIES], client=self._client)
        asked = [
            (own, key)
            for own, subject in zip(keys, subjects, strict=True)
            if (has_ties if subject.id else has_ids)
            for key in (own[:1] if subject.id else own)
        ]
        found = self._tickets.get([key for _, key in asked], client=self._client) if asked else []
        for (own, _), others in zip(asked, found, strict=True):
            own += [key for key in map(bytes.fromhex, others or ()) if key not in own]
        return [[key + task for key in own for task in tasks] for own in keys]

    def _task_names(self) -> list[bytes]:
        own = self._task
        if own.key:
            return [own.name.encode()]
        (known,) = self._tasks.get([_TASK_LIST], client=self._client)
        if known is None and not self._is_indexed:
            known = self._index_tasks()
        tasks = {own, replace(own, asking=""), *filter(own.fits, map(Task.named, known or ()))}
        if len(askings := {task.asking for task in tasks} - {""}) > 1:
            plain = Task.of((), None, "").asking
            if plain not in askings:
                raise ConfigurationError(
                    "Several tasks have these labels. Say which, with `instructions` or `multi`."
                )
            tasks = {task for task in tasks if task.asking in ("", plain)}
        return sorted(task.name.encode() for task in tasks)

    def _subjects(self, items: Iterable[Any]) -> list[_Subject]:
        given = [
            [cells_in(item) if item.lengths else str(item), item.id, [*item.formerly]]
            if isinstance(item, RowText)
            else [cells_in(item) if lengths_in(item) else as_text(item)]
            for item in items
        ]
        return [
            _Subject(joined_text(text) if isinstance(text, list) else text, *rest)
            for text, *rest in self.revealed(given)
        ]

    def _append(
        self, items: list[tuple[Any, Any]], events: Sequence[dict[str, Any]], reviewer: str
    ) -> None:
        """`items` are the events' own, each with what else is known about it."""
        subjects = self._subjects(item for item, _ in items)
        if not all(subject.text.strip() for subject in subjects):
            raise ConfigurationError("A decision needs an item with some text.")
        if not events:
            return
        if not self._task.key:
            self._index_tasks(self._task.name)
        signed = {"at": datetime.now(UTC).isoformat(), "by": reviewer and self._id_of(reviewer)}
        about, task = self.revealed([more for _, more in items]), self._task.name
        fresh, tickets = [], []
        for key, places in map_reduce(range(len(items)), lambda at: subjects[at].key).items():
            subject, related = subjects[places[-1]], [about[at] for at in places]
            in_text, mentions, columns = self._mentions(items[places[-1]][0], subject.text, related)
            if subject.id:
                mentions.append(subject.id)
                tickets.append(Record(text_digest(subject.text), [key.hex()], in_text))
            stamp = signed | {"on": text_digest(subject.text).hex()}
            data = {"task": task, "text": subject.text, "id": subject.id, "columns": columns}
            if lengths := lengths_in(subject.text):
                data["lengths"] = list(lengths)
            data |= {"events": [events[at] | stamp for at in places]}
            fresh.append(Record(key + task.encode(), data, mentions))
        self._index_tickets(tickets, _HAS_IDS)
        keys = [record.key for record in fresh]
        self._store.update_all(keys, lambda now: map(_joined, now, fresh), client=self._client)

    def _history(self, stored: Sequence[dict[str, Any]], subject: _Subject) -> History:
        found = {each["id"]: each for data in stored for each in _events_in(data)}
        if any(each.get("by") and each["by"] not in self._names for each in found.values()):
            names = {r["id"]: r["name"] for r in self._reviewers.values(client=self._client)}
            self._names = {each.get("by", ""): "" for each in found.values()} | names
        texts = {text_digest(text).hex() for text in (subject.text, *subject.formerly)}
        events = (
            Event(
                each["id"],
                datetime.fromisoformat(each["at"]),
                self._names.get(each.get("by", ""), ""),
                None if each["labels"] is None else tuple(each["labels"]),
                None if each.get("saw") is None else tuple(each["saw"]),
                tuple(each.get("replaces", ())),
                each.get("undoes", ""),
                each.get("audit", False),
                "on" in each and each["on"] not in texts,
                Draw(*each["draw"]) if each.get("draw") else None,
            )
            for each in found.values()
        )
        return History(tuple(sorted(events, key=lambda event: event.at)))

    def _id_of(self, reviewer: str) -> str:
        # With the name in it, a decision would go whenever a namesake is forgotten.
        new = Record(
            reviewer.encode(errors="replace"),
            {"id": secrets.token_hex(8), "name": reviewer},
            [reviewer],
        )
        (saved,) = self._reviewers.get([new.key], client=self._client)
        if not saved:
            self._reviewers.update(new.key, lambda now: None if now else new, client=self._client)
            (saved,) = self._reviewers.get([new.key], client=self._client)
        return str(saved["id"]) if saved else ""

    def _mentions(
        self, item: Any, text: str, related: list[Any]
    ) -> tuple[list[str], list[str], list[str]]:
        """Return the text's values, all that `forget` goes by, and the columns of short numbers."""
        session = self._masker.session()
        session.declare(item)
        session.mask_data(content_of(text))
        in_text = [*(value for _, value in session.values()), *session.declared()]
        # A cell that is all one value, such as a customer's number, may not have been detected.
        cells = [(name, str(cell).strip()) for name, _, cell in fields(related, _UNNAMED)]
        if len(cells) > _MANY_CELLS:
            # Searching is slow, and a short cell of one word is filed whole.
            names = {cell: name for name, cell in cells if not _ONE_WORD.fullmatch(cell)}
            related = [{name: cell} for cell, name in names.items()]
        session.mask_data(related)
        cells = [(name, cell) for name, cell in cells if 0 < len(cell) <= _LONGEST_VALUE]
        placed = [*((IN_TEXT, value) for value in in_text), *cells]
        numbers = [(number, name) for name, value in placed if (number := short_number(value))]
        mentions = [
            *(value for _, value in session.values() + placed),
            *starmap(number_in_column, numbers),
        ]
        return in_text, mentions, sorted({name for _, name in numbers} - {IN_TEXT})


_NO_HISTORY = History()


def _subject_of(data: dict[str, Any]) -> _Subject:
    return _Subject(with_lengths(data["text"], data.get("lengths", ())), data.get("id", ""))


def _events_in(data: dict[str, Any]) -> list[dict[str, Any]]:
    if "events" in data:
        return list(data["events"])
    # Version 0.1 kept one decision in place of events.
    id = text_digest(f"{data['task']} {data['at']} {data['text']}").hex()
    made = {"id": id, "by": data.get("by", ""), "on": text_digest(data["text"]).hex()}
    return [made | {"at": data["at"], "labels": data["labels"]}]


def _joined(stored: dict[str, Any] | None, fresh: Record) -> Record:
    events: dict[str, Any] = {}
    for event in [*(_events_in(stored) if stored else ()), *fresh.data["events"]]:
        events.setdefault(event["id"], event)
    columns = sorted({*fresh.data["columns"], *(stored or {}).get("columns", ())})
    return fresh._replace(data=fresh.data | {"events": [*events.values()], "columns": columns})


def _decisions(subject: _Subject, history: History, audit: Event | None = None) -> list[Decision]:
    audit = audit or history.audit
    return [
        Decision(
            subject.text,
            side.labels or (),
            side.at,
            side.reviewer,
            subject.id,
            (audit or side).saw,
            audit is not None,
            history.is_conflict,
            audit.draw if audit else None,
        )
        for side in history.sides
    ]


class Decided(Link):
    """Answers with what a person decided, and asks only about the rest."""

    def __init__(
        self, inner: Answerer, decisions: Decisions, labels: Iterable[str], *, multi: bool
    ) -> None:
        self.inner, self._decisions, self._multi = inner, decisions, multi
        self._labels = Choices(list(labels))
        self._in_order = asyncio.Lock()

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        async with self._in_order:
            found = await asyncio.to_thread(self._decisions.histories, map(_whole_item, questions))
        pairs = zip(questions, found, strict=True)
        decided = {q: self._as_answer(history) for q, history in pairs if history.standing}
        await deliver([(q, answer) for q, answer in decided.items() if answer.source == "human"])

        def flagged(question: Question, answer: Answer) -> Answer:
            if question not in decided:
                return answer
            return replace(answer, needs_review=True, doubt=decided[question].doubt)

        async def flag_outdated(answered: Answered) -> None:
            await deliver([(q, flagged(q, answer)) for q, answer in answered])

        rest = [q for q in questions if q not in decided or decided[q].source != "human"]
        await self.inner.answer(rest, flag_outdated if decided else deliver)

    def _as_answer(self, history: History) -> Answer:
        labels = [self._labels.match(label) for label in history.labels or ()]
        if None in labels or (len(labels) != 1 and not self._multi):
            chosen = label_cell(history.labels)
            gone = f'A person chose "{chosen}", which is no longer a label.'
            return Answer(doubt=history.doubt if history.is_conflict else gone)
        value = labels if self._multi else labels[0]
        return Answer(value, value, source="human", model="human", doubt=history.doubt)


def _whole_item(question: Question) -> str:
    """Not only what the model is shown, which may be the same for two people's items."""
    with suppress(ValueError):
        return as_text(question.item)
    return question.plain
