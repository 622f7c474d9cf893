"""An output file as the source of a review's rows, and as the place where its decisions go."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from math import inf, isnan
from pathlib import Path
from typing import TYPE_CHECKING

from coquina.batch.columns import label_cell
from coquina.batch.decision_events import Labels
from coquina.batch.decisions import Decisions
from coquina.errors import ConfigurationError, counted
from coquina.labelling.audit import checked_share
from coquina.labelling.corrections import decisions_on, reviewer_name
from coquina.labelling.edits import LabelledFile, identify, under_key
from coquina.labelling.ledger import Ledger, stamp_of
from coquina.labelling.options import OutputOptions, ReviewOptions, Storage, listed, refuse_unknown
from coquina.labelling.review import Review
from coquina.labelling.review_items import Entry
from coquina.labelling.review_leases import checked_seconds
from coquina.labelling.review_queue import ReviewQueue, ticket_digest
from coquina.labelling.rewriting import (
    Rewriter,
    RewriteSchedule,
    Shown,
    refuse_rich_workbook,
    refuse_titled,
)
from coquina.loop.prompts import checked_client
from coquina.tables import TableError, read_table

if TYPE_CHECKING:
    from coquina_privacy import Vault

# Up to here, rewriting the file is too quick for a person to notice.
_SMALL_ROWS, _SMALL_BYTES = 2000, 2_000_000
# A text that more rows share is nobody's own.
_MOST_ROWS_INDEXED = 10


class FileBehind(TableError):
    """A review's decisions are saved, but could not be written into its file."""


@contextmanager
def open_review(storage: Storage, path: str, options: ReviewOptions) -> Iterator[Review]:
    """Refuses a file whose review could lose somebody's work."""
    refuse_unknown(options, ReviewOptions)
    reviewer, client = reviewer_name(options.get("reviewer")), checked_client(options.get("client"))
    share = checked_share(options.get("audit_share"))
    seconds = checked_seconds(options.get("lease_seconds"))
    vault = storage.existing_vault()
    if not (stamp := stamp_of(path)):
        raise ConfigurationError(f"{path} is not a file. Name an output of `coquina classify`.")
    refuse_rich_workbook(path)
    is_light, ledger = Path(path).stat().st_size <= _SMALL_BYTES, Ledger(vault)
    with read_table(path, columns=["label", "status", *listed(options.get("column"))]) as table:
        refuse_titled(table)
        file = _whole_file(ledger, identify(ledger, table, path, options), storage, options)
        shown = list(dict.fromkeys(map(table.column, listed(options.get("show")))))
        _refuse_edits(path, file, vault)
        rewriter = Rewriter(path, stamp, file, ledger)
        if file.comparison.edits:
            rewriter.remember({})
        schedule = RewriteSchedule(rewriter, at_once=is_light and len(table) <= _SMALL_ROWS)
        with closing(schedule):
            source = _FileSource(path, file, vault, schedule, client, shown)
            queue = ReviewQueue(vault, source, audit_share=share, lease_seconds=seconds)
            with closing(queue), Review(queue, reviewer) as review:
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

    def about(self, entry: Entry) -> list[dict[str, str]]:
        rows = map(self._file.table.row, entry.rows[:_MOST_ROWS_INDEXED])
        return list(map(self._file.others_in, rows))

    def show(self, changed: Mapping[Entry, Shown | None]) -> None:
        self._schedule.update({n: shown for entry, shown in changed.items() for n in entry.rows})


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


def _refuse_edits(path: str, file: LabelledFile, vault: Vault) -> None:
    if file.strays:
        raise ConfigurationError(
            f"{path} has {counted(len(file.strays), 'edited row')} of a client that its job did "
            f"not label, from data row {file.strays[0].number}. Undo the edit."
        )
    # A review that was killed between the file and the ledger leaves rows that look edited.
    untaken = []
    for edit in file.comparison.edits:
        item = file.item_of(file.table.row(edit.number))
        (history,) = decisions_on(vault, file.parts[edit.client]).histories([item])
        if history.labels is None or label_cell(history.labels) != edit.mark.label:
            untaken.append(edit)
    if not untaken:
        return
    advice = f"Take the labels with `coquina correct {path}` first."
    if not any(edit.can_be_taken for edit in untaken):
        advice = "`coquina correct` cannot take a row whose text is new or empty: undo the edit."
    raise ConfigurationError(
        f"{path} has {counted(len(untaken), 'edited row')}, from data row {untaken[0].number}. "
        + advice
    )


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
        key = ticket_digest(item.id) if item.id else digest
        entry = Entry(
            client, key, str(item), item.id, item.formerly, part.labels, part.multi, *results, []
        )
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
