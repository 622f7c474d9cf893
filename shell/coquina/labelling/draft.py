"""A labelling's rows on their way into its output, and the work that they must not replace."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import compress
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

from more_itertools import chunked, map_reduce

from coquina.batch.columns import RESULT_COLUMNS, result_cells
from coquina.batch.decision_events import History
from coquina.errors import ConfigurationError, counted
from coquina.labelling.descent import MODEL_SOURCES
from coquina.labelling.edits import LabelledFile, RowHash, best_matches, plain_note, row_key
from coquina.labelling.ledger import (
    Ledger,
    Lineage,
    Mark,
    Marks,
    Output,
    Parts,
    decisions_on,
    first_part,
    row_digest,
    stamp_of,
)
from coquina.labelling.options import FilePath
from coquina.labelling.rewriting import UNDONE, Shown, extras_in
from coquina.labelling.rows import InputFile, Row, text_of
from coquina.outcome import Outcome
from coquina.tables import Table, TableError, added_names, read_table
from coquina.tables.columns import matching_columns
from coquina.tables.table import RowSpool

if TYPE_CHECKING:
    from coquina_privacy import Vault

_ROWS_AT_ONCE = 2000
# For clocks that differ, and for a decision that is committed some time after it was stamped.
_OVERLAP_SECONDS = 60
_NO_HISTORY = History()
_ELSEWHERE = "Move the file, or choose another `output`."


class FinalRow(NamedTuple):
    """`outcome` tells how the row came by its cells. It need not be this very row's."""

    row: Row
    cells: list[str]
    client: str | None
    outcome: Outcome[Any]


