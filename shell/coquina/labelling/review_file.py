"""An output file as the source of a review's rows, and as the place where its decisions go."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import cache, lru_cache
from math import inf, isnan
from typing import TYPE_CHECKING

from coquina.batch.decision_events import Labels
from coquina.batch.decisions import Decisions
from coquina.errors import counted
from coquina.labelling.audit import checked_share
from coquina.labelling.corrections import reviewer_name
from coquina.labelling.edits import LabelledFile
from coquina.labelling.ledger import DIGEST_BYTES, decisions_on
from coquina.labelling.lessons import Lesson, lesson_of
from coquina.labelling.options import ReviewOptions, Storage, listed, refuse_unknown
from coquina.labelling.review import Review
from coquina.labelling.review_items import Entry
from coquina.labelling.review_leases import checked_seconds
from coquina.labelling.review_queue import ReviewQueue
from coquina.labelling.review_search import ticket_digest
from coquina.labelling.rewriting import RewriteSchedule, Shown, rewriting
from coquina.loop.prompts import checked_client
from coquina.models.embedded import LocalModel, LocalModelUnavailable
from coquina.models.embedded.files import is_downloaded
from coquina.responsiveness import long_lived
from coquina.tables import TableError
from coquina.tables.frames import with_lengths
from coquina_privacy import Masker

if TYPE_CHECKING:
    from coquina_privacy import Vault

# A text that more rows share is nobody's own.
_MOST_ROWS_INDEXED = 10
_MANY_ENTRIES = 20_000


class FileBehind(TableError):
    """A review's decisions are saved, but could not be written into its file."""


@contextmanager
def open_review(storage: Storage, path: str, options: ReviewOptions) -> Iterator[Review]:
    """Refuses a file whose review could lose somebody's work."""
    refuse_unknown(options, ReviewOptions)
    reviewer, client = reviewer_name(options.get("reviewer")), checked_client(options.get("client"))
    share = checked_share(options.get("audit_share"))
    seconds = checked_seconds(options.get("lease_seconds"))
    with rewriting(storage, path, options) as schedule:
        file, vault = schedule.file, storage.vault
        shown = list(dict.fromkeys(file.table.columns(listed(options.get("show")))))
        source = _FileSource(path, file, vault, schedule, client, shown)
        if is_large := len(source.entries) > _MANY_ENTRIES:
            _load_models(file)
        queue = ReviewQueue(vault, source, audit_share=share, lease_seconds=seconds)
        with (
            long_lived() if is_large else nullcontext(),
            closing(queue),
            Review(queue, reviewer) as review,
        ):
            yield review
            queue.finish_learning()
    if schedule.problem:
        raise FileBehind(schedule.problem)


class _FileSource:
    """One client's rows of a file, or with None all of them."""

    def __init__(
        self,
        path: str,
        file: LabelledFile,
        vault: Vault,
        schedule: RewriteSchedule,
        client: str | None,
        shown: Sequence[int],
    ) -> None:
        self.name, self._file, self._vault, self._schedule = path, file, vault, schedule
        self.columns: Sequence[str] = [file.table.header[at] for at in shown]
        self.entries = [e for e in _read_entries(file, shown) if client in (e.client, None)]
        own = sum(line.client == client for line in file.lines.values())
        self.left_out = (own if client else len(file.table)) - sum(
            len(e.rows) for e in self.entries
        )
        rows = counted(self.left_out, "row")
        notice = f"Left out: {rows} with no text, or no labels to choose from."
        self.notices = [notice] if self.left_out else []

    @property
    def is_behind(self) -> bool:
        return self._schedule.is_behind

    @property
    def problem(self) -> str:
        return self._schedule.problem

    def task_of(self, client: str | None) -> str:
        return self._file.parts[client].task

    def decisions_of(self, client: str | None) -> Decisions:
        return decisions_on(self._vault, self._file.parts[client])

    def lesson_of(self, client: str | None) -> Lesson:
        return lesson_of(self._vault, self._file.parts[client])

    def about(self, entry: Entry) -> list[dict[str, str]]:
        rows = map(self._file.table.row, entry.rows[:_MOST_ROWS_INDEXED])
        return list(map(self._file.others_in, rows))

    def show(self, changed: Mapping[Entry, Shown | None]) -> None:
        self._schedule.update({n: shown for entry, shown in changed.items() for n in entry.rows})


def _load_models(file: LabelledFile) -> None:
    """Loading one stops every thread for a moment, which a long opening hides."""
    Masker().session().mask("Write to Anna Berg in Paris.")
    # Learning says so if it is not to be had.
    with suppress(LocalModelUnavailable, ValueError):
        if (folder := file.written.model_folder) or is_downloaded():
            LocalModel(folder).encoder()


def _read_entries(file: LabelledFile, shown: Sequence[int]) -> list[Entry]:
    @cache
    def known_labels(cell: str, client: str | None) -> Labels:
        return tuple(n for n in file.labels_in(cell, client) if n in file.parts[client].labels)

    entries: dict[tuple[str | None, bytes], Entry] = {}
    other_cells: defaultdict[Entry, list[str]] = defaultdict(list)
    for number, row in enumerate(file.table.rows(), 1):
        if number not in file.lines or not (item := file.item_of(row)):
            continue
        client, digest, mark = file.lines[number]
        part, confidence = file.parts[client], _number(file.cell(row, "confidence"))
        given, note = known_labels(mark.label, client), file.cell(row, "note")
        results = given, mark.status, mark.source, confidence, note
        key = ticket_digest(item.id) if item.id else digest[:DIGEST_BYTES]
        text = with_lengths(item, item.lengths)
        entry = Entry(
            client, key, text, item.id, item.formerly, part.labels, part.multi, *results, []
        )
        entry.whole_text = part.whole_text
        first = entries.setdefault((client, key), entry)
        first.rows.append(number)
        if shown and first is entry:
            first.cells = tuple([str(row[at]) for at in shown])
        elif shown:
            other_cells[first] += [str(row[at]) for at in shown]
        if first is not entry and entry.certainty < first.certainty:
            first.given, first.status, first.source, first.confidence, first.note = results
    for entry, cells in other_cells.items():
        entry.cells += tuple(cells)
    return list(entries.values())


@lru_cache(maxsize=4096)
def _number(cell: str) -> float | None:
    try:
        # Some spreadsheets save a decimal comma.
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return None if isnan(number) or abs(number) == inf else number
