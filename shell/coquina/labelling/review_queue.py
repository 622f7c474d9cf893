"""What all the sittings of one review share: how each item stands, and which to offer next."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import timedelta
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol, get_args

from more_itertools import chunked, map_reduce, unique_everseen

from coquina.batch.columns import label_cell
from coquina.batch.decision_events import Draw, Event, History, Labels
from coquina.batch.decisions import Decisions
from coquina.labelling import audit
from coquina.labelling.learning import Background, Learning, Revision
from coquina.labelling.lessons import Lesson
from coquina.labelling.review_items import Entry, ReviewProgress, Standing, State
from coquina.labelling.review_leases import Lease
from coquina.labelling.review_search import NameIndex, TextSearch
from coquina.labelling.rewriting import UNDONE, Shown
from coquina.responsiveness import give_way
from coquina_privacy import VaultError
from coquina_privacy.vault.work import work_began, working

if TYPE_CHECKING:
    from coquina_privacy import Vault

STATES: tuple[State, ...] = get_args(State)

_CODES = {state: code for code, state in enumerate(STATES)}
_NO_HISTORY = History()
_POLL_SECONDS = 1.0
_BRIEF_SECONDS = 2.0
# For clocks that differ, and for a decision that is committed some time after it was stamped.
_OVERLAP_SECONDS = 10
_READ_AT_ONCE, _SETTLED_AT_ONCE = 200, 2000


class Source(Protocol):
    """Where a review's rows come from, and where they go once they are decided."""

    name: str
    entries: list[Entry]
    columns: Sequence[str]
    """The names of each entry's `cells`."""
    left_out: int
    notices: list[str]

    @property
    def is_behind(self) -> bool: ...
    @property
    def problem(self) -> str: ...
    def task_of(self, client: str | None) -> str: ...
    def decisions_of(self, client: str | None) -> Decisions: ...
    def lesson_of(self, client: str | None) -> Lesson: ...
    def about(self, entry: Entry) -> Any:
        """What else is known of the entry, by which `forget` finds its decisions."""

    def show(self, changed: Mapping[Entry, Shown | None]) -> None:
        """Take what these entries now are. None is as they were read."""


