"""Our own record of what we wrote into each output file, by which a person's work is told apart.

A labelling's record has a short hash of each row, and never its text. Each later writing of the
file is a `Revision` of that. Both are saved before the file appears.
"""

from __future__ import annotations

import os
import secrets
import time
from base64 import b64decode, b64encode
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from hashlib import blake2b
from itertools import repeat
from pathlib import Path
from struct import Struct
from typing import TYPE_CHECKING, Any, NamedTuple

from coquina.batch.decisions import Decisions, Task, text_digest
from coquina.telemetry import log
from coquina_privacy import VaultError
from coquina_privacy.vault.record import Record
from coquina_prompts.prompt import stored_name

if TYPE_CHECKING:
    from coquina_privacy import Vault


EXPORTS = "exports"
DIGEST_BYTES = 8
_ROW, _DETAIL = Struct("<8sI"), Struct("<8s4sH")
_NO_ID, _NO_CONFIDENCE = bytes(DIGEST_BYTES), 0xFFFF
_LABELLINGS_KEPT = 20  # for one path
_SECONDS_KEPT = 400 * 24 * 3600  # once the file is replaced or gone
_REVISIONS_KEPT = 50


class Mark(NamedTuple):
    """A row's result cells, and the ids of the decisions that they stand for."""

    label: str
    status: str
    source: str
    prompt_version: str = ""
    note: str | None = None
    """None in what version 0.1 recorded, which has no events either."""
    events: tuple[str, ...] = ()


class Written(NamedTuple):
    """A row as a labelling wrote it. `rest` is a hash of its other cells."""

    mark: Mark
    rest: bytes
    confidence: float | None


Changes = Mapping[bytes, Mark | None]
"""Marks by row key. None gives a row back the mark that its labelling wrote."""


def row_digest(text: str) -> bytes:
    return text_digest(text)[:DIGEST_BYTES]


class Marks:
    """One client's rows, at 26 bytes each. A row's key is its text's digest, then any id's."""

    def __init__(self) -> None:
        self.kinds: dict[Mark, int] = {}
        self.packed, self.details = bytearray(), bytearray()

    def add(
        self, key: bytes, mark: Mark, rest: bytes = b"", confidence: float | None = None
    ) -> None:
        thousandths = _NO_CONFIDENCE if confidence is None else round(confidence * 1000)
        self.packed += _ROW.pack(key, self.kinds.setdefault(mark, len(self.kinds)))
        self.details += _DETAIL.pack(key[DIGEST_BYTES:], rest, thousandths)

    def __len__(self) -> int:
        return len(self.packed) // _ROW.size

    def to_json(self) -> dict[str, object]:
        return {
            "kinds": list(self.kinds),
            "packed": b64encode(self.packed).decode(),
            "details": b64encode(self.details).decode(),
        }

    def digests(self) -> set[bytes]:
        return {digest for digest, _ in _ROW.iter_unpack(self.packed)}

    def by_key(self) -> dict[bytes, list[Written]]:
        kinds, found = list(self.kinds), dict[bytes, list[Written]]()
        unknown = repeat((_NO_ID, b"", _NO_CONFIDENCE))
        details = _DETAIL.iter_unpack(self.details) if self.details else unknown
        rows = zip(_ROW.iter_unpack(self.packed), details, strict=False)
        for (digest, kind), (id, rest, thousandths) in rows:
            confidence = None if thousandths == _NO_CONFIDENCE else thousandths / 1000
            key = digest if id == _NO_ID else digest + id
            found.setdefault(key, []).append(Written(kinds[kind], rest, confidence))
        return found


@dataclass(frozen=True)
class Output:
    """One client's part of a file as a labelling wrote it. The parts of one file share `at`.

    `results` maps each of our columns to its name there. `stamp` tells an untouched file, and is
    empty until that has appeared. `former_columns` are the text columns of the task's earlier
    labellings. Version 0.1 recorded no `instructions`, and no `header`, which is a hash.
    """

    client: str | None
    client_column: str | None
    text_columns: list[str]
    results: dict[str, str]
    labels: dict[str, str]
    key: str | None
    multi: bool
    path: str = ""
    stamp: list[int] = field(default_factory=list)
    at: float = 0
    id: str = ""
    id_column: str | None = None
    instructions: str | None = None
    former_columns: list[list[str]] = field(default_factory=list)
    header: str = ""
    model_folder: str | None = None
    examples_id: str | None = None
    """Set if the embedded model gave the labels: empty if it had no examples."""
    whole_text: bool = True
    """False if each text's newest message was read, which version 0.1 never did."""

    @property
    def question(self) -> Task:
        multi = None if self.instructions is None else self.multi
        return Task.of(self.labels, self.key, self.instructions, multi)

    @property
    def task(self) -> str:
        return self.question.name


Parts = Mapping[str | None, Output]


