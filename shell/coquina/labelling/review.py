"""A review: the rows of an output in order of doubt, and what a person decides about them."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from math import inf, isnan
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from more_itertools import map_reduce

from coquina.batch.columns import label_cell
from coquina.batch.decision_events import Decision
from coquina.errors import ConfigurationError, counted
from coquina.labelling.corrections import decisions_on, reviewer_name
from coquina.labelling.edits import LabelledFile, identify, under_key
from coquina.labelling.ledger import Ledger, row_digest, stamp_of
from coquina.labelling.options import OutputOptions, Storage, listed, refuse_unknown
from coquina.labelling.rewriting import (
    Labels,
    Rewriter,
    RewriteSchedule,
    Shown,
    refuse_rich_workbook,
    refuse_titled,
)
from coquina.loop.prompts import checked_client
from coquina.models.embedded import LocalModel
from coquina.models.embedded.files import LocalModelUnavailable
from coquina.tables import TableError, read_table
from coquina_privacy.vault.work import work_began, working

if TYPE_CHECKING:
    from coquina.models.embedded.student import Halves
    from coquina_privacy import Vault

# Up to here, rewriting the file is too quick for a person to notice.
_SMALL_ROWS, _SMALL_BYTES = 2000, 2_000_000
# A text that more rows share is nobody's own.
_MOST_ROWS_INDEXED = 10
# One for each digit key.
_OFFERED = 9
_AHEAD, _NEARLY_DUE = 100, 30
_MOST_TAUGHT = 800
_MOST_CHARACTERS = 2000
_STOPPING_SECONDS = 3


class FileBehind(TableError):
    """A review's decisions are saved, but could not be written into its file."""


@dataclass(slots=True, eq=False)
class ReviewItem:
    """One client's text, however many rows hold it. Change it only through `Review.decide`.

    `given`, `status`, `source`, `confidence` and `note` are those of its most doubtful row, as
    the file was read. `choices` are the labels with their descriptions, `rows` its data rows
    counted from 1, and `position` its place in `Review.items`.
    """

    client: str | None
    text: str = field(repr=False)
    choices: dict[str, str] = field(repr=False)
    multi: bool
    given: Labels
    status: str
    source: str
    confidence: float | None
    note: str = field(repr=False)
    rows: list[int]
    decided: Labels | None = None
    position: int = 0

    @property
    def labels(self) -> Labels:
        """The labels that a person decided on, or else those that it was given."""
        return self.given if self.decided is None else self.decided

    @property
    def label(self) -> str | list[str] | None:
        """Its label now, or None if it has none. With `multi`, a list."""
        return list(self.labels) if self.multi else next(iter(self.labels), None)

    @property
    def is_flagged(self) -> bool:
        """Whether its status was `review` or `failed` when the file was read."""
        return self.status != "ok"


class ReviewProgress(NamedTuple):
    """Counts of rows: all, the decided, those flagged as doubtful, and the decided among those."""

    rows: int
    decided: int
    flagged: int
    flagged_decided: int


class _Change(NamedTuple):
    """What undoing needs. The vault's decision may name a label that this file lacks."""

    item: ReviewItem
    shown: Labels | None
    saved: Decision | None