class ReviewQueue:
    """Follows the vault, which alone says what is decided. Threads may share it.

    Its lock is never held while the vault or the source is used.
    """

    def __init__(
        self, vault: Vault, source: Source, *, audit_share: float, lease_seconds: float
    ) -> None:
        self.source, self._vault, self._lease_seconds = source, vault, lease_seconds
        self.entries = sorted(source.entries, key=lambda entry: entry.certainty)
        for position, entry in enumerate(self.entries):
            entry.position = position
        self.search, self.closed = TextSearch(self.entries), threading.Event()
        self.tended: set[Callable[[], None]] = set()
        """Called in the background, about every second, and once more when it is closed."""
        self._began = work_began()
        self._is_patient: bool | None = None
        self._by_client = map_reduce(self.entries, lambda entry: entry.client)
        self.labels = list({name: 0 for own in self._by_client.values() for name in own[0].choices})
        self.decisions = {client: source.decisions_of(client) for client in self._by_client}
        self._names = {c: NameIndex(own, self.decisions[c]) for c, own in self._by_client.items()}
        self._caught_up: set[str] = set()
        self._histories: dict[Entry, History] = {}
        self._revisions: dict[Entry, Revision] = {}
        self._draws: dict[Entry, Draw] = {}
        self._changed: dict[Entry, Shown] = {}
        self._unpublished: set[Entry] = set()
        self._states = bytearray(_CODES[_state_of(entry.status)] for entry in self.entries)
        self._rows, self.learned_rows = Counter[State](), 0
        for entry in self.entries:
            self._rows[self.state_of(entry)] += len(entry.rows)
        self._lock, self._publishing, self._revising = (threading.Lock() for _ in range(3))
        self._learning: Learning | None = None
        for name in ("decisions", "reviewers"):
            vault.store(name).index()
        self._polled = time.monotonic()
        self._catch_up(None)
        # A ticket that was decided under no id, and whose text has changed, is not found that way.
        self._read(e for e in self.entries if e.source == "human" and e not in self._histories)
        self._draw(audit_share)
        self.audits = {
            client: audit.FileAudit(decisions, self._draws.values())
            for client, decisions in self.decisions.items()
        }
        self._publish()
        decided = {e: labels for e in self._histories if (labels := self._settled(e)) is not None}
        with self._revising:
            self._learning = Learning(self.entries, decided, self._background, self._revise)
        self.learning = self._learning
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()

    def at_work(self) -> AbstractContextManager[None]:
        """A review still shows the rows of somebody who was erased since it opened."""
        return working(self._began)

    def new_lease(self) -> Lease:
        return Lease(self._vault, self.source.task_of, self._lease_seconds)

    def state_of(self, entry: Entry) -> State:
        return STATES[self._states[entry.position]]

    def standing(self, entry: Entry) -> Standing:
        with self._lock:
            return self.judged(entry, self._histories.get(entry, _NO_HISTORY))

    def judged(self, entry: Entry, history: History) -> Standing:
        """Return how the entry stands for somebody who knows only these events."""
        draw = self._draws.get(entry)
        if shown := _by_people(entry, history):
            state = "conflict" if history.is_conflict else _state_of(shown.status, "decided")
            return Standing(state, shown, history, draw)
        shown = entry.as_read
        # An audit measures the labels that the job gave.
        if not draw and (revision := self._revisions.get(entry)):
            labels, status, confidence, note = revision
            shown = Shown(labels, status, entry.source, confidence, note)
        return Standing(_state_of(shown.status, "audit" if draw else "ok"), shown, history, draw)

    @property
    def progress(self) -> ReviewProgress:
        with self._lock:
            rows, left_out = self._rows.copy(), self.source.left_out
        doubtful = rows["conflict"] + rows["review"] + rows["failed"]
        counts = rows["decided"], doubtful, rows["conflict"], rows["audit"]
        return ReviewProgress(rows.total() + left_out, *counts, left_out)

    def histories(self) -> dict[Entry, History]:
        with self._lock:
            return dict(self._histories)

    def offers(self, *, audit_first: bool) -> Iterator[Entry]:
        """Yield the entries that are not settled, the most useful to decide first."""
        drawn = (entry for entry in self._draws if self.state_of(entry) == "audit")
        doubtful = chain(self._in_state("failed"), self._most_telling("review"))
        middle = chain(drawn, doubtful) if audit_first else chain(doubtful, drawn)
        return unique_everseen(chain(self._in_state("conflict"), middle, self._most_telling("ok")))

    def having(self, positions: Iterable[int], label: str) -> list[int]:
        """Return those of the positions whose entries have this label now."""
        entries, changed = self.entries, self._changed.get
        return [
            at
            for at in positions
            if label in (shown.labels if (shown := changed(entries[at])) else entries[at].given)
        ]

    def among(self, positions: Iterable[int], state: State) -> list[int]:
        states, code = self._states, _CODES[state]
        return [at for at in positions if states[at] == code]

    def refresh(self, entries: Iterable[Entry], saved: Mapping[Entry, Event] = {}) -> None:
        """Read these entries' events again. `saved` are events that were just added."""
        try:
            self._read(entries, saved)
        finally:
            self._publish()

    def follow_learning(self, *, wait: bool) -> None:
        self._is_patient = wait
        if wait:
            self.learning.wait()
            self._revise()

    def finish_learning(self) -> None:
        """Learn from the last decisions too. Whoever would not wait before waits only briefly."""
        if self._is_patient is not None:
            self.learning.wait(for_all=True, seconds=None if self._is_patient else _BRIEF_SECONDS)

    def close(self) -> None:
        """Give the source all that anyone has decided, for the last time."""
        self.closed.set()
        self._follower.join()
        self.learning.close()
        with suppress(VaultError), self.at_work():
            for tend in list(self.tended):
                tend()
            self._catch_up(None)
        self._revise()
        self._publish()

    def _in_state(self, state: State) -> Iterator[Entry]:
        at, code = -1, _CODES[state]
        while (at := self._states.find(code, at + 1)) >= 0:
            yield self.entries[at]

    def _most_telling(self, state: State) -> Iterator[Entry]:
        states, code = self._states, _CODES[state]
        yield from (entry for entry in self.learning.order if states[entry.position] == code)
        yield from self._in_state(state)

    def _background(self, client: str | None) -> Background:
        def is_listed(text: str) -> bool:
            return bool(self._names[client].entries_of(text))

        return Background(self.source.lesson_of(client), self.decisions[client], is_listed)

    def _settled(self, entry: Entry) -> Labels | None:
        is_settled = self.state_of(entry) == "decided"
        return self._changed[entry].labels if is_settled else None

    def _settle(self, entry: Entry) -> None:
        """Bring all that is derived from the entry's events and revision up to date."""
        state, shown, _, _ = self.judged(entry, self._histories.get(entry, _NO_HISTORY))
        if entry.status != "ok":
            self.learned_rows += ((state == "ok") - (self.state_of(entry) == "ok")) * len(
                entry.rows
            )
        self._rows[self.state_of(entry)] -= len(entry.rows)
        self._rows[state] += len(entry.rows)
        self._states[entry.position] = _CODES[state]
        if shown == entry.as_read:
            is_new = self._changed.pop(entry, None) is not None
        else:
            is_new, self._changed[entry] = self._changed.get(entry) != shown, shown
        if is_new:
            self._unpublished.add(entry)

    def _publish(self) -> None:
        if not self._unpublished:
            return
        with self._publishing:
            with self._lock:
                changed = {entry: self._changed.get(entry) for entry in self._unpublished}
                self._unpublished.clear()
            self.source.show(changed)

    def _read(self, entries: Iterable[Entry], saved: Mapping[Entry, Event] = {}) -> None:
        for client, own in map_reduce(entries, lambda entry: entry.client).items():
            found = [_NO_HISTORY] * len(own)
            try:
                found = self.decisions[client].histories(entry.subject for entry in own)
            except VaultError:
                # What was saved must not seem to have failed.
                if not saved:
                    raise
            for entry, history in zip(own, found, strict=True):
                self._note(entry, [*history.events, *filter(None, [saved.get(entry)])])

    def _note(self, entry: Entry, events: Collection[Event]) -> None:
        """Events are only ever added, so a reading that was overtaken does no harm."""
        with self._lock:
            known = self._histories.get(entry, _NO_HISTORY).events
            merged = list(unique_everseen([*events, *known], key=lambda event: event.id))
            if len(merged) == len(known):
                return
            before = self._settled(entry)
            self._histories[entry] = History(tuple(sorted(merged, key=lambda event: event.at)))
            self._settle(entry)
            if self._learning and (now := self._settled(entry)) != before:
                self._learning.tell(entry, now)
                self._is_patient = self._is_patient is not False

    def _catch_up(self, max_age: timedelta | None) -> None:
        """Read what was decided within that time, or ever."""
        busy = set(map(_folded_name, self._vault.store("decisions").clients(max_age=max_age)))
        for client, decisions in self.decisions.items():
            if _folded_name(client) not in busy:
                continue
            give_way()
            news, ids = dict[Entry, None](), set[str]()
            for subject, history in decisions.all_histories(max_age=max_age):
                if not (own := {event.id for event in history.events} - self._caught_up):
                    continue
                ids |= own
                for entry in self._names[client].entries_of(subject, subject.id):
                    if own - {event.id for event in self._histories.get(entry, _NO_HISTORY).events}:
                        news[entry] = None
            for some in chunked(news, _READ_AT_ONCE):
                give_way()
                self._read(some)
            self._caught_up |= ids

    def _draw(self, share: float) -> None:
        if not share:
            return
        drawn = []
        for client, own in self._by_client.items():
            entries = {entry.key: entry for entry in own}
            ok = {
                key: len(entry.rows) * (self.state_of(entry) == "ok" and entry.source != "human")
                for key, entry in entries.items()
            }
            drawn += [(entries[key], draw) for key, draw in audit.draw(client, ok, share).items()]
        # Wherever the audit stops, it has come equally far for each client.
        self._draws = dict(sorted(drawn, key=lambda pair: pair[1].reach))
        for entry in self._draws:
            self._settle(entry)

    def _revise(self) -> None:
        with self._revising:
            revisions = self._learning.take() if self._learning else {}
            for some in chunked(revisions.items(), _SETTLED_AT_ONCE):
                for entry, revision in some:
                    give_way()
                    with self._lock:
                        if revision is None:
                            self._revisions.pop(entry, None)
                        else:
                            self._revisions[entry] = revision
                        self._settle(entry)
                self._publish()

    def _follow(self) -> None:
        while not self.closed.wait(min(_POLL_SECONDS, self._lease_seconds / 4)):
            asked = time.monotonic()
            # Whoever uses the vault next is told that it is away.
            with suppress(VaultError), self.at_work():
                for tend in list(self.tended):
                    tend()
                self._catch_up(timedelta(seconds=asked - self._polled + _OVERLAP_SECONDS))
                self._polled = asked
            self._publish()


def _folded_name(client: str | None) -> str:
    return (client or "").strip().casefold()


def _state_of(status: str, if_ok: State = "ok") -> State:
    return if_ok if status == "ok" else "failed" if status == "failed" else "review"


def _by_people(entry: Entry, history: History) -> Shown | None:
    """What the entry shows because of its events, if they bear on it."""
    if (shown := Shown.of(history)) is None:
        if not (history.events and entry.source == "human"):
            return None
        labels = next((event.saw for event in history.events if event.saw is not None), ())
        known = tuple(label for label in labels if label in entry.choices)
        return Shown(known, "review", "", None, UNDONE)
    spelt = {label.casefold(): label for label in entry.choices}
    labels = tuple(spelt.get(label.casefold(), label) for label in shown.labels)
    if entry.fits(labels):
        return shown._replace(labels=labels)
    gone = f'A person chose "{label_cell(labels)}", which is no longer a label.'
    note = history.doubt if history.is_conflict else gone
    return entry.as_read._replace(status="review", note=note)