@dataclass(frozen=True)
class Revision:
    """One client's rows in a later writing of a file, as changes to the one that it was made from.

    An empty `parent` is the labelling itself. `taken` are the ids of the decisions that came from
    edits to it. If it `is_typed`, we did not write it, but found it so and took its edits.
    """

    parent: str
    path: str
    changes: Changes
    taken: Sequence[str] = ()
    is_typed: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Lineage:
    """All the writings that descend from one part of a labelling, the oldest first.

    `former` has the marks of those that are no longer kept, which an old copy may still show.
    """

    marks: Marks
    revisions: Sequence[Revision] = ()
    former: Mapping[bytes, Collection[Mark]] = field(default_factory=dict)


def first_part(parts: Parts) -> Output:
    """Any client's part tells what they all share: the path, the time and the columns."""
    return next(iter(parts.values()))


def decisions_on(vault: Vault, part: Output) -> Decisions:
    """Return the decisions on exactly the task of the job that wrote this part."""
    return Decisions(
        vault,
        labels=part.labels,
        key=part.key,
        client=part.client,
        instructions=part.instructions,
        multi=None if part.instructions is None else part.multi,
    )


def full_path(path: str | Path) -> str:
    return "" if str(path) == "-" else str(Path(path).resolve())


def stamp_of(path: str | Path) -> list[int]:
    if str(path) == "-" or not Path(path).is_file():
        return []
    status = Path(path).stat()
    return [status.st_ino, status.st_size, status.st_mtime_ns]


class Ledger:
    def __init__(self, vault: Vault) -> None:
        self._outputs, self._rows = vault.store("outputs"), vault.store("output rows")
        self._changes, self._exports = vault.store("output changes"), vault.store(EXPORTS)

    def note_export(self, path: str | Path, client: str | None) -> None:
        """Note a file of a client's real values, so that an erasure can say to check it."""
        if place := full_path(path):
            try:
                self._exports.put([Record(os.fsencode(place), place)], client=client)
            except VaultError as error:
                log.warning("An erasure will not list %s among the files to check. %s", path, error)

    def paths(self, clients: Iterable[str | None]) -> list[str]:
        """List the outputs and exports of these clients that are still there."""
        found: list[str] = []
        for client in clients:
            found += (data["path"] for data in reversed(self._outputs.values(client=client)))
            found += self._exports.values(client=client)
        return [path for path in dict.fromkeys(found) if path and Path(path).is_file()]

    def check_spelling(self, client: str | None) -> None:
        self._outputs.check_spelling(client)

    # Labellings

    def record(self, path: str | Path, parts: list[tuple[Output, Marks]]) -> list[Output]:
        """Note a file that is about to appear. Writing the same again takes no more room."""
        place, now = full_path(path), time.time()
        stored = [marks.to_json() for _, marks in parts]
        # One id for all the parts. With its own, a client whose rows had not changed would be
        # taken out of the earlier writing, which copies of the file are still compared with.
        each = [ascii([o.client, o.task, rows]) for (o, _), rows in zip(parts, stored, strict=True)]
        content = blake2b(ascii([place, sorted(each)]).encode()).digest()
        for (output, _), rows in zip(parts, stored, strict=True):
            self._rows.put([Record(content, rows)], client=output.client)
        saved = [replace(output, path=place, at=now, id=content.hex()) for output, _ in parts]
        self.amend(saved)
        return saved

    def confirm(self, path: str | Path, parts: Iterable[Output]) -> None:
        """Note that the file has appeared, and drop the records that are too old to be needed."""
        stamp = stamp_of(path)
        self.amend(replace(part, stamp=stamp) for part in parts)
        newer, oldest = Counter[str](), time.time() - _SECONDS_KEPT
        for file in self.files():
            written = first_part(file)
            is_stale = written.at < oldest and (newer[written.path] or not stamp_of(written.path))
            if is_stale or newer[written.path] >= _LABELLINGS_KEPT:
                for part in file.values():
                    self._discard(part)
            newer[written.path] += 1

    def amend(self, parts: Iterable[Output]) -> None:
        for part in parts:
            self._outputs.put([Record(_key(part), asdict(part))], client=part.client)

    def files(self) -> Iterator[Parts]:
        """Yield each labelling, newest first, as its parts by client."""
        by_time: defaultdict[float, dict[str | None, Output]] = defaultdict(dict)
        for client in map(stored_name, self._outputs.clients()):
            for data in self._outputs.values(client=client):
                by_time[data["at"]][client] = Output(**data | {"client": client})
        return (by_time[at] for at in sorted(by_time, reverse=True))

    def latest_at(self, path: str | Path) -> Parts | None:
        place = full_path(path)
        return next((f for f in self.files() if place and first_part(f).path == place), None)

    def file_of(self, output: Output) -> Parts:
        """Return every client's part of the labelling that this one belongs to."""
        own = (file for file in self.files() if first_part(file).id == output.id)
        return next(own, {output.client: output})

    def _discard(self, part: Output) -> None:
        later = [_key(part, each["id"]) for each in self._index(part)]
        self._outputs.delete([_key(part)], client=part.client)
        self._rows.delete([_key(part)], client=part.client)
        self._changes.delete([_key(part), _key(part, "former"), *later], client=part.client)

    # Revisions

    def lineage(self, part: Output) -> Lineage:
        (rows,) = self._rows.get([_key(part)], client=part.client)
        marks, index = Marks(), self._index(part)
        if rows is None:
            return Lineage(marks)
        marks.kinds = {_mark(kind): number for number, kind in enumerate(rows["kinds"])}
        marks.packed += b64decode(rows["packed"])
        marks.details += b64decode(rows.get("details", ""))
        keys = [_key(part, name) for name in ("former", *(each["id"] for each in index))]
        former, *changes = self._changes.get(keys, client=part.client)
        if None in changes and index != self._index(part):
            return self.lineage(part)
        revisions = list(map(_revision, index, changes))
        return Lineage(marks, revisions, _former([*rows.get("former", ()), *(former or ())]))

    def revise(self, part: Output, revision: Revision, whole: Changes, rows: int) -> None:
        """Add a revision. `whole` is all that sets it apart from the labelling, of so many rows."""
        index: list[dict[str, Any]] = []
        (stored,) = self._outputs.get([_key(part)], client=part.client)
        if stored is None:
            return
        if revision.path != part.path:
            self.note_export(revision.path, part.client)
        # Its decisions are under the task that it was last given.
        if (stored["key"], stored["labels"]) != (part.key, part.labels):
            self.amend([Output(**stored | {"key": part.key, "labels": part.labels})])

        def added(found: list[Any]) -> list[Record]:
            index[:] = found[0] or ()
            has_parent = revision.parent in {"", *(each["id"] for each in index)}
            saved = revision if has_parent else replace(revision, parent="", changes=whole)
            index.append(_entry(saved))
            return [Record(_key(part), index), _changes_record(part, saved)]

        self._changes.update_all([_key(part)], added, client=part.client)
        if _is_over(index, 2 * _REVISIONS_KEPT, 2 * rows):
            self._thin(part, index, rows)

    def _thin(self, part: Output, index: list[dict[str, Any]], rows: int) -> None:
        """Fold the oldest revisions into those that were made from them."""
        dropped: list[bytes] = []

        def thinned(found: list[Any]) -> list[Record]:
            now, earlier, *changes = found
            dropped.clear()
            if [each["id"] for each in now or ()] != [each["id"] for each in index]:
                return []
            kept, former = list(map(_revision, now, changes)), _former(earlier or ())
            while _is_over(list(map(_entry, kept)), _REVISIONS_KEPT, rows):
                old = kept.pop(0)
                dropped.append(_key(part, old.id))
                for key, mark in old.changes.items():
                    if mark and not old.is_typed:
                        former.setdefault(key, set()).add(mark._replace(events=()))
                for at, child in enumerate(kept):
                    if child.parent == old.id:
                        kept[at] = replace(
                            child, parent="", changes={**old.changes, **child.changes}
                        )
            return [
                Record(_key(part), list(map(_entry, kept))),
                Record(_key(part, "former"), [(key.hex(), [*own]) for key, own in former.items()]),
                *(_changes_record(part, each) for each in kept if not each.parent),
            ]

        keys = [_key(part, name) for name in ("", "former", *(each["id"] for each in index))]
        self._changes.update_all(keys, thinned, client=part.client)
        self._changes.delete(dropped, client=part.client)

    def _index(self, part: Output) -> list[dict[str, Any]]:
        return self._changes.get([_key(part)], client=part.client)[0] or []