class Draft:
    """Holds the rows until all are labelled, so that it can take in decisions made meanwhile."""

    def __init__(self, file: InputFile, output: str, *, heeds_decisions: bool) -> None:
        self._file, self._output, self._heeds = file, output, heeds_decisions
        self._vault, self._began = file.storage.vault, monotonic()
        self._ledger = Ledger(self._vault)
        names = added_names(file.table.header, RESULT_COLUMNS)
        self.results = dict(zip(RESULT_COLUMNS, names, strict=True))
        self.header = [*file.table.header, *names]
        ours = range(len(file.table.header), len(self.header))
        self._rest = RowHash(self.header, {*file.columns, file.client_column, *ours})
        self._spool = RowSpool()
        self._kinds: dict[object, Outcome[Any]] = {}
        self._outcomes: list[Outcome[Any]] = []
        self._parts: dict[str | None, Output] = {}
        self._marks: defaultdict[str | None, Marks] = defaultdict(Marks)
        self._failed, self._has_labels = Counter[bytes](), False

    def close(self) -> None:
        self._spool.close()

    def add(self, row: Row, cells: list[str], outcome: Outcome[Any]) -> None:
        self._spool.append([*row, *cells])
        kind = *cells[:2], outcome.source, outcome.model, outcome.sent_alone, outcome.failure
        self._outcomes.append(self._kinds.setdefault(kind, outcome))

    def final_rows(
        self, parts: Parts, item_of: Callable[[Row], str], *, may_change: bool
    ) -> Iterator[FinalRow]:
        """Yield the rows with what is decided by now, and note them for the ledger."""
        self._spool.flush()
        self._parts = {c: replace(part, header=self._rest.header) for c, part in parts.items()}
        file, width = self._file, len(self._file.table.header)
        decisions = {c: decisions_on(self._vault, p) for c, p in parts.items() if self._heeds}
        since = timedelta(seconds=monotonic() - self._began + _OVERLAP_SECONDS)
        lately = {client for client, own in decisions.items() if own.all_histories(max_age=since)}
        rows = zip(file.table.rows(), self._spool, self._outcomes, strict=True)
        for some in chunked(rows, _ROWS_AT_ONCE):
            clients = [file.client_of(given) for given, _, _ in some]
            asked = (
                at
                for at, (client, (_, _, outcome)) in enumerate(zip(clients, some, strict=True))
                if client in lately or outcome.source == "human" or outcome.needs_review
            )
            histories: dict[int, History] = {}
            for client, own in map_reduce(asked, clients.__getitem__).items():
                if client in decisions:
                    items = [item_of(some[at][0]) for at in own]
                    found = decisions[client].histories(items)
                    histories.update(zip(own, found, strict=True))
                    if file.id_column is not None:
                        decisions[client].tie_to_ids(compress(items, (h.events for h in found)))
            for at, (given, held, outcome) in enumerate(some):
                final = FinalRow(held[:width], held[width:], clients[at], outcome)
                if (history := histories.get(at, _NO_HISTORY)).events and may_change:
                    final = self._heeding(final, history)
                self._note(final, history, has_id=bool(file.id_of(given)))
                yield final

    def _heeding(self, final: FinalRow, history: History) -> FinalRow:
        part, outcome = self._parts[final.client], final.outcome
        if shown := Shown.fitting(history, part):
            value = list(shown.labels) if part.multi else shown.labels[0]
            outcome = replace(outcome, value=value, failure=None, source="human", model="human")
            doubt = shown.note
        elif outcome.source == "human" and not history.standing:
            doubt = UNDONE
        else:
            return final
        outcome = replace(outcome, confidence=None, needs_review=bool(doubt), review_reason=doubt)
        cells = result_cells(replace(outcome, prompt_version=final.cells[4]))
        cells[3] = "human" if shown else ""
        return final._replace(cells=cells, outcome=outcome)

    def _note(self, final: FinalRow, history: History, *, has_id: bool) -> None:
        file, row = self._file, final.row
        label, status, confidence, source, version, note = final.cells
        events: tuple[str, ...] = ()
        if history.standing:
            shown = Shown.fitting(history, self._parts[final.client])
            # A row whose decided label is gone says so in its note.
            if not shown or (shown.mark[:3] == (label, status, source)):
                events = tuple(event.id for event in history.standing)
        id = row[file.id_column].strip() if has_id and file.id_column is not None else ""
        key = row_key(text := text_of(row, file.columns), id)
        mark = Mark(label, status, source, version, plain_note(note), events)
        sureness = float(confidence) if confidence else None
        self._marks[final.client].add(key, mark, self._rest.of(row), sureness)
        self._has_labels = self._has_labels or final.outcome.ok
        if status == "failed":
            self._failed[row_digest(text)] += 1

    def record(self) -> list[Output]:
        parts = [(self._parts[c], own) for c, own in self._marks.items() if c in self._parts]
        return self._ledger.record(self._output, parts)

    # What is there already

    def refuse_peoples_work(self) -> bool:
        """Raise if the output holds some. Return True for one that we have no record of."""
        output, stamp = self._output, stamp_of(self._output)
        if not stamp or not Path(output).stat().st_size:
            return False
        latest = self._ledger.latest_at(output)
        # Version 0.1 also stamped files that people had added to.
        if latest and first_part(latest).header and stamp == first_part(latest).stamp:
            return False
        if what := extras_in(output):
            raise _refusal(output, what)
        try:
            with read_table(output, columns=["label", "status"]) as table:
                # With no record for this path, it may be an output that was moved or copied here.
                files = best_matches(self._ledger, table, output, self._ledger.files())
                file = files[0] if files else None
                if not (len(table) and (file or latest or self._is_an_output(table))):
                    return False
                self._refuse_additions(table, file)
                if file:
                    _refuse_edits(file, self._vault)
                elif latest:
                    raise _refusal(output, "rows or columns other than those that we wrote")
                return file is None
        except TableError as error:
            if not latest:
                return False
            raise ConfigurationError(
                f"{output} was changed after it was written, and may hold somebody's work. "
                f"{_ELSEWHERE} It cannot be compared: {error}"
            ) from None

    def _is_an_output(self, table: Table) -> bool:
        return any(
            all(matching_columns(table.header, names[ours]) for ours in ("label", "prompt_version"))
            for names in (self.results, {name: name for name in RESULT_COLUMNS})
        )

    def _refuse_additions(self, table: Table, file: LabelledFile | None) -> None:
        if table.has_title:
            raise _refusal(self._output, "rows above its header")
        is_known = file and file.written.header
        if (file and file.has_other_columns) or not (is_known or {*table.header} <= {*self.header}):
            raise _refusal(self._output, "other columns than we wrote")

    def refuse_differences(self) -> None:
        """An output that we have no record of may only be replaced by what it says already."""
        lineages = {client: Lineage(self._marks[client]) for client in self._parts}
        with read_table(self._output, columns=["label", "status"]) as table:
            label, status = (table.column(self.results[name]) for name in ("label", "status"))
            rows = enumerate(table.rows(), 1)
            differing = {n for n, row in rows if row[label].strip() or row[status] != "failed"}
            with suppress(TableError):
                if self._parts:
                    file = LabelledFile(self._ledger, table, self._parts, self._output, lineages)
                    differing -= {
                        number
                        for number, was in file.origins.items()
                        if was and file.lines[number].mark.source in (was.source, *MODEL_SOURCES)
                    } - {*file.remarks(), *(edit.number for edit in file.edits)}
        if differing:
            raise ConfigurationError(
                f"{self._output} was left as it was. It was not written from this workspace, and "
                f"differs from this run in {counted(len(differing), 'row')}, from data row "
                f"{min(differing)}, so it may hold somebody's work. {_ELSEWHERE} Answered rows "
                "are free."
            )

    def labels_at_stake(self) -> int:
        """Count the labels in the output that this labelling's failed rows would take away.

        It goes by the file and not the ledger, since a colleague may have written it.
        """
        if not (self._failed and stamp_of(self._output)):
            return 0
        # A labelling that has labelled no row at all would take away every one.
        names = [self.header[at] for at in self._file.columns] if self._has_labels else []
        labelled, unlabelled = Counter[bytes](), Counter[bytes]()
        with suppress(TableError), read_table(self._output, columns=["label", "status"]) as table:
            label, status = (table.column(self.results[name]) for name in ("label", "status"))
            text = table.columns(names)
            for row in table.rows():
                if (digest := row_digest(text_of(row, text))) in self._failed or not names:
                    is_labelled = row[label].strip() or row[status] == "ok"
                    (labelled if is_labelled else unlabelled)[digest] += 1
        # A text that is there twice may have failed for one client alone, as it did before.
        return (labelled & (self._failed - unlabelled) if names else labelled).total()


