"""An output file as it is now, beside our record of how it was written."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from coquina.batch.result_columns import LABEL_SEPARATOR
from coquina.cli.options import client_in, text_of
from coquina.cli.outputs.ledger import Ledger, Mark, Marks, Output, full_path, row_digest
from coquina.errors import ConfigurationError
from coquina.results.conform import Choices
from coquina.tables import Table, TableError

Row = list[str]


class Edit(NamedTuple):
    """A row that a person changed or approved. `was` is None if we did not write its text."""

    number: int
    client: str | None
    text: str
    mark: Mark
    was: Mark | None


@dataclass(frozen=True)
class Comparison:
    edits: list[Edit]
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
        self._choices = {client: Choices(list(part.labels)) for client, part in parts.items()}

    def client_of(self, row: Row) -> str | None:
        return self.written.client if self._client is None else client_in(row[self._client])

    def text_of(self, row: Row) -> str:
        return text_of(row, self._text)

    def cell(self, row: Row, ours: str) -> str:
        return row[self.results[ours]].strip() if ours in self.results else ""

    def mark_of(self, row: Row) -> Mark:
        """The row's marks, with each label spelt as we spell it."""
        label, status, source, version = (self.cell(row, name) for name in Mark._fields)
        labels = self.labels_in(label, self.client_of(row))
        return Mark(f"{LABEL_SEPARATOR} ".join(labels), status.lower(), source, version)

    def labels_in(self, cell: str, client: str | None) -> list[str]:
        """Read a label cell. What is not a label is returned as it was typed."""
        part, choices = self.parts[client], self._choices[client]

        def spelt(typed: str) -> str:
            # An apostrophe keeps a spreadsheet from taking a label for a formula.
            return choices.match(typed) or choices.match(typed.removeprefix("'")) or typed

        if not part.multi or spelt(cell) in part.labels:
            return [spelt(cell)] if cell else []
        if not any("," in label for label in part.labels):
            cell = cell.replace(",", LABEL_SEPARATOR)
        given = {spelt(typed.strip()) for typed in cell.split(LABEL_SEPARATOR) if typed.strip()}
        return [label for label in part.labels if label in given] + sorted(given - {*part.labels})

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Yield the rows of the clients that we have a record for, numbered among all."""
        numbered = enumerate(self.table.rows(), 1)
        return ((number, row) for number, row in numbered if self.client_of(row) in self.parts)

    @cached_property
    def comparison(self) -> Comparison:
        written = {name: self._ledger.marks(part).by_digest() for name, part in self.parts.items()}
        unmatched = []
        known = of_this_run = 0
        for number, row in self.rows():
            client, text, mark = self.client_of(row), self.text_of(row), self.mark_of(row)
            twins = written[client].get(row_digest(text), [])
            known += bool(twins)
            of_this_run += any(twin[2:] == mark[2:] for twin in dict.fromkeys(twins[-8:]))
            # Each mark vouches for one row, but the last stays for any copies that were made.
            if mark not in twins:
                unmatched.append((number, client, text, mark, twins))
            elif len(twins) > 1:
                twins.remove(mark)
        edits = [
            Edit(number, client, text, mark, twins[0] if twins else None)
            for number, client, text, mark, twins in unmatched
            if all(_is_decided(mark, twin) for twin in set(twins))
        ]
        return Comparison(edits, known, of_this_run)

    def remember(
        self, path: str, rows: Iterable[tuple[str | None, str, Mark]], *, is_whole: bool = True
    ) -> None:
        """Take these (client, text, mark) as what the file holds from now on."""
        marks = {client: Marks() for client in self.parts}
        for client, text, mark in rows:
            marks[client].add(text, mark)
        parts = [(self.parts[name], own) for name, own in marks.items()]
        saved = self._ledger.record(path, parts, is_whole=is_whole)
        self.parts = {part.client: part for part in saved}


def _is_decided(now: Mark, was: Mark) -> bool:
    return now.label != was.label or (was.status == "review" and now.status == "ok")


def written_at(ledger: Ledger, path: str) -> Mapping[str | None, Output] | None:
    """Return our record of the latest file at this path."""
    place = full_path(path)
    return next((f for f in ledger.files() if place and next(iter(f.values())).path == place), None)


def identify(
    ledger: Ledger,
    table: Table,
    path: str,
    *,
    client: str | None = None,
    key: str | None = None,
    columns: Sequence[str] = (),
) -> LabelledFile:
    """Find which writing a file comes from, even if it was renamed, sorted or cut down."""
    here = written_at(ledger, path)
    if client is None and here and not next(iter(here.values())).client_column:
        client = next(iter(here))
    best: tuple[tuple[int, ...], LabelledFile] | None = None
    for parts in sorted(ledger.files(), key=lambda parts: parts != here):
        written = next(iter(parts.values()))
        is_theirs = client in parts or (client is None and written.client_column)
        if not is_theirs or (key and written.key not in (key, None)):
            continue
        own = {name: part for name, part in parts.items() if client in (name, None)}
        if columns:
            own = {name: replace(part, text_columns=list(columns)) for name, part in own.items()}
        try:
            file = LabelledFile(ledger, table, own)
        except TableError:
            continue
        found = file.comparison
        if parts == here and found.of_this_run == len(table):
            return file
        # Against another run's record, that run's other answers would look like edits.
        fit = found.known, found.of_this_run, parts == here, -len(found.edits)
        if found.known and (best is None or fit > best[0]):
            best = fit, file
    if best is None:
        whose = f"client {client}" if client else "a job without --client"
        raise ConfigurationError(
            f"There is no record that `coquina classify` wrote the rows of {table.name} for "
            f"{whose}. Check --client, --key, --column and COQUINA_HOME, and that the file still "
            "has its text and label columns."
        )
    return best[1]
