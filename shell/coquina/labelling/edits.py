"""An output file beside our record of how it was written, which shows what a person edited."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from coquina.batch.columns import label_cell
from coquina.batch.journal import RowText
from coquina.batch.labels import LabelReader
from coquina.errors import ConfigurationError, counted
from coquina.labelling.ledger import (
    Ledger,
    Mark,
    Marks,
    Output,
    Parts,
    first_part,
    full_path,
    row_digest,
    stamp_of,
)
from coquina.labelling.options import FilePath, OutputOptions, Storage, listed
from coquina.labelling.rows import Row, client_in, text_of
from coquina.loop.prompts import checked_client
from coquina.tables import Table, TableError, read_table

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

    def __init__(self, ledger: Ledger, table: Table, parts: Parts) -> None:
        self.table, self.parts, self._ledger = table, dict(parts), ledger
        self.written = written = first_part(parts)
        self._text = tuple(map(table.column, written.text_columns))
        self._client = table.column(written.client_column) if written.client_column else None
        self._id = table.column(written.id_column) if written.id_column else None
        self.results = {"label": table.column(written.results["label"])}
        for ours, name in written.results.items():
            with suppress(TableError):
                self.results[ours] = table.column(name)
        self._readers = {name: LabelReader(p.labels, multi=p.multi) for name, p in parts.items()}

    def with_parts(self, parts: Parts) -> LabelledFile:
        return self if parts == self.parts else LabelledFile(self._ledger, self.table, parts)

    def text_of(self, row: Row) -> str:
        return text_of(row, self._text)

    def item_of(self, row: Row) -> RowText:
        """What the row's decisions are kept under. Rows with one id, or else one text, share it."""
        return RowText(self.text_of(row), id="" if self._id is None else row[self._id])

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


def _written_at(ledger: Ledger, path: str) -> Parts | None:
    """Return our record of the latest file at this path."""
    place = full_path(path)
    return next((f for f in ledger.files() if place and first_part(f).path == place), None)


def identify(ledger: Ledger, table: Table, path: str, options: OutputOptions) -> LabelledFile:
    """Find which writing a file comes from, even if it was renamed, sorted or cut down."""
    client, key = checked_client(options.get("client")), options.get("key")
    for name in (columns := listed(options.get("column"))):
        table.column(name)
    ledger.check_spelling(client)
    here = _written_at(ledger, path)
    if client is None and here and not first_part(here).client_column:
        client = next(iter(here))
    candidates = []
    for parts in ledger.files():
        written = first_part(parts)
        is_theirs = client in parts or (client is None and written.client_column)
        if not is_theirs or (key and written.key not in (key, None)):
            continue
        own = {name: part for name, part in parts.items() if client in (name, None)}
        if columns:
            own = {name: replace(part, text_columns=columns) for name, part in own.items()}
        candidates.append(own)
    if (file := _best_match(ledger, table, candidates, here)) is None:
        whose = f"client {client}" if client else "a job without `client`"
        raise ConfigurationError(
            f"There is no record that `coquina classify` wrote the rows of {table.name} for "
            f"{whose}. Check `client`, `key`, `column` and COQUINA_HOME, and that the file still "
            "has its text and label columns."
        )
    return file


def _best_match(
    ledger: Ledger, table: Table, candidates: Iterable[Parts], here: Parts | None = None
) -> LabelledFile | None:
    """`here` is the latest writing at the file's own path, which is the likeliest."""
    latest = here and first_part(here).at
    best, best_fit = None, (0, 0, 0, False, 0)
    for parts in sorted(candidates, key=lambda parts: first_part(parts).at != latest):
        try:
            file = LabelledFile(ledger, table, parts)
        except TableError:
            continue
        found, is_here = file.comparison, file.written.at == latest
        if is_here and found.of_this_run == len(file.lines) > 0:
            return file
        # An output that was labelled again also fits its first job, whose columns have no
        # prefix. Against another run's record, that run's other answers would look like edits.
        depth = len(file.written.results["label"])
        fit = found.known, depth, found.of_this_run, is_here, -len(found.edits)
        if found.known and fit > best_fit:
            best, best_fit = file, fit
    return best


def under_key(parts: Parts, storage: Storage, options: OutputOptions) -> dict[str | None, Output]:
    """Give the parts their key, and any labels that its prompt has gained since the job."""
    prompts = options.get("prompts")
    if not (key := options.get("key") or first_part(parts).key):
        if prompts:
            raise ConfigurationError("`prompts` needs `key`, since this file's job had none.")
        return dict(parts)
    store, keyed = prompts or storage.prompts, {}
    for client, part in parts.items():
        prompt = store.get(key, client=client)
        stored = prompt.labels if prompt else None
        keyed[client] = replace(part, key=key, labels={**part.labels, **(stored or {})})
    return keyed


def refuse_inputs(output: str, *inputs: FilePath | None) -> None:
    for path in inputs:
        with suppress(OSError):
            if path and Path(output).samefile(path):
                raise ConfigurationError(
                    f"{output} is an input of this job. Choose another `output`."
                )


def refuse_edited(output: str, ledger: Ledger) -> None:
    stamp = stamp_of(output)
    if not stamp or not Path(output).stat().st_size:
        return
    parts = _written_at(ledger, output)
    if parts and stamp == first_part(parts).stamp:
        return
    try:
        with read_table(output, columns=["label", "status"]) as table:
            # With no record for this path, it may be an output that was moved or copied here.
            if parts:
                file: LabelledFile | None = LabelledFile(ledger, table, parts)
            else:
                file = _best_match(ledger, table, ledger.files())
            if file is None:
                return
            edits = [edit.number for edit in file.comparison.edits]
            edits += [stray.number for stray in file.strays]
    except TableError as error:
        if not parts:
            return
        raise ConfigurationError(
            f"{output} was changed after it was written, and may hold somebody's work. Move it, "
            f"or choose another `output`. It cannot be compared: {error}"
        ) from None
    if edits:
        raise ConfigurationError(
            f"{output} has {counted(len(edits), 'edited row')} that would be lost, from data row "
            f"{min(edits)}. Take the labels with `coquina correct {output}`, or move the "
            "file, or choose another `output`."
        )


def labels_at_stake(
    output: str,
    failed: Counter[bytes],
    text_columns: Sequence[str] | None,
    results: Mapping[str, str],
) -> int:
    """Count the labels in a file that a labelling's failed rows, by digest, would take away.

    Without `text_columns`, it has labelled no row at all. It goes by the file and not the
    ledger, since a colleague may have written it.
    """
    labelled, unlabelled = Counter[bytes](), Counter[bytes]()
    with suppress(TableError), read_table(output, columns=["label", "status"]) as table:
        label, status = table.column(results["label"]), table.column(results["status"])
        text = list(map(table.column, text_columns or ()))
        for row in table.rows():
            if (digest := row_digest(text_of(row, text))) in failed or not text_columns:
                is_labelled = row[label].strip() or row[status] == "ok"
                (labelled if is_labelled else unlabelled)[digest] += 1
    # A text that is there twice may have failed for one client alone, as it did before.
    return (labelled & (failed - unlabelled) if text_columns else labelled).total()