class Review:
    """One person's sitting over one file, from `Workspace.review`. Threads may share it.

    `items` are in order of doubt, and keep their places. `notices` say what was left out.
    """

    def __init__(
        self,
        path: str,
        items: list[ReviewItem],
        saved: _SavedDecisions,
        schedule: RewriteSchedule,
        notices: list[str],
    ) -> None:
        self.path, self.items, self.notices = path, sorted(items, key=_rank), notices
        for position, item in enumerate(self.items):
            item.position = position
        self._saved, self._schedule = saved, schedule
        self._decided = {item for item in items if item.decided is not None}
        self._rows = _count_rows(items)
        self._flagged_rows = _count_rows(item for item in items if item.is_flagged)
        self._first_open, self._is_closed = 0, False
        self._suggestions: _Suggestions | None = None
        self._changes: list[_Change] = []
        self._lock = threading.Lock()
        schedule.update({n: Shown(item.labels) for item in self._decided for n in item.rows})

    def next(self, start: int = 0) -> ReviewItem | None:
        """Return the most doubtful undecided item, or None when none is left.

        It is the same item until that is decided. To skip one, pass `start=item.position + 1`.
        """
        with self._lock:
            for position in range(max(start, self._first_open), len(self.items)):
                if self.items[position].decided is None:
                    return self.items[position]
                if position == self._first_open:
                    self._first_open += 1
        return None

    def decide(self, item: ReviewItem, label: str | Sequence[str]) -> None:
        """Save a label for the item, or a list of them if it is `multi`.

        The decision is in the vault on return. It holds for every row with this text and client,
        and in later labellings. Raises `ConfigurationError` for what is not one of its `choices`.
        """
        if (
            not isinstance(item, ReviewItem)
            or item not in self.items[item.position : item.position + 1]
        ):
            raise ConfigurationError("That is not an item of this review. Take one from `next()`.")
        chosen = listed(label)
        if label is None or not _fits(item, chosen):
            many = "any" if item.multi else "one"
            raise ConfigurationError(f"Choose {many} of the labels: {', '.join(item.choices)}.")
        labels = tuple(name for name in item.choices if name in chosen)
        with self._changing():
            self._changes.append(_Change(item, item.decided, self._saved.decide(item, labels)))
            self._show(item, labels)

    def undo(self) -> ReviewItem | None:
        """Take back the last decision of this sitting, and return its item. None if there is none.

        Any decision that it had replaced holds again.
        """
        with self._changing():
            if not self._changes:
                return None
            item, shown, saved = self._changes[-1]
            self._saved.restore(item, saved)
            self._changes.pop()
            self._first_open = min(self._first_open, item.position)
            self._show(item, shown)
        return item

    def suggestions(self, item: ReviewItem) -> list[str]:
        """Return the item's labels, then the likeliest others, nine in all.

        The first call starts the embedded model in the background, which may download it. Until
        it has ranked an item, the commonest labels come first.
        """
        if self._suggestions is None:
            with self._changing():
                self._suggestions = self._suggestions or _Suggestions(self.items)
        return self._suggestions.at(item.position)

    @property
    def decisions_made(self) -> int:
        """How many items were decided in this sitting, less those undone."""
        return len({change.item for change in self._changes})

    @property
    def progress(self) -> ReviewProgress:
        """How far the file is decided, in this sitting and before it."""
        decided = list(self._decided)
        flagged = _count_rows(item for item in decided if item.is_flagged)
        return ReviewProgress(self._rows, _count_rows(decided), self._flagged_rows, flagged)

    @property
    def is_behind(self) -> bool:
        """Whether the file still lacks a decision. A large one is written every few seconds."""
        return self._schedule.is_behind

    @property
    def problem(self) -> str:
        """Why the file cannot be written, or "" if nothing is wrong."""
        return self._schedule.problem

    def close(self) -> None:
        """Write the file for the last time. Leaving the `with` block does it."""
        with self._lock:
            self._is_closed = True
            self._schedule.close()
        if self._suggestions:
            self._suggestions.close()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            if self._is_closed:
                raise ConfigurationError("This review has ended. Use it inside its `with` block.")
            yield

    def _show(self, item: ReviewItem, labels: Labels | None) -> None:
        item.decided = labels
        if labels is None:
            self._decided.discard(item)
        else:
            self._decided.add(item)
        self._schedule.update(dict.fromkeys(item.rows, None if labels is None else Shown(labels)))


@contextmanager
def open_review(storage: Storage, path: str, options: OutputOptions) -> Iterator[Review]:
    """Refuses a file whose review could lose somebody's work."""
    refuse_unknown(options, OutputOptions)
    reviewer, client = reviewer_name(options.get("reviewer")), checked_client(options.get("client"))
    vault = storage.existing_vault()
    if not (stamp := stamp_of(path)):
        raise ConfigurationError(f"{path} is not a file. Name an output of `coquina classify`.")
    refuse_rich_workbook(path)
    is_light, ledger = Path(path).stat().st_size <= _SMALL_BYTES, Ledger(vault)
    with read_table(path, columns=["label", "status", *listed(options.get("column"))]) as table:
        refuse_titled(table)
        file = _whole_file(ledger, identify(ledger, table, path, options), storage, options)
        items, saved = _read_items(file), _SavedDecisions(vault, file, reviewer)
        saved.load_into(items)
        _refuse_edits(path, file, items)
        rewriter = Rewriter(path, stamp, file, ledger)
        if file.comparison.edits:
            rewriter.remember({})
        notices = []
        if left_out := len(table) - _count_rows(items):
            rows = counted(left_out, "row")
            notices.append(f"Left out: {rows} with no text, or no labels to choose from.")
        items = [item for item in items if client in (item.client, None)]
        schedule = RewriteSchedule(rewriter, at_once=is_light and len(table) <= _SMALL_ROWS)
        with closing(Review(path, items, saved, schedule, notices)) as review:
            yield review
    if review.problem:
        raise FileBehind(review.problem)


