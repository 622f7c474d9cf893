"""An output file beside our record of how it was written, which shows what a person edited."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from more_itertools import map_reduce

from coquina.batch.columns import label_cell
from coquina.batch.decision_events import History
from coquina.batch.decisions import id_digest, text_digest
from coquina.batch.journal import RowText
from coquina.batch.labels import LabelReader
from coquina.errors import ConfigurationError
from coquina.labelling.descent import Descent, Fit, is_edit
from coquina.labelling.ledger import (
    DIGEST_BYTES,
    Ledger,
    Lineage,
    Mark,
    Output,
    Parts,
    Written,
    decisions_on,
    first_part,
    full_path,
    row_digest,
)
from coquina.labelling.options import OutputOptions, Storage, listed
from coquina.labelling.rows import Row, client_in, text_of
from coquina.loop.prompts import checked_client
from coquina.tables import Table, TableError
from coquina_privacy.person import numbers_people

if TYPE_CHECKING:
    from coquina_privacy import Vault

Cells = tuple[str, ...]  # the client, then `_MARKED`
Place = tuple[str | None, bytes]  # a client and a row key

_MARKED = ("label", "status", "source", "prompt_version", "note")
# Filing a decision under thousands of cells is slow.
_WIDE_COLUMNS, _COLUMNS_INDEXED = 100, 30
# Not 555.0142, which is a phone number.
_MEASURE = re.compile(r"-?(?:\d{1,2}(?:[.,]\d+)?|\d{1,4}[.,]\d\d?)")
_NO_TEXT = row_digest("")
_NUMBER_STARTS = frozenset("0123456789+-.'")
_DATE = re.compile(r"(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})(?:[ T][-+:.\d APMZ]*)?")
# From here on a spreadsheet shows six digits and an exponent.
_LONG_NUMBER = 1e11
_OLD_NOTES = (
    "The model is",
    "The prompt store",
    "Among the most",
    "OCR is unsure",
    "A person chose",
)


class Line(NamedTuple):
    """A row of a file. `key` is the same for the rows that share a decision."""

    client: str | None
    key: bytes
    mark: Mark


class Edit(NamedTuple):
    """A row that a person changed or approved. `was` is None if we did not write that row."""

    number: int
    client: str | None
    key: bytes
    mark: Mark
    was: Mark | None

    @property
    def can_be_taken(self) -> bool:
        return bool(self.was) and not self.key.startswith(_NO_TEXT)

    @property
    def event_id(self) -> str:
        """The same in whichever copy it is found, and however often."""
        made = self.key, self.mark.label.casefold(), sorted(self.was.events if self.was else ())
        return blake2b(ascii(made).encode(), digest_size=12).hexdigest()

    def is_in(self, history: History) -> bool:
        """Whether it was taken before, or somebody has decided the same since."""
        is_settled = history.labels is not None and not history.doubt
        is_same = is_settled and label_cell(history.labels) == self.mark.label
        return is_same or any(event.id == self.event_id for event in history.events)


class RowHash:
    """Hashes the cells that are not `used`, whatever a spreadsheet does to numbers and dates."""

    def __init__(self, header: Sequence[str], used: Collection[int | None]) -> None:
        names = [text_digest(name) for name in header]
        self.header = blake2b(b"".join(sorted(names)), digest_size=8).hexdigest()
        order = sorted(range(len(header)), key=names.__getitem__)
        self._columns = [at for at in order if at not in used]

    def of(self, row: Row) -> bytes:
        if not self._columns:
            return bytes(4)
        cells = (row[at] for at in self._columns)
        plain = [_unformatted(cell) if cell[:1] in _NUMBER_STARTS else cell for cell in cells]
        return text_digest(" \0 ".join(plain))[:4]


def _unformatted(cell: str) -> str:
    bare = cell.lstrip("'").strip()
    if date := _DATE.fullmatch(bare):
        return str(sorted(int(part) % 100 for part in date.groups()))
    try:
        number = float(bare.replace(",", "."))
    except ValueError:
        return cell
    return (
        f"{number:.0f}" if number.is_integer() and abs(number) < _LONG_NUMBER else f"{number:.6g}"
    )


def row_key(text: str, id: str) -> bytes:
    return row_digest(text) + id_digest(id)[:DIGEST_BYTES] if id else row_digest(text)


@lru_cache(maxsize=4096)
def plain_note(cell: str) -> str:
    return " ".join(cell.split()).lstrip("'")


class _Record:
    """One client's part of a labelling, which finds a row by its text or else by its id."""

    def __init__(self, lineage: Lineage) -> None:
        self.lineage = lineage

    @cached_property
    def rows(self) -> dict[bytes, list[Written]]:
        return self.lineage.marks.by_key()

    @cached_property
    def _by_text(self) -> dict[bytes, list[bytes]]:
        return map_reduce(self.rows, lambda key: key[:DIGEST_BYTES])

    @cached_property
    def _by_id(self) -> dict[bytes, bytes]:
        return {key[DIGEST_BYTES:]: key for key in self.rows if key[DIGEST_BYTES:]}

    def key_for(self, found: bytes, nth: int = 0) -> bytes:
        """`nth` counts the earlier rows with this text, whose ids a spreadsheet may have spoilt."""
        text, id = found[:DIGEST_BYTES], found[DIGEST_BYTES:]
        if found in self.rows:
            return found
        if text in self.rows:
            return text
        if twins := self._by_text.get(text):
            return twins[nth % len(twins)]
        return text if text == _NO_TEXT else self._by_id.get(id, text)


