"""Our own record of the labels in each output file, by which a person's edits are told apart.

It holds a short hash of each row's text and never the text. Only `erase` deletes it.
"""

from __future__ import annotations

import os
import time
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from hashlib import blake2b
from pathlib import Path
from struct import Struct
from typing import TYPE_CHECKING, NamedTuple

from coquina.batch.decisions import Task, text_digest
from coquina.telemetry import log
from coquina_privacy import VaultError
from coquina_privacy.vault.record import Record
from coquina_prompts.prompt import stored_name

if TYPE_CHECKING:
    from coquina_privacy import Vault


EXPORTS = "exports"
_ROW = Struct("<8sI")


class Mark(NamedTuple):
    """The cells of a row that tell what was written there, and by which run."""

    label: str
    status: str
    source: str
    prompt_version: str


def row_digest(text: str) -> bytes:
    return text_digest(text)[:8]


class Marks:
    """One client's rows, at twelve bytes each.

    `former` holds the marks that a review replaced, which an open spreadsheet may still show.
    """

    def __init__(self) -> None:
        self.kinds: dict[Mark, int] = {}
        self.packed = bytearray()
        self.former: dict[bytes, set[Mark]] = {}

    def add(self, digest: bytes, mark: Mark) -> None:
        self.packed += _ROW.pack(digest, self.kinds.setdefault(mark, len(self.kinds)))

    def to_json(self) -> dict[str, object]:
        return {
            "kinds": list(self.kinds),
            "former": sorted((digest.hex(), sorted(own)) for digest, own in self.former.items()),
            "packed": b64encode(self.packed).decode(),
        }

    def by_digest(self) -> dict[bytes, dict[Mark, int]]:
        """Count the rows of each text by their marks."""
        kinds, found = list(self.kinds), dict[bytes, dict[Mark, int]]()
        for digest, kind in _ROW.iter_unpack(self.packed):
            twins = found.setdefault(digest, {})
            twins[kinds[kind]] = twins.get(kinds[kind], 0) + 1
        return found

    def follow(self, earlier: Marks) -> None:
        """Note which marks of the same rows, in the same order, these have replaced."""
        self.former = {digest: set(marks) for digest, marks in earlier.former.items()}
        old, new = list(earlier.kinds), list(self.kinds)
        rows = zip(_ROW.iter_unpack(earlier.packed), _ROW.iter_unpack(self.packed), strict=True)
        for (digest, was), (_, now) in rows:
            if old[was] != new[now]:
                self.former.setdefault(digest, set()).add(old[was])


@dataclass(frozen=True)
class Output:
    """One client's part of a file as it was written. The parts of one file share `at`.

    `results` maps each of our columns to its name there, and `stamp` tells an untouched file.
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

    @property
    def task(self) -> str:
        return Task.of(self.labels, self.key).name


Parts = Mapping[str | None, Output]


def first_part(parts: Parts) -> Output:
    """Any client's part tells what they all share: the path, the time and the columns."""
    return next(iter(parts.values()))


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
        self._exports = vault.store(EXPORTS)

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

    def record(
        self, path: str | Path, parts: list[tuple[Output, Marks]], *, is_whole: bool = True
    ) -> list[Output]:
        """Note a file that has just been written. Writing the same again takes no more room.

        Unless the marks are the whole truth about the file, it will not pass for untouched.
        """
        place, stamp, now = full_path(path), stamp_of(path) if is_whole else [], time.time()
        stored = [marks.to_json() for _, marks in parts]
        # One id for all the parts. With its own, a client whose rows had not changed would be
        # taken out of the earlier writing, which copies of the file are still compared with.
        each = [ascii([o.client, o.task, rows]) for (o, _), rows in zip(parts, stored, strict=True)]
        content = blake2b(ascii([place, sorted(each)]).encode()).digest()
        saved = []
        for (output, _), rows in zip(parts, stored, strict=True):
            output = replace(output, path=place, stamp=stamp, at=now, id=content.hex())
            self._rows.put([Record(content, rows)], client=output.client)
            self._outputs.put([Record(content, asdict(output))], client=output.client)
            saved.append(output)
        return saved

    def discard(self, output: Output) -> None:
        for store in (self._outputs, self._rows):
            store.delete([bytes.fromhex(output.id)], client=output.client)

    def files(self) -> Iterator[Parts]:
        """Yield each writing of a file, newest first, as its parts by client."""
        by_time: defaultdict[float, dict[str | None, Output]] = defaultdict(dict)
        for client in map(stored_name, self._outputs.clients()):
            for data in self._outputs.values(client=client):
                by_time[data["at"]][client] = Output(**data | {"client": client})
        return (by_time[at] for at in sorted(by_time, reverse=True))

    def file_of(self, output: Output) -> Parts:
        """Return every client's part of the writing that this one belongs to."""
        return next(file for file in self.files() if first_part(file).at == output.at)

    def marks(self, output: Output) -> Marks:
        (rows,) = self._rows.get([bytes.fromhex(output.id)], client=output.client)
        marks = Marks()
        marks.kinds = {Mark(*kind): number for number, kind in enumerate(rows["kinds"])}
        marks.packed += b64decode(rows["packed"])
        marks.former = {
            bytes.fromhex(digest): {Mark(*mark) for mark in own} for digest, own in rows["former"]
        }
        return marks