def refuse_inputs(output: str, *inputs: FilePath | None) -> None:
    for path in inputs:
        with suppress(OSError):
            if path and Path(output).samefile(path):
                raise ConfigurationError(
                    f"{output} is an input of this job. Choose another `output`."
                )


def refuse_edited(vault: Vault, output: str) -> None:
    """Raise if a labelling wrote this file, and it has edited labels that are no decisions yet."""
    ledger, stamp = Ledger(vault), stamp_of(output)
    if stamp and (latest := ledger.latest_at(output)) and stamp != first_part(latest).stamp:
        with suppress(TableError), read_table(output, columns=["label", "status"]) as table:
            for file in best_matches(ledger, table, output, ledger.files())[:1]:
                if edits := [edit for edit in file.untaken(vault) if edit.can_be_taken]:
                    raise _refusal(output, counted(len(edits), "edited row"))


def _refuse_edits(file: LabelledFile, vault: Vault) -> None:
    if edits := [*(edit.number for edit in file.untaken(vault)), *file.strays]:
        raise ConfigurationError(
            f"{file.path} has {counted(len(edits), 'edited row')} that would be lost, from data "
            f"row {min(edits)}. Take the labels with `coquina correct {file.path}`, or move the "
            "file, or choose another `output`."
        )
    if rows := file.remarks():
        what = f"a note, a status or another changed cell in {counted(len(rows), 'row')}"
        raise _refusal(file.path, f"{what}, from data row {rows[0]}")


def _refusal(output: str, what: str) -> ConfigurationError:
    return ConfigurationError(f"{output} has {what}, which would be lost. {_ELSEWHERE}")