class LabelledFile:
    """A table at `path`, read as a copy of the labelling whose `parts` are given.

    Raises `TableError` if it lacks the text, label or client column. `lineages` stand in for the
    ledger's, for a labelling that is not in it yet.
    """

    def __init__(
        self,
        ledger: Ledger,
        table: Table,
        parts: Parts,
        path: str,
        lineages: dict[str | None, Lineage] | None = None,
    ) -> None:
        self.table, self.parts, self.path, self.ledger = table, dict(parts), path, ledger
        self.written = written = first_part(parts)
        self._text = tuple(table.columns(written.text_columns))
        self._client = table.column(written.client_column) if written.client_column else None
        self._id: int | None = None
        self._former: list[list[int]] = []
        self.results = {"label": table.column(written.results["label"])}
        for ours, name in written.results.items():
            with suppress(TableError):
                self.results[ours] = table.column(name)
        with suppress(TableError):
            self._id = table.column(written.id_column) if written.id_column else None
        for names in written.former_columns:
            with suppress(TableError):
                self._former.append(table.columns(names))
        self._readers = {name: LabelReader(p.labels, multi=p.multi) for name, p in parts.items()}
        self._records = {
            name: _Record(lineages[name] if lineages else ledger.lineage(part))
            for name, part in parts.items()
        }

    def with_parts(self, parts: Parts) -> LabelledFile:
        return (
            self if parts == self.parts else LabelledFile(self.ledger, self.table, parts, self.path)
        )

    def text_of(self, row: Row) -> str:
        return text_of(row, self._text)

    def item_of(self, row: Row) -> RowText:
        """What the row's decisions are kept under. Rows with one id, or else one text, share it."""
        text, id = self.text_of(row), "" if self._id is None else row[self._id].strip()
        client = self.written.client if self._client is None else client_in(row[self._client])
        if id and (record := self._records.get(client)):
            found = row_key(text, id)
            # It was several tickets' id, or a spreadsheet has rounded it.
            if record.key_for(found)[DIGEST_BYTES:] != found[DIGEST_BYTES:]:
                id = ""
        return RowText(text, id=id, formerly=[text_of(row, each) for each in self._former] or ())

    def others_in(self, row: Row) -> dict[str, str]:
        """The cells by which an erasure is to find the row's decisions, by column name."""
        used, measured = self._used, self._measured
        return {
            name: str(cell)
            for at, (name, cell) in enumerate(zip(self.table.header, row, strict=True))
            if cell and at not in used and not (at in measured and _MEASURE.fullmatch(cell))
        }

    def cell(self, row: Row, ours: str) -> str:
        return row[self.results[ours]].strip() if ours in self.results else ""

    def labels_in(self, cell: str, client: str | None) -> list[str]:
        """Read a label cell. What is not a label is returned as it was typed."""
        return self._readers[client].names(cell)

    def labelled(self, client: str | None, key: bytes) -> list[Written]:
        """The rows with this key, as the labelling wrote them."""
        return self._records[client].rows.get(key, [])

    def lineage(self, client: str | None) -> Lineage:
        return self._records[client].lineage

    def histories(self, vault: Vault, numbers: Iterable[int]) -> dict[int, History]:
        """Return the events on these rows."""
        found: dict[int, History] = {}
        # In the order of the rows, which is the quick one to fetch them in.
        for client, own in map_reduce(sorted(numbers), lambda n: self.lines[n].client).items():
            items = [self.item_of(self.table.row(number)) for number in own]
            found.update(zip(own, decisions_on(vault, self.parts[client]).histories(items)))  # noqa: B905
        return found

    @cached_property
    def known(self) -> int:
        """How many of its texts the labelling had. Quicker to tell than all that follows."""
        texts = {client: record.lineage.marks.digests() for client, record in self._records.items()}
        return sum(
            key[:DIGEST_BYTES] in texts.get(self._client_in(cells), ())
            for key, cells in self._scanned
        )

    @cached_property
    def lines(self) -> dict[int, Line]:
        """The rows of the clients that we have a record for, numbered among all."""
        lines, marks, met = {}, dict[Cells, Mark](), Counter[Place]()
        for number, (key, cells) in enumerate(self._scanned, 1):
            if (client := self._client_in(cells)) in self.parts:
                mark = marks.get(cells) or marks.setdefault(cells, self._mark(client, cells))
                if self.written.id_column:
                    place = client, key[:DIGEST_BYTES]
                    key = self._records[client].key_for(key, met[place])
                    met[place] += 1
                lines[number] = Line(client, key, mark)
        return lines

    @cached_property
    def numbers(self) -> dict[Place, list[int]]:
        """The numbers of the rows that share each key."""
        found: dict[Place, list[int]] = {}
        for number, line in self.lines.items():
            found.setdefault(line[:2], []).append(number)
        return found

    @cached_property
    def descents(self) -> dict[str | None, Descent]:
        rows = defaultdict[str | None, dict[bytes, list[Mark]]](dict)
        for (client, key), numbers in self.numbers.items():
            rows[client][key] = [self.lines[number].mark for number in numbers]
        place = full_path(self.path)
        is_in_place = self.written.path == place and bool(self.written.stamp)
        return {
            client: Descent(rows[client], record.rows, record.lineage, place, is_in_place)
            for client, record in self._records.items()
        }

    @property
    def fit(self) -> Fit:
        return Fit(*map(sum, zip(*(each.fit for each in self.descents.values()), strict=True)))

    @cached_property
    def origins(self) -> dict[int, Mark | None]:
        """What each row showed before anybody touched it. None if we did not write that row."""
        found: dict[int, Mark | None] = {}
        for (client, key), numbers in self.numbers.items():
            found.update(zip(numbers, self.descents[client].origins(key), strict=True))
        return found

    @cached_property
    def edits(self) -> list[Edit]:
        return [
            Edit(number, *line, was)
            for number, line in self.lines.items()
            if (was := self.origins[number]) is None or is_edit(line.mark, was)
        ]

    def untaken(self, vault: Vault) -> list[Edit]:
        """Return the edits that are no decisions yet."""
        histories = self.histories(vault, (e.number for e in self.edits if e.can_be_taken))
        return [e for e in self.edits if not e.is_in(histories.get(e.number, History()))]

    @property
    def has_other_columns(self) -> bool:
        return self.written.header not in ("", RowHash(self.table.header, ()).header)

    def remarks(self) -> list[int]:
        """Number the rows in which a person has changed what is no decision, such as the note."""
        rest, found = RowHash(self.table.header, self._used), []
        for number, (row, (key, _)) in enumerate(zip(self.table.rows(), self._scanned), 1):  # noqa: B905
            if not (was := self.origins.get(number)):
                continue
            client, own, now = self.lines[number]
            rests = (each.rest for each in self.labelled(client, own))
            if (
                has_remark(now, was)
                or now.status not in (was.status, "ok", "")
                or key[:DIGEST_BYTES] != own[:DIGEST_BYTES]
                or (self.written.header and rest.of(row) not in rests)
            ):
                found.append(number)
        return found

    @cached_property
    def strays(self) -> list[int]:
        """Rows whose client cell was changed, or that were labelled by hand for no known client.

        The untouched rows of a client that failed, or was erased since, are not among them.
        """
        if len(self.lines) == len(self.table):
            return []
        known = {*self.parts, *self.ledger.file_of(self.written)}
        absent = {
            key[:DIGEST_BYTES]
            for client, record in self._records.items()
            for key, rows in record.rows.items()
            if len(rows) > len(self.numbers.get((client, key), ()))
        }
        return [
            number
            for number, (key, cells) in enumerate(self._scanned, 1)
            if self._client_in(cells) not in known
            if key[:DIGEST_BYTES] in absent or (cells[1].strip() and not cells[4].strip())
        ]

    @cached_property
    def _used(self) -> set[int | None]:
        return {*self._text, self._client, *self.results.values()}

    @cached_property
    def _measured(self) -> set[int]:
        """In a very wide table, the later columns in which a small number is nobody's."""
        header = self.table.header
        later = range(_COLUMNS_INDEXED, len(header)) if len(header) > _WIDE_COLUMNS else ()
        return {at for at in later if at != self._id and not numbers_people(header[at])}

    @property
    def _scanned(self) -> Iterable[tuple[bytes, Cells]]:
        columns = self._client, *map(self.results.get, _MARKED)
        return zip(*_scan(self.table, self._text, self._id, columns), strict=True)

    def _client_in(self, cells: Cells) -> str | None:
        return self.written.client if self._client is None else client_in(cells[0])

    def _mark(self, client: str | None, cells: Cells) -> Mark:
        """Each label is spelt as we spell it."""
        _, label, status, source, version, note = map(str.strip, cells)
        spelt = label_cell(self.labels_in(label, client))
        return Mark(spelt, status.lower(), source, version, plain_note(note))


