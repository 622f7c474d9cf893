"""What a review learns from its decisions: new guesses, what to ask next, and what is alike."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cached_property
from itertools import islice
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

from more_itertools import divide, interleave_longest, map_reduce

from coquina.batch.decision_events import Labels
from coquina.batch.decisions import Decisions
from coquina.batch.local import LOCAL_FEED, agreed, taught_by
from coquina.batch.reading import newest_of, newest_of_pairs
from coquina.labelling.lessons import Lesson
from coquina.labelling.review_items import Entry
from coquina.loop.items import UNSURE, unsure
from coquina.models.embedded import LocalModel, LocalModelUnavailable
from coquina.responsiveness import give_way
from coquina.tables.frames import cells_in, joined_text
from coquina.telemetry import log
from coquina_privacy import VaultError

if TYPE_CHECKING:
    from coquina.models.embedded.learner import Fit, Learner

# One for each digit key.
_OFFERED = 9
_STOPPING_SECONDS = 3
# Refits come after every decision at first, and then further apart.
_SLOWING, _LONGEST_STEP = 20, 10

# What a labelling takes at once is read whole. Of more, all clients' windows together hold less.
_WHOLE_ITEMS, _WINDOW_ITEMS, _WINDOW_CHARACTERS = LOCAL_FEED.block, 8000, 8_000_000
_SMALLEST_WINDOW = 1000
_DOUBTFUL_TO_STAY = 0.01
_OUTSIDERS_TO_READ = 50
_REPRODUCED = 0.95

_CONTRADICTED = "People gave similar rows another label: "


class Revision(NamedTuple):
    """What an undecided entry is to show in place of what it had when read. Its source stays."""

    labels: Labels
    status: str
    confidence: float | None
    note: str


class Background(NamedTuple):
    """What a client's entries do not say of their task. `is_listed` tells an entry's text."""

    lesson: Lesson
    decisions: Decisions
    is_listed: Callable[[str], bool]


class Learning:
    """Refits the embedded model on a review's decisions, in the background. Threads may share it.

    `entries` are in the order of their positions, and `decided` are the settled decisions so far.
    `background_of` and `on_refit` are called on the background thread, with no lock held: the
    second when `take` has something new. Only `wait` and `similar` block.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        decided: Mapping[Entry, Labels],
        background_of: Callable[[str | None], Background],
        on_refit: Callable[[], object],
    ) -> None:
        characters = sum(len(entry.text) for entry in entries)
        share = _WINDOW_ITEMS / len(entries) if len(entries) > _WHOLE_ITEMS else 1
        share = min(share, _WINDOW_CHARACTERS / (characters or 1))
        earlier = map_reduce(decided.items(), lambda pair: pair[0].client, reducefunc=dict)
        self._clients = {
            name: _Client(own, share, earlier.get(name, {}), background_of, self._tick)
            for name, own in map_reduce(entries, lambda entry: entry.client).items()
        }
        self._on_refit, self._revisions = on_refit, dict[Entry, Revision | None]()
        self._is_closed, self._changed = False, threading.Condition()
        self.order: Sequence[Entry] = ()
        """Entries to offer before others of their state, the most telling first.

        A refit replaces the whole sequence. Some in it may have been decided since.
        """
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def tell(self, entry: Entry, labels: Labels | None) -> None:
        """Note an entry's settled decision: None if it has none any more, or is in conflict."""
        with self._changed:
            self._clients[entry.client].tell(entry, labels)
            self._changed.notify_all()

    def wait(self, *, for_all: bool = False, seconds: float | None = None) -> None:
        """Return once no refit is due, or after `seconds`. `for_all` makes every decision count.

        Do not hold a lock that `on_refit` takes.
        """
        with self._changed:
            for client in self._clients.values() if for_all else ():
                client.want(len(client.decided))
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._is_closed or not self._next_due(), seconds)

    def take(self) -> dict[Entry, Revision | None]:
        """Return what has changed since the last call. None means: as it was read.

        A revision holds for whenever its entry is undecided, so keep that of a decided one too.
        """
        with self._changed:
            taken, self._revisions = self._revisions, {}
        return taken

    def suggestions(self, entry: Entry, first: Labels = ()) -> list[str]:
        """Return the labels in `first`, then the likeliest others, nine in all.

        Until the embedded model has read the entry, or without it, the commonest labels serve.
        """
        others = self._started(entry.client).likeliest(entry)
        return list(dict.fromkeys([*first, *others]))[: max(_OFFERED, len(first))]

    def similar(self, entry: Entry, count: int) -> list[Entry]:
        """Return up to `count` undecided entries of the same client, the most alike first.

        Without the embedded model, they are those that were given the same label.
        """
        client = self._started(entry.client)
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or client.learned)
        alike = (other for other in client.alike(entry) if other not in client.decided)
        return list(islice((other for other in alike if other is not entry), count))

    def close(self) -> None:
        """Stop the background work."""
        self._end()
        # The encoder must not be at work when Python exits. A download can be left.
        self._worker.join(_STOPPING_SECONDS)

    def _end(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _started(self, name: str | None) -> _Client:
        with self._changed:
            client = self._clients[name]
            client.wanted = client.wanted or _Request(0, 0)
            self._changed.notify_all()
        return client

    def _next_due(self) -> _Client | None:
        due = (client for client in self._clients.values() if client.wanted != client.learned)
        # Whoever has waited longest, so that a busy client cannot starve the others.
        return min(due, key=lambda client: client.refits, default=None)

    def _tick(self, done: int) -> None:
        give_way()
        if self._is_closed:
            raise CancelledError

    def _work(self) -> None:
        try:
            with suppress(CancelledError):
                while True:
                    self._refit_next()
        finally:
            self._end()

    def _refit_next(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._next_due())
            if self._is_closed or not (client := self._next_due()) or not client.wanted:
                raise CancelledError
            request, withdrawn, client.withdrawn = client.wanted, client.withdrawn, []
            decided = dict(islice(client.decided.items(), request.decisions))
        changes = client.refit(decided, withdrawn)
        order = list(interleave_longest(*(each.order for each in self._clients.values())))
        with self._changed:
            self._revisions |= changes
            self.order = order
        self._on_refit()
        with self._changed:
            client.learned = request
            self._changed.notify_all()


class _Request(NamedTuple):
    """A refit on a client's first `decisions`, as they are after so many withdrawals."""

    withdrawals: int
    decisions: int


class _Window(NamedTuple):
    """Some of a client's entries, as the model has read them, with each one's row there."""

    number: int
    learner: Learner
    rows: dict[Entry, int]
    relabels: bool


class _Client:
    """One client's decisions and model. `Learning` guards the first, and refits on one thread."""

    def __init__(
        self,
        entries: list[Entry],
        share: float,
        decided: dict[Entry, Labels],
        background_of: Callable[[str | None], Background],
        progress: Callable[[int], None],
    ) -> None:
        self._entries, self._background_of, self._progress = entries, background_of, progress
        self._size = max(round(share * len(entries)), _SMALLEST_WINDOW)
        # One label a text is all that it can learn.
        self._choices, self._learns = entries[0].choices, not entries[0].multi
        self.decided, self._at_first = decided, len(decided)
        self.withdrawn: list[Entry] = []
        self.wanted: _Request | None = None
        self.learned: _Request | None = None
        self.refits = self._withdrawals = self._left_unread = 0
        self.order: list[Entry] = []
        self._revisions: dict[Entry, Revision] = {}
        self._texts: dict[Entry, str] = {}
        self._state: tuple[_Window, Fit] | None = None
        self._is_unavailable = False
        self.want(len(decided))

    def tell(self, entry: Entry, labels: Labels | None) -> None:
        if self.decided.pop(entry, None) is not None:
            self._withdrawals += 1
            self.withdrawn.append(entry)
        if labels is not None:
            self.decided[entry] = labels
        # By the count alone, so that an undo leads back to the very fit that there was before.
        new = max(len(self.decided) - self._at_first, 0)
        self.want(len(self.decided) - new % min(1 + new // _SLOWING, _LONGEST_STEP))

    def want(self, count: int) -> None:
        if self._learns and (count or self.wanted):
            self.wanted = _Request(self._withdrawals, count)

    def likeliest(self, entry: Entry) -> list[str]:
        if (state := self._state) and (row := state[0].rows.get(entry)) is not None:
            scores = dict(zip(state[0].learner.names, state[1].scores[row], strict=True))
            return sorted(scores, key=lambda label: -scores[label])
        return self._commonest

    def alike(self, entry: Entry) -> list[Entry]:
        if not self._state:
            return [other for other in self._entries if other.given == entry.given]
        window, _ = self._state
        rows = window.learner.alike(self._texts.get(entry) or entry.thread.newest)
        ranks = {row: rank for rank, row in enumerate(rows)}
        found = (other for other, row in window.rows.items() if row in ranks)
        return sorted(found, key=lambda other: ranks[window.rows[other]])

    def refit(
        self, decided: dict[Entry, Labels], withdrawn: list[Entry]
    ) -> dict[Entry, Revision | None]:
        """Return the revisions that have changed."""
        self.refits += 1
        try:
            window = None if self._is_unavailable else self._window(decided, withdrawn)
        except LocalModelUnavailable as error:
            log.warning("This review will not learn from its decisions. %s", error)
            self._is_unavailable, window = True, None
        except VaultError:
            # Whoever decides next is told that it is away, and their decision tries again.
            window = None
        if window is None:
            return {}
        fit = window.learner.fit(self._taught(decided))
        self._state, changes = (window, fit), {}
        for entry, row in window.rows.items():
            self._progress(0)
            revision = _revision(window, fit, entry, row) if decided else None
            if revision != self._revisions.get(entry):
                changes[entry] = revision
                self._revisions.pop(entry, None)
                if revision:
                    self._revisions[entry] = revision
        self.order = self._order(window, fit, decided) if decided else []
        return changes

    @cached_property
    def _commonest(self) -> list[str]:
        counts = Counter(label for entry in self._entries for label in entry.given)
        return sorted(self._choices, key=lambda label: -counts[label])

    @cached_property
    def _parts(self) -> list[list[Entry]]:
        """In the order of the rows, as a labelling takes them."""
        in_order = sorted(self._entries, key=lambda entry: entry.rows[0])
        return [list(part) for part in divide(ceil(len(in_order) / self._size), in_order)]

    @cached_property
    def _background(self) -> Background:
        return self._background_of(self._entries[0].client)

    @cached_property
    def _elsewhere(self) -> list[tuple[str, str]]:
        """The task's decisions on other texts, which a labelling learns from too."""
        _, decisions, is_listed = self._background
        known = taught_by([decisions], self._choices) if self._learns else {}
        pairs = [(text, label) for text, label in known.items() if not is_listed(text)]
        return pairs if self._entries[0].whole_text else newest_of_pairs(pairs)

    def _taught(self, decided: Mapping[Entry, Labels]) -> dict[str, str]:
        own = [(self._texts[entry], labels[0]) for entry, labels in [*decided.items()][::-1]]
        return agreed(own + self._elsewhere)

    def _window(self, decided: dict[Entry, Labels], withdrawn: list[Entry]) -> _Window:
        """Stay on the same entries until few of them are doubtful."""
        self._reveal([*decided])
        now, parts = self._state[0] if self._state else None, self._parts
        number = now.number if now else 0
        for entry in withdrawn:
            number = min(number, sum(part[-1].rows[0] < entry.rows[0] for part in parts))
        if len(parts) > 1 and not withdrawn:
            busy = (n for n in range(number, len(parts)) if self._is_busy(parts[n], decided))
            number = next(busy, number)
        if now and now.number == number:
            unread = sum(self._texts[entry] not in now.learner.rows for entry in decided)
            if unread < self._left_unread + _OUTSIDERS_TO_READ:
                return now
        window = self._read(number, decided)
        self._left_unread = sum(self._texts[e] not in window.learner.rows for e in decided)
        return window

    def _is_busy(self, part: list[Entry], decided: Mapping[Entry, Labels]) -> bool:
        statuses = (self._revisions.get(e, e).status for e in part if e not in decided)
        return sum(status == "review" for status in statuses) > _DOUBTFUL_TO_STAY * len(part)

    def _read(self, number: int, decided: Mapping[Entry, Labels]) -> _Window:
        from coquina.models.embedded.learner import Learner

        part, (folder, examples) = self._parts[number], self._background.lesson
        self._reveal(part)
        try:
            model = LocalModel(folder)
        except ValueError as error:
            raise LocalModelUnavailable(str(error)) from None
        labeller = model.learn(self._choices, examples or (), self._progress)
        texts, taught = [self._texts[entry] for entry in part], self._taught(decided)
        learner = Learner(labeller, texts, taught, self._progress)
        rows = {entry: learner.rows[self._texts[entry]] for entry in part}
        labelled = [entry for entry in part if entry.given and entry.source != "human"]
        relabels = self._learns and all(entry.source == "local" for entry in labelled)
        if relabels and examples is None:
            # Examples that are not at hand may have taught it more than the labels' names do.
            fit = learner.fit(self._taught(dict(islice(decided.items(), self._at_first))))
            same = sum(e.given[0] in learner.labels_of(fit, rows[e]) for e in labelled)
            relabels = same >= _REPRODUCED * len(labelled)
        if not relabels:
            learner.heed({rows[entry]: entry.given[0] for entry in labelled})
        return _Window(number, learner, rows, relabels)

    def _reveal(self, entries: list[Entry]) -> None:
        """The model labelled the real texts, where the file may have tokens."""
        if new := [entry for entry in entries if entry not in self._texts]:
            rows = self._background.decisions.revealed([cells_in(entry.text) for entry in new])
            for entry, text in zip(new, map(joined_text, rows), strict=True):
                self._progress(0)
                self._texts[entry] = text if entry.whole_text else newest_of(text)

    def _order(self, window: _Window, fit: Fit, decided: Mapping[Entry, Labels]) -> list[Entry]:
        waiting = [entry for entry in window.rows if entry not in decided]
        if window.relabels:
            by_row = map_reduce(waiting, window.rows.__getitem__)
            return [e for row in window.learner.most_telling(fit, [*by_row]) for e in by_row[row]]
        # Its own doubtful entries come first, or the window would never move on.
        return sorted(waiting, key=lambda entry: entry.position) if len(self._parts) > 1 else []


def _revision(window: _Window, fit: Fit, entry: Entry, row: int) -> Revision | None:
    if entry.source == "human" or not entry.given:
        return None
    labels, status, confidence, note = was = Revision(
        entry.given, entry.status, entry.confidence, entry.note
    )
    # A doubt that came from elsewhere, such as a poor scan, is not the model's to lift.
    is_ours = status == "ok" or note.startswith(_CONTRADICTED)
    if window.relabels:
        guess = window.learner.guess(fit, row)
        # In hundredths, so that a refit leaves most rows alone.
        if confidence is None or int(guess.confidence * 100) != int(confidence * 100):
            confidence = int(guess.confidence * 100) / 100
        labels = (guess.label,)
        if is_ours or note.startswith(UNSURE):
            status, note = ("ok", "") if guess.sure else ("review", unsure(guess.reason))
    elif is_ours:
        other = window.learner.contradiction(fit, row, entry.given[0])
        status, note = ("review", f"{_CONTRADICTED}{other}.") if other else ("ok", "")
    return None if (now := Revision(labels, status, confidence, note)) == was else now