def _key(part: Output, name: str = "") -> bytes:
    return bytes.fromhex(part.id) + name.encode()


def _mark(data: Sequence[Any]) -> Mark:
    mark = Mark(*data)
    return mark._replace(events=tuple(mark.events))


def _former(stored: Iterable[Any]) -> dict[bytes, set[Mark]]:
    found: dict[bytes, set[Mark]] = {}
    for key, marks in stored:
        found.setdefault(bytes.fromhex(key), set()).update(map(_mark, marks))
    return found


def _entry(revision: Revision) -> dict[str, Any]:
    """What a lineage's index says of a revision: all but its changes, which it counts."""
    return vars(revision) | {"changes": len(revision.changes)}


def _changes_record(part: Output, revision: Revision) -> Record:
    kinds: dict[Mark | None, int] = {}
    rows = {key.hex(): kinds.setdefault(mark, len(kinds)) for key, mark in revision.changes.items()}
    return Record(_key(part, revision.id), {"kinds": list(kinds), "rows": rows})


def _revision(entry: dict[str, Any], stored: dict[str, Any] | None) -> Revision:
    stored = stored or {"kinds": [], "rows": {}}
    kinds = [kind and _mark(kind) for kind in stored["kinds"]]
    changes = {bytes.fromhex(key): kinds[kind] for key, kind in stored["rows"].items()}
    return replace(Revision(**entry), changes=changes)


def _is_over(index: Sequence[dict[str, Any]], revisions: int, changes: int) -> bool:
    later = sum(each["changes"] for each in index if each["parent"])
    return len(index) > revisions or later > max(changes, 20 * revisions)
