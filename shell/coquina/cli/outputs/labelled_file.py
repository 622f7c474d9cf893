"""An output file as it is now, beside our record of how it was written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from coquina.batch.columns import label_cell
from coquina.batch.labels import LabelReader
from coquina.cli.outputs.ledger import Ledger, Mark, Marks, Output, row_digest
from coquina.cli.row_cells import client_in, text_of
from coquina.tables import Table, TableError

Row = list[str]
Cells = tuple[str, ...]  # the client, then those of a `Mark`


_NO_TEXT = row_digest("")


class Line(NamedTuple):
    """What the ledger keeps of a row."""

    client: str | None
    digest: bytes
    mark: Mark


class Edit(NamedTuple):
    """A row that a person changed or approved. `was` is None if we did not write its text."""

    number: int
    client: str | None
    digest: bytes
    mark: Mark
    was: Mark | None

    @property
    def can_be_taken(self) -> bool:
        return bool(self.was) and self.digest != _NO_TEXT


class Stray(NamedTuple):
    """A row of a client that we have no record for. `was` is the row that it took the place of."""

    number: int
    was: Line | None


@dataclass(frozen=True)
class Comparison:
    """`outdated` numbers the rows that show what they had before a review changed them."""

    edits: list[Edit]
    outdated: list[int]
    known: int
    of_this_run: int


class LabelledFile:
    """Raises `TableError` if the table lacks the text, label or client column."""

    def __init__(self, ledger: Ledger, table: Table, parts: Mapping[str | None, Output]) -> None:
        self.table, self.parts, self._ledger = table, dict(parts), ledger
        self.written = written = next(iter(parts.values()))
        self._text = tuple(map(table.column, written.text_columns))
        self._client = table.column(written.client_column) if written.client_column else None
        self.results = {"label": table.column(written.results["label"])}
        for ours, name in written.results.items():
            with suppress(TableError):
                self.results[ours] = table.column(name)
        self._readers = {name: LabelReader(p.labels, multi=p.multi) for name, p in parts.items()}

    def with_parts(self, parts: Mapping[str | None, Output]) -> LabelledFile:
        return self if parts == self.parts else LabelledFile(self._ledger, self.table, parts)

    def text_of(self, row: Row) -> str:
        return text_of(row, self._text)

    def others_in(self, row: Row) -> dict[str, str]:
        """The cells that are neither the text, the client nor ours, by column name."""
        used = {*self._text, self._client, *self.results.values()}
        return {name: str(row[at]) for at, name in enumerate(self.table.header) if at not in used}

    def cell(self, row: Row, ours: str) -> str:
        return row[self.results[ours]].strip() if ours in self.results else ""

    def labels_in(self, cell: str, client: str | None) -> list[str]:
        """Read a label cell. What is not a label is returned as it was typed."""
        return self._readers[client].names(cell)

    @cached_property
    def lines(self) -> dict[int, Line]:
        """The rows of the clients that we have a record for, numbered among all."""
        lines, marks = {}, dict[Cells, Mark]()
        for number, (digest, cells) in enumerate(self._scanned, 1):
            if (client := self._client_in(cells)) in self.parts:
                mark = marks.get(cells) or marks.setdefault(cells, self._mark(client, cells))
                lines[number] = Line(client, digest, mark)
        return lines

    @property
    def _scanned(self) -> Iterable[tuple[bytes, Cells]]:
        columns = self._client, *map(self.results.get, Mark._fields)
        return zip(*_scan(self.table, self._text, columns), strict=True)

    def _client_in(self, cells: Cells) -> str | None:
        return self.written.client if self._client is None else client_in(cells[0])

    def _mark(self, client: str | None, cells: Cells) -> Mark:
        """Each label is spelt as we spell it."""
        _, label, status, source, version = map(str.strip, cells)
        return Mark(label_cell(self.labels_in(label, client)), status.lower(), source, version)

    @cached_property
    def comparison(self) -> Comparison:
        recorded = self.recorded()
        written = {name: marks.by_digest() for name, marks in recorded.items()}
        spent: dict[tuple[str | None, bytes], set[Mark]] = {}
        unmatched = []
        known = of_this_run = 0
        for number, (client, digest, mark) in self.lines.items():
            twins = written[client].get(digest, {})
            known += bool(twins)
            if mark in twins:
                of_this_run += 1
                # Each mark vouches for one row, but the last stays for any copies that were made.
                if sum(twins.values()) > 1:
                    _use_up(twins, mark)
                    spent.setdefault((client, digest), set()).add(mark)
                continue
            former = recorded[client].former.get(digest, ())
            ours = (*twins, *spent.get((client, digest), ()), *former)
            of_this_run += any(own[2:] == mark[2:] for own in ours)
            unmatched.append((Edit(number, client, digest, mark, None), twins, former))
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
        return Comparison(edits, outdated, known, of_this_run)

    @cached_property
    def strays(self) -> list[Stray]:
        """Rows whose client cell was changed, or that were labelled by hand for no known client.

        The untouched rows of a client that failed, or was erased since, are not among them.
        """
        if len(self.lines) == len(self.table):
            return []
        known = {*self.parts, *(part.client for part in self._other_parts)}
        absent = {client: marks.by_digest() for client, marks in self.recorded().items()}
        for client, digest, mark in self.lines.values():
            if twins := absent[client].get(digest):
                _use_up(twins, mark if mark in twins else next(iter(twins)))
        owners = {d: client for client, own in absent.items() for d, left in own.items() if left}
        strays = []
        for number, (digest, cells) in enumerate(self._scanned, 1):
            if self._client_in(cells) in known:
                continue
            _, label, _, _, version = map(str.strip, cells)
            if digest in owners:
                owner = owners[digest]
                strays.append(Stray(number, Line(owner, digest, next(iter(absent[owner][digest])))))
            elif label and not version:
                strays.append(Stray(number, None))
        return strays

    def recorded(self) -> dict[str | None, Marks]:
        return {client: self._ledger.marks(part) for client, part in self.parts.items()}

    def marks_of(self, lines: Iterable[Line]) -> dict[str | None, Marks]:
        marks = {client: Marks() for client in self.parts}
        for client, digest, mark in lines:
            marks[client].add(digest, mark)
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


# A file is held against each writing that it may come from, and is read once for them all.
@lru_cache(maxsize=1)
def _scan(
    table: Table, text: tuple[int, ...], columns: tuple[int | None, ...]
) -> tuple[list[bytes], list[Cells]]:
    """Each row's digest, and its cells in these columns."""
    digests, found, seen = [], [], dict[Cells, Cells]()
    for row in table.rows():
        digests.append(row_digest(text_of(row, text)))
        cells = tuple(["" if at is None else row[at] for at in columns])
        found.append(seen.setdefault(cells, cells))
    return digests, found


def _use_up(twins: dict[Mark, int], mark: Mark) -> None:
    twins[mark] -= 1
    if not twins[mark]:
        del twins[mark]


def _is_decided(now: Mark, was: Mark) -> bool:
    return now.label != was.label or (was.status == "review" and now.status == "ok")