def has_remark(now: Mark, was: Mark) -> bool:
    """Whether the note is a person's."""
    if was.note is None:
        # Version 0.1 recorded no notes. A label that it took from a spreadsheet may still have one.
        return was.status == "ok" and bool(now.note and not now.note.startswith(_OLD_NOTES))
    return now.note not in ("", was.note)


# A file is held against each labelling that it may come from, and is read once for them all.
@lru_cache(maxsize=1)
def _scan(
    table: Table, text: tuple[int, ...], id: int | None, columns: tuple[int | None, ...]
) -> tuple[list[bytes], list[Cells]]:
    """Each row's key, and its cells in these columns."""
    keys, found, seen = [], [], dict[Cells, Cells]()
    for row in table.rows():
        keys.append(row_key(text_of(row, text), "" if id is None else row[id].strip()))
        cells = tuple(["" if at is None else row[at] for at in columns])
        found.append(seen.setdefault(cells, cells))
    return keys, found


def identify(ledger: Ledger, table: Table, path: str, options: OutputOptions) -> LabelledFile:
    """Find which labelling a file comes from, even if it was renamed, sorted or cut down."""
    client, key = checked_client(options.get("client")), options.get("key")
    table.columns(columns := listed(options.get("column")))
    ledger.check_spelling(client)
    here = ledger.latest_at(path)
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
    if not (files := best_matches(ledger, table, path, candidates)):
        whose = f"client {client}" if client else "a job without `client`"
        raise ConfigurationError(
            f"There is no record that `coquina classify` wrote the rows of {table.name} for "
            f"{whose}. Check `client`, `key`, `column` and COQUINA_HOME, and that the file still "
            "has its text and label columns."
        )
    file, first = files[0], files[0].written
    for other in (each.written for each in files):
        if other.path != first.path and not other.question.fits(first.question):
            raise ConfigurationError(
                f"{table.name} may be a copy of {first.path or 'standard output'} or of "
                f"{other.path or 'standard output'}, which are for different tasks. Put it in "
                "the place of the one that it came from."
            )
    return file


