"""One person's sitting over a review: what they are shown, and what they decide."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from hashlib import blake2b
from itertools import islice
from typing import Self, overload

from more_itertools import map_reduce

from coquina.batch.decision_events import Choice, Event, History, Labels
from coquina.errors import ConfigurationError
from coquina.labelling import audit
from coquina.labelling.corrections import reviewer_name
from coquina.labelling.options import listed
from coquina.labelling.review_items import Entry, Found, ReviewItem, ReviewProgress, State
from coquina.labelling.review_queue import STATES, ReviewQueue
from coquina.labelling.review_search import decided_by
from coquina.responsiveness import somebody_waits
from coquina_privacy import VaultError

# An audit that came last would be left undone whenever the doubtful rows are not finished.
_AUDIT_EVERY = 4
_CHECKED_AHEAD = 32


class Review:
    """One person's sitting, from `Workspace.review`. Threads may share it.

    A decision replaces only what this sitting was last shown of the item by `next`, `open`,
    `find`, `similar` or `undo`. If somebody has chosen otherwise since, that makes a conflict.
    """

    def __init__(self, queue: ReviewQueue, reviewer: str) -> None:
        self.reviewer = reviewer
        """The name that this sitting's decisions are saved under."""
        self.path = queue.source.name
        """The file under review."""
        self.notices = queue.source.notices
        """What was left out, in words."""
        self.items: Sequence[ReviewItem] = _Items(queue)
        """Every item as it is now, in the order of doubt that they had at the start.

        Reading one here does not count as being shown it. Use `open` for that.
        """
        self._queue, self._lease = queue, queue.new_lease()
        self._shown: dict[Entry, ReviewItem] = {}
        self._skipped: set[Entry] = set()
        self._made: list[dict[Entry, str]] = []
        self._saved_ids: set[str] = set()
        self._offered: Entry | None = None
        self._opened: Entry | None = None
        self._offers, self._keeps_itself_alive = 0, False
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.leave()

    def as_reviewer(self, name: str) -> Review:
        """Begin another sitting on the same rows, with its own item in hand and its own undo.

        Two sittings under one name are still two people.
        """
        self._check_open()
        return Review(self._queue, reviewer_name(name))

    def next(self, *, wait: bool = True) -> ReviewItem | None:
        """Return the most useful item that is undecided and nobody else holds, or None.

        Conflicts come first, then the doubtful items with any audit's among them, then the rest.
        It is the same item until that is decided or skipped, and nobody else is offered it.
        If the embedded model is due to learn from the decisions, it will `wait` for that, so that
        the same decisions always lead to the same items.
        """
        self._check_open()
        self._queue.follow_learning(wait=wait)
        with self._working():
            self._lease.renew()
            entry = self._offered
            if not (entry and entry is self._lease.entry and self._is_undecided(entry)):
                entry = self._take_next()
            return self._hand(entry) if entry else None

    def skip(self, item: ReviewItem) -> None:
        """Leave the item to others. `next` passes over it until `unskip` is called."""
        with self._working():
            self._skipped.add(entry := self._entry_of(item))
            if entry is self._lease.entry:
                self._offered = None
                self._lease.release()

    def unskip(self) -> None:
        """Let `next` offer again what this sitting has skipped."""
        with self._working():
            self._skipped.clear()

    def open(self, position: int, *, hold: bool = False) -> ReviewItem:
        """Return the item at this position as the vault has it now, even if somebody holds it.

        With `hold`, an undecided item that is free becomes the one in hand, as if `next` gave it.
        """
        entries = self._queue.entries
        if not (isinstance(position, int) and 0 <= position < len(entries)):
            raise ConfigurationError("This review has no item at that position.")
        with self._working():
            if self._is_undecided(entries[position]) and hold:
                self._hold([entries[position]])
            return self._hand(entries[position])

    def is_held(self, item: ReviewItem) -> bool:
        """Say whether another sitting, in any process, has the item in hand."""
        entry = self._entry_of(item)
        return entry.key.hex() in self._lease.held(entry.client)

    def decide(self, item: ReviewItem, label: str | Sequence[str], *, id: str = "") -> None:
        """Save a label for the item, or a list of them if it is `multi`.

        The decision is in the vault on return, and holds in later labellings. A request that is
        sent twice with one `id` is saved once, so give each decision a new random one.
        Raises `ConfigurationError` for what is not one of the item's `choices`.
        """
        entry = self._entry_of(item)
        self._save({entry: _checked(entry, label)}, id)

    def decide_all(
        self, items: Iterable[ReviewItem], label: str | Sequence[str] | None = None, *, id: str = ""
    ) -> None:
        """Give the items one label, or without it accept the label that each was shown with.

        One `undo` takes it all back. If the label does not fit every item, nothing is saved. Each
        client's items are saved in one transaction.
        """
        with self._working():
            entries = map(self._entry_of, items)
            self._save(
                {e: self._accepted(e) if label is None else _checked(e, label) for e in entries}, id
            )

    def undo(self) -> ReviewItem | None:
        """Take back this sitting's last decision, and return its item. None if there is none.

        What it had replaced holds again, and nobody else's decision is touched. After
        `decide_all`, it returns the first of the items.
        """
        with self._working():
            if not self._made:
                return None
            made = self._made[-1]
            for client, own in map_reduce(made, lambda entry: entry.client).items():
                pairs = [(entry.subject, made[entry]) for entry in own]
                self._queue.decisions[client].undo(pairs, reviewer=self.reviewer)
            self._made.pop()
            now = datetime.now(UTC)
            undos = {
                entry: Event(f"undo {id}", now, self.reviewer, None, undoes=id)
                for entry, id in made.items()
            }
            self._note(undos)
            self._skipped -= made.keys()
            first = next(iter(made))
            if self._queue.state_of(first) != "decided":
                with suppress(VaultError):
                    self._hold([first])
            return self._hand(first)

    def find(
        self,
        text: str = "",
        *,
        label: str | None = None,
        status: State | None = None,
        client: str | None = None,
        reviewer: str | None = None,
        since: date | None = None,
        until: date | None = None,
        offset: int = 0,
        limit: int = 50,
    ) -> Found:
        """Return one page of the items that match all that is given, in the order of `items`.

        Each word of `text` must be in the item's text, id or shown cells, whatever the case and
        accents. `status` is one of the values of `ReviewItem.state`. `reviewer`, `since` and
        `until` go by the decisions that stand. A date includes that whole day, in local time.
        """
        if status and status not in STATES:
            raise ConfigurationError(f"`status` is one of: {', '.join(STATES)}.")
        if offset < 0 or limit < 0:
            raise ConfigurationError("`offset` and `limit` cannot be negative.")
        queue, entries = self._queue, self._queue.entries
        found = queue.search.positions(text)
        if reviewer or since or until:
            fits, histories = decided_by(reviewer, since, until), queue.histories().items()
            decided = {e.position for e, history in histories if any(map(fits, history.standing))}
            found = [at for at in found if at in decided]
        if status:
            found = queue.among(found, status)
        if client:
            found = [at for at in found if entries[at].client == client]
        if label:
            found = queue.having(found, label)
        return Found(len(found), self._list(entries[at] for at in found[offset : offset + limit]))

    def history(self, item: ReviewItem) -> list[Event]:
        """Return every decision and undo on the item, oldest first, as the vault has them now."""
        entry = self._entry_of(item)
        (history,) = self._queue.decisions[entry.client].histories([entry.subject])
        return list(history.events)

    def similar(self, item: ReviewItem, count: int = 20) -> list[ReviewItem]:
        """Return up to `count` undecided items of the same client, the most alike first.

        They are for `decide_all`, so it leaves out those that need a look of their own: an
        audit's, conflicts, and those that somebody holds.
        """
        queue, entry = self._queue, self._entry_of(item)
        alike, held = queue.learning.similar(entry, 2 * count), self._lease.held(entry.client)
        plain = (e for e in alike if queue.state_of(e) not in ("audit", "conflict", "decided"))
        return self._list(islice((e for e in plain if e.key.hex() not in held), count))

    def suggestions(self, item: ReviewItem) -> list[str]:
        """Return the item's labels, then the likeliest others, nine in all.

        The first call starts the embedded model in the background, which may download it. Until
        it has ranked an item, the commonest labels come first.
        """
        entry = self._entry_of(item)
        chosen = (label for side in item.history.sides for label in side.labels or ())
        first = dict.fromkeys(label for label in (*item.labels, *chosen) if label in entry.choices)
        return self._queue.learning.suggestions(entry, tuple(first))

    def accuracy(self) -> dict[str | None, audit.Accuracy]:
        """Return how right each client's `ok` rows are, going by the audit's decisions so far."""
        histories = map_reduce(self._queue.histories().items(), lambda pair: pair[0].client)
        return {
            client: self._queue.audits[client].accuracy(own for _, own in histories.get(client, ()))
            for client in self.clients
        }

    def keep_alive(self) -> None:
        """Say that the person is still there, so that they keep the item in hand.

        It is for a sitting that stands for somebody elsewhere, such as a browser. Once it has been
        called, the item comes free unless it is called again well within `lease_seconds`. A
        sitting that never calls it keeps its item for as long as the review is open.
        """
        with self._working():
            self._keeps_itself_alive = True
            self._lease.renew()

    def leave(self) -> None:
        """Free the item in hand for others. The sitting can go on afterwards, with its undo."""
        with self._lock, self._queue.at_work(), suppress(VaultError):
            self._offered = None
            self._lease.release()

    @property
    def clients(self) -> list[str | None]:
        """Whose rows are under review. None stands for rows with no client."""
        return sorted(self._queue.decisions, key=lambda client: client or "")

    @property
    def labels(self) -> list[str]:
        """The labels of all the clients."""
        return self._queue.labels

    @property
    def reviewers(self) -> list[str]:
        """The people whose decisions on these rows stand."""
        histories = self._queue.histories().values()
        return sorted({event.reviewer for own in histories for event in own.standing} - {""})

    @property
    def decisions_made(self) -> int:
        """How many items were decided in this sitting, less those undone."""
        return len({entry for made in list(self._made) for entry in made})

    @property
    def skipped(self) -> int:
        """How many of the items that this sitting skipped are still undecided."""
        return sum(self._queue.state_of(entry) != "decided" for entry in list(self._skipped))

    @property
    def progress(self) -> ReviewProgress:
        """How far the rows are decided. Another process's decisions count within seconds."""
        return self._queue.progress

    @property
    def settled_by_learning(self) -> int:
        """How many rows that were doubtful when the review was opened the model is now sure of."""
        return self._queue.learned_rows

    @property
    def is_behind(self) -> bool:
        """Whether the file still lacks a decision. A large one is written every few seconds."""
        return self._queue.source.is_behind

    @property
    def problem(self) -> str:
        """Why the file cannot be written, or "" if nothing is wrong."""
        return self._queue.source.problem

    def _check_open(self) -> None:
        if self._queue.closed.is_set():
            raise ConfigurationError("This review has ended. Use it inside its `with` block.")

    @contextmanager
    def _working(self) -> Iterator[None]:
        with somebody_waits(), self._lock, self._queue.at_work():
            self._check_open()
            yield

    def _entry_of(self, item: ReviewItem) -> Entry:
        self._check_open()
        at = item.position if isinstance(item, ReviewItem) else None
        if at is None or item.entry not in self._queue.entries[at : at + 1]:
            raise ConfigurationError("That is not an item of this review. Take one from `next()`.")
        return item.entry

    def _is_undecided(self, entry: Entry) -> bool:
        self._queue.refresh([entry])
        return self._queue.state_of(entry) != "decided"

    def _take_next(self) -> Entry | None:
        def offers() -> Iterator[Entry]:
            found = self._queue.offers(audit_first=self._offers % _AUDIT_EVERY == 0)
            return (entry for entry in found if entry not in self._skipped)

        self._offers += 1
        # In this order, since whoever held it before saved their decision and then let go.
        while (entry := self._hold(offers())) and not self._is_undecided(entry):
            self._queue.refresh(islice(offers(), _CHECKED_AHEAD))
        return entry

    def _hold(self, wanted: Iterable[Entry]) -> Entry | None:
        self._queue.tended.add(self._tend)
        self._offered = self._lease.take(wanted)
        return self._offered

    def _tend(self) -> None:
        with self._lock:
            if self._queue.closed.is_set() or self._offered is None:
                self._lease.release()
            elif not self._keeps_itself_alive:
                self._lease.renew()
            if self._lease.entry is None:
                self._queue.tended.discard(self._tend)

    def _show(self, entry: Entry) -> ReviewItem:
        now = self.items[entry.position]
        item = self._shown.setdefault(entry, now)
        item.standing = now.standing
        return item

    def _hand(self, entry: Entry) -> ReviewItem:
        self._opened = entry
        return self._show(entry)

    def _list(self, entries: Iterable[Entry]) -> list[ReviewItem]:
        with self._working():
            # A person who decides the item in hand goes by that, whatever a list beside it says.
            in_hand = self._offered, self._opened
            return [self.items[e.position] if e in in_hand else self._show(e) for e in entries]

    def _accepted(self, entry: Entry) -> Labels:
        item = self._shown.get(entry)
        if item is None or item.is_conflict or item.status == "failed":
            raise ConfigurationError(
                "Only a label that was shown can be accepted, and not that of a failed item or a "
                "conflict. Give a `label`."
            )
        return _checked(entry, item.labels)

    def _save(self, chosen: dict[Entry, Labels], request: str) -> None:
        with self._working():
            request, made = request or secrets.token_hex(16), dict[Entry, str]()
            every = {e: self._choice(e, labels, request) for e, labels in chosen.items()}
            choices = {e: c for e, c in every.items() if c.id not in self._saved_ids}
            for client, own in map_reduce(choices, lambda entry: entry.client).items():
                self._queue.decisions[client].add([choices[e] for e in own], reviewer=self.reviewer)
                if not made:
                    self._made.append(made)
                made |= {entry: choices[entry].id for entry in own}
                self._saved_ids.update(made.values())
                self._note({entry: self._event(choices[entry]) for entry in own})

    def _choice(self, entry: Entry, labels: Labels, request: str) -> Choice:
        item, draw = self._shown.get(entry), self._queue.standing(entry).draw
        saw = entry.given if draw else item.labels if item else None
        seen = [event.id for event in item.history.standing] if item else []
        # Of the item and labels too, so that an id which is used again loses no decision.
        content = ascii([request, self.reviewer, entry.key, labels]).encode()
        id, about = blake2b(content, digest_size=8).hexdigest(), self._queue.source.about(entry)
        return Choice(entry.subject, labels, saw, seen, about, draw is not None, id, draw)

    def _event(self, choice: Choice) -> Event:
        saw = None if choice.saw is None else tuple(choice.saw)
        made = choice.id, datetime.now(UTC), self.reviewer, tuple(choice.labels)
        return Event(*made, saw, tuple(choice.seen), is_audit=choice.is_audit, draw=choice.draw)

    def _note(self, saved: dict[Entry, Event]) -> None:
        """The person knows of their own events, but not of any that came in between."""
        for entry, event in saved.items():
            known = self._shown[entry].history.events if entry in self._shown else ()
            self._show(entry).standing = self._queue.judged(entry, History((*known, event)))
        if self._offered in saved:
            self._offered = None
        self._queue.refresh(saved, saved)


class _Items(Sequence[ReviewItem]):
    def __init__(self, queue: ReviewQueue) -> None:
        self._queue = queue

    def __len__(self) -> int:
        return len(self._queue.entries)

    @overload
    def __getitem__(self, at: int) -> ReviewItem: ...
    @overload
    def __getitem__(self, at: slice) -> list[ReviewItem]: ...
    def __getitem__(self, at: int | slice) -> ReviewItem | list[ReviewItem]:
        if isinstance(at, slice):
            return [self[one] for one in range(len(self))[at]]
        entry = self._queue.entries[at]
        return ReviewItem(entry, self._queue.standing(entry), self._queue.source.columns)


def _checked(entry: Entry, label: str | Sequence[str]) -> Labels:
    chosen = listed(label)
    if label is None or not entry.fits(chosen):
        many = "any" if entry.multi else "one"
        raise ConfigurationError(f"Choose {many} of the labels: {', '.join(entry.choices)}.")
    return tuple(name for name in entry.choices if name in chosen)