def _whole_file(
    ledger: Ledger, found: LabelledFile, storage: Storage, options: OutputOptions
) -> LabelledFile:
    """Every client's rows are rewritten and recorded, even if only one's are reviewed."""
    written, table = found.written, found.table
    everyone = under_key(ledger.file_of(written), storage, options)
    parts = {
        name: replace(part, text_columns=written.text_columns) for name, part in everyone.items()
    }
    file = found.with_parts(parts)
    if missing := [written.results[n] for n in ("status", "source") if n not in file.results]:
        raise ConfigurationError(
            f'{table.name} has lost its column "{missing[0]}", which marks decisions. Put it back.'
        )
    return file


def _refuse_edits(path: str, file: LabelledFile, items: list[ReviewItem]) -> None:
    if file.strays:
        raise ConfigurationError(
            f"{path} has {counted(len(file.strays), 'edited row')} of a client that its job did "
            f"not label, from data row {file.strays[0].number}. Undo the edit."
        )
    # A review that was killed between the file and the ledger leaves rows that look edited.
    taken = {n: label_cell(i.decided) for i in items if i.decided is not None for n in i.rows}
    untaken = [edit for edit in file.comparison.edits if taken.get(edit.number) != edit.mark.label]
    if not untaken:
        return
    advice = f"Take the labels with `coquina correct {path}` first."
    if not any(edit.can_be_taken for edit in untaken):
        advice = "`coquina correct` cannot take a row whose text is new or empty: undo the edit."
    raise ConfigurationError(
        f"{path} has {counted(len(untaken), 'edited row')}, from data row {untaken[0].number}. "
        + advice
    )


def _read_items(file: LabelledFile) -> list[ReviewItem]:
    @cache
    def known_labels(cell: str, client: str | None) -> Labels:
        return tuple(n for n in file.labels_in(cell, client) if n in file.parts[client].labels)

    items: dict[tuple[str | None, bytes], ReviewItem] = {}
    for number, row in enumerate(file.table.rows(), 1):
        if number not in file.lines or not (text := file.text_of(row)):
            continue
        client, digest, mark = file.lines[number]
        part, confidence = file.parts[client], _number(file.cell(row, "confidence"))
        given, note = known_labels(mark.label, client), file.cell(row, "note")
        cells = given, mark.status, mark.source, confidence, note
        item = ReviewItem(client, text, part.labels, part.multi, *cells, [])
        first = items.setdefault((client, digest), item)
        first.rows.append(number)
        if first is not item and _rank(item) < _rank(first):
            first.given, first.status, first.source, first.confidence, first.note = cells
    return list(items.values())


@lru_cache(maxsize=4096)
def _number(cell: str) -> float | None:
    try:
        # Some spreadsheets save a decimal comma.
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return None if isnan(number) or abs(number) == inf else number


def _rank(item: ReviewItem) -> tuple[bool, bool, float]:
    """Lowest for the most doubtful."""
    # No confidence is the worst sign in a flagged row, and no sign at all in another. A
    # person's row that is undecided has lost its decision.
    unmeasured = -inf if item.is_flagged or item.source == "human" else inf
    confidence = unmeasured if item.confidence is None else item.confidence
    return item.decided is not None, not item.is_flagged, confidence


def _fits(item: ReviewItem, labels: Sequence[str]) -> bool:
    return all(label in item.choices for label in labels) and (item.multi or len(labels) == 1)


def _count_rows(items: Iterable[ReviewItem]) -> int:
    return sum(len(item.rows) for item in items)