def best_matches(
    ledger: Ledger, table: Table, path: str, candidates: Iterable[Parts]
) -> list[LabelledFile]:
    """Return the file as a copy of each labelling that fits it best. Those come newest first."""
    place = full_path(path)
    by_place = map_reduce(candidates, lambda parts: first_part(parts).path == place)
    here, elsewhere = by_place.get(True, []), by_place.get(False, [])
    best, best_rank = list[LabelledFile](), (0, 0, 0, 0, False)
    for at, parts in enumerate(chain(here, elsewhere)):
        # Another job on the same rows may happen to have answered as the person did.
        if at == len(here) and any(not f.fit.unexplained and f.known == len(f.lines) for f in best):
            break
        try:
            file = LabelledFile(ledger, table, parts, path)
        except TableError:
            continue
        # An output that was labelled again also fits its first job, whose columns have no prefix.
        likeness = file.known, len(file.written.results["label"])
        if not file.known or likeness < best_rank[:2]:
            continue
        unexplained, edits = file.fit
        is_in_place = all(each.is_in_place for each in file.descents.values())
        # One label that is as an earlier run had it is more likely an edit than an old copy.
        if at == 0 and is_in_place and edits and file.written.header:
            edits -= not any(edit.was and edit.was.source == "human" for edit in file.edits)
        rank = *likeness, -unexplained, -edits, is_in_place
        if rank >= best_rank:
            best, best_rank = [*best, file] if rank == best_rank else [file], rank
        if is_in_place and not (unexplained or edits) and file.known == len(file.lines):
            break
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
