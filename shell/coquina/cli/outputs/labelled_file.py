"""An output file as it is now, beside our record of how it was written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from coquina.batch.evaluation.label_cells import LabelReader
from coquina.batch.result_columns import label_cell
from coquina.cli.outputs.ledger import Ledger, Mark, Marks, Output, row_digest
from coquina.cli.row_cells import client_in, text_of
from coquina.tables import Table, TableError

Row = list[str]


class Edit(NamedTuple):
    """A row that a person changed or approved. `was` is None if we did not write its text."""

    number: int
    client: str | None
    text: str
    mark: Mark
    was: Mark | None

    @property
    def can_be_taken(self) -> bool:
        return bool(self.was and self.text.strip())


class Stray(NamedTuple):
    """A row of a client that we have no record for. `was` is the row that it took the place of."""

    number: int
    was: tuple[str | None, str, Mark] | None


@dataclass(frozen=True)
class Comparison:
    """`outdated` numbers the rows that show what they had before a review changed them."""

    edits: list[Edit]
    outdated: list[int]
    rows: int
    known: int
    of_this_run: int


class LabelledFile:
    """Raises `TableError` if the table lacks the text, label or client column."""

    def __init__(self, ledger: Ledger, table: Table, parts: Mapping[str | None, Output]) -> None:
        self.table, self.parts, self._ledger = table, dict(parts), ledger
        self.written = written = next(iter(parts.values()))
        self._text = [table.column(name) for name in written.text_columns]
        self._client = table.column(written.client_column) if written.client_column else None
        self.results = {"label": table.column(written.results["label"])}
        for ours, name in written.results.items():
            with suppress(TableError):
                self.results[ours] = table.column(name)
        self._marked = [self.results.get(name, -1) for name in Mark._fields]
        self._marks: dict[tuple[str | None, ...], Mark] = {}
        self._readers = {name: LabelReader(p.labels, multi=p.multi) for name, p in parts.items()}

    def client_of(self, row: Row) -> str | None:
        return self.written.client if self._client is None else client_in(row[self._client])

    def text_of(self, row: Row) -> str:
        return text_of(row, self._text)

    def others_in(self, row: Row) -> dict[str, str]:
        """The cells that are neither the text, the client nor ours, by column name."""
        used = {*self._text, self._client, *self.results.values()}
        return {name: str(row[at]) for at, name in enumerate(self.table.header) if at not in used}

    def cell(self, row: Row, ours: str) -> str:
        return row[self.results[ours]].strip() if ours in self.results else ""

    def mark_of(self, row: Row) -> Mark:
        """The row's marks, with each label spelt as we spell it."""
        cells = self.client_of(row), *(row[at] if at >= 0 else "" for at in self._marked)
        # Nearly all rows repeat a few of these.
        if (mark := self._marks.get(cells)) is None:
            label, status, source, version = (self.cell(row, name) for name in Mark._fields)
            labels = self.labels_in(label, cells[0])
            mark = self._marks[cells] = Mark(label_cell(labels), status.lower(), source, version)
        return mark

    def labels_in(self, cell: str, client: str | None) -> list[str]:
        """Read a label cell. What is not a label is returned as it was typed."""
        return self._readers[client].names(cell)

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Yield the rows of the clients that we have a record for, numbered among all."""
        numbered = enumerate(self.table.rows(), 1)
        return ((number, row) for number, row in numbered if self.client_of(row) in self.parts)

    @cached_property
    def comparison(self) -> Comparison:
        recorded = self.recorded()
        written = {name: marks.by_digest() for name, marks in recorded.items()}
        spent: dict[tuple[str | None, bytes], set[Mark]] = {}
        unmatched = []
        rows = known = of_this_run = 0
        for number, row in self.rows():
            client, text, mark = self.client_of(row), self.text_of(row), self.mark_of(row)
            digest = row_digest(text)
            twins = written[client].get(digest) or Counter()
            former = recorded[client].former.get(digest, ())
            rows += 1
            known += bool(twins)
            ours = (*twins, *spent.get((client, digest), ()), *former)
            of_this_run += any(own[2:] == mark[2:] for own in ours)
            # Each mark vouches for one row, but the last stays for any copies that were made.
            if mark not in twins:
                unmatched.append((Edit(number, client, text, mark, None), twins, former))
            elif twins.total() > 1:
                twins -= Counter([mark])
                spent.setdefault((client, digest), set()).add(mark)
        edits, outdated = [], []
        for edit, twins, former in unmatched:
            if not all(_is_decided(edit.mark, twin) for twin in twins):
                continue
            # A row that was edited after the review has the source that the review gave it.
            before = (mark for mark in former if edit.mark.source in (mark.source, ""))
            if all(_is_decided(edit.mark, mark) for mark in before):
                edits.append(edit._replace(was=next(iter(twins), None)))
            else:
                outdated.append(edit.number)
        return Comparison(edits, outdated, rows, known, of_this_run)

    @cached_property
    def strays(self) -> list[Stray]:
        """Rows whose client cell was changed, or that were labelled by hand for no known client.

        The untouched rows of a client that failed, or was erased since, are not among them.
        """
        if self.comparison.rows == len(self.table):
            return []
        known = {*self.parts, *(part.client for part in self._other_parts)}
        absent = {client: marks.by_digest() for client, marks in self.recorded().items()}
        for _, row in self.rows():
            if twins := absent[self.client_of(row)].get(row_digest(self.text_of(row))):
                mark = self.mark_of(row)
                twins -= Counter([mark if mark in twins else next(iter(twins))])
        owners = {d: client for client, own in absent.items() for d, left in own.items() if left}
        strays = []
        for number, row in enumerate(self.table.rows(), 1):
            if self.client_of(row) in known:
                continue
            if (digest := row_digest(text := self.text_of(row))) in owners:
                owner = owners[digest]
                strays.append(Stray(number, (owner, text, next(iter(absent[owner][digest])))))
            elif self.cell(row, "label") and not self.cell(row, "prompt_version"):
                strays.append(Stray(number, None))
        return strays

    def recorded(self) -> dict[str | None, Marks]:
        return {client: self._ledger.marks(part) for client, part in self.parts.items()}

    def marks_of(self, rows: Iterable[tuple[str | None, str, Mark]]) -> dict[str | None, Marks]:
        """Gather these (client, text, mark)."""
        marks = {client: Marks() for client in self.parts}
        for client, text, mark in rows:
            marks[client].add(text, mark)
        return marks

    def remember(
        self, path: str, marks: Mapping[str | None, Marks], *, is_whole: bool = True
    ) -> None:
        """Take these as what the file holds from now on."""
        parts = [(self.parts[name], own) for name, own in marks.items()]
        # Other clients' rows were not read, and may hold edits that are still to be taken.
        parts += [(part, self._ledger.marks(part)) for part in self._other_parts]
        saved = self._ledger.record(path, parts, is_whole=is_whole and not self._other_parts)
        self.parts = {part.client: part for part in saved if part.client in self.parts}

    @cached_property
    def _other_parts(self) -> list[Output]:
        everyone = self._ledger.file_of(self.written)
        return [part for client, part in everyone.items() if client not in self.parts]


def _is_decided(now: Mark, was: Mark) -> bool:
    return now.label != was.label or (was.status == "review" and now.status == "ok")