class _SavedDecisions:
    """All that a review reads from the vault, and writes to it."""

    def __init__(self, vault: Vault, file: LabelledFile, reviewer: str) -> None:
        self._file, self._reviewer, self._began = file, reviewer, work_began()
        self._decisions = {name: decisions_on(vault, part) for name, part in file.parts.items()}

    def load_into(self, items: Sequence[ReviewItem]) -> None:
        for client, own in map_reduce(items, lambda item: item.client).items():
            saved = {row_digest(d.text): d.labels for d in self._decisions[client].export()}
            if not saved:
                continue
            for item, text in zip(own, self._real_texts(own), strict=True):
                digest = self._file.lines[item.rows[0]].digest
                labels = saved.get(digest if text == item.text else row_digest(text))
                if labels is not None and _fits(item, labels):
                    item.decided = labels

    def decide(self, item: ReviewItem, labels: Labels) -> Decision | None:
        """Return the decision that this one replaces."""
        (text,) = self._real_texts([item])
        (earlier,) = self._decisions[item.client].find([text])
        self._record(item, text, labels, self._reviewer)
        return earlier

    def restore(self, item: ReviewItem, earlier: Decision | None) -> None:
        (text,) = self._real_texts([item])
        if earlier:
            self._record(item, text, earlier.labels, earlier.reviewer)
        else:
            self._decisions[item.client].withdraw([text])

    def _record(self, item: ReviewItem, text: str, labels: Labels, reviewer: str) -> None:
        rows = map(self._file.table.row, item.rows[:_MOST_ROWS_INDEXED])
        about = [list(map(self._file.others_in, rows))]
        # A review still shows the rows of somebody who was erased since it opened.
        with working(self._began):
            self._decisions[item.client].record([(text, labels)], about, reviewer=reviewer)

    def _real_texts(self, items: Sequence[ReviewItem]) -> list[str]:
        return self._decisions[items[0].client].revealed([item.text for item in items])


class _Suggestions:
    """Until the embedded model has ranked an item, or without it, the commonest labels serve."""

    def __init__(self, items: Sequence[ReviewItem]) -> None:
        self._items = items
        self._by_client = map_reduce(items, lambda item: item.client)
        self._counts: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for (client, labels), count in Counter((i.client, i.given) for i in items).items():
            self._counts[client].update(dict.fromkeys(labels, count))
        self._ranked: dict[ReviewItem, list[str]] = {}
        self._meanings: dict[ReviewItem, Halves] = {}
        self._position, self._closed = 0, False
        self._due = threading.Event()
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._due.set()
        self._worker.start()

    def at(self, position: int) -> list[str]:
        """The item's own labels, then the likeliest others."""
        item = self._items[position]
        if any(one not in self._ranked for one in self._items[position : position + _NEARLY_DUE]):
            self._position = position
            self._due.set()
        counts, own = self._counts[item.client], item.labels
        others = self._ranked.get(item) or sorted(item.choices, key=lambda label: -counts[label])
        return list(dict.fromkeys([*own, *others]))[: max(_OFFERED, len(own))]

    def close(self) -> None:
        self._closed = True
        self._due.set()
        # The encoder must not be at work when Python exits. A download can be left.
        self._worker.join(_STOPPING_SECONDS)

    def _stop_if_closed(self, done: int = 0) -> None:
        if self._closed:
            raise CancelledError

    def _work(self) -> None:
        with suppress(LocalModelUnavailable, CancelledError):
            while self._due.wait():
                self._due.clear()
                self._stop_if_closed()
                coming = self._items[self._position : self._position + _AHEAD]
                if all(item in self._ranked for item in coming[:_NEARLY_DUE]):
                    continue
                for client, asked in map_reduce(coming, lambda item: item.client).items():
                    self._rank(client, asked)

    def _rank(self, client: str | None, asked: list[ReviewItem]) -> None:
        import numpy as np

        from coquina.models.embedded.student import Student, anchors, meanings

        encoder, labels = LocalModel().encoder(), asked[0].choices
        names, taught = list(labels), self._examples(client)
        items = list(dict.fromkeys([*asked, *taught]))
        texts = {item: item.text[:_MOST_CHARACTERS] for item in items}
        if unread := [item for item in items if item not in self._meanings]:
            found = meanings(encoder, [texts[item] for item in unread], self._stop_if_closed)
            self._meanings.update(zip(unread, found, strict=True))
        known = np.array([self._meanings[item] for item in items])
        student = Student(anchors(encoder, labels), [*texts.values()], known, self._stop_if_closed)
        student.learn({n: names.index(taught[i]) for n, i in enumerate(items) if i in taught})
        for item, scores in zip(asked, student.scores(np.arange(len(asked))), strict=True):
            self._ranked[item] = [names[index] for index in np.argsort(-scores)[:_OFFERED]]

    def _examples(self, client: str | None) -> dict[ReviewItem, str]:
        """Decisions, then an even spread of all rows, since a label may have only doubtful ones."""
        own = self._by_client[client]
        decided = [item for item in own if item.decided][: _MOST_TAUGHT // 2]
        chosen = [*decided, *own[:: len(own) // _MOST_TAUGHT + 1]]
        return {item: item.labels[0] for item in chosen if item.labels}
