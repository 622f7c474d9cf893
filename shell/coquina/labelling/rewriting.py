"""Writing decisions into an output file, without losing anything that it holds."""

from __future__ import annotations

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self
from zipfile import BadZipFile, ZipFile

from coquina.batch.columns import label_cell
from coquina.batch.decision_events import History, Labels
from coquina.errors import ConfigurationError, counted
from coquina.labelling.descent import is_edit
from coquina.labelling.edits import LabelledFile, Place, has_remark, identify, plain_note, under_key
from coquina.labelling.ledger import Ledger, Mark, Output, Revision, full_path, stamp_of
from coquina.labelling.options import OutputOptions, Storage, listed
from coquina.labelling.rows import Row
from coquina.responsiveness import give_way, somebody_waits
from coquina.tables import Table, TableError, read_table, write_table
from coquina.tables.delimited import without_formulas
from coquina.tables.formats import FORMAT_OF_SUFFIX, WRITTEN_SUFFIXES
from coquina.tables.workbooks import check_unpacked_size
from coquina_privacy import VaultError
from coquina_privacy.vault.work import work_began, working

if TYPE_CHECKING:
    from coquina_privacy import Vault

UNDONE = "A person's decision was undone."

# Up to here, rewriting the file is too quick for a person to notice.
_SMALL_ROWS, _SMALL_BYTES = 2000, 2_000_000
_PAUSE_SECONDS = 2
_PAUSE_PER_SECOND_WRITING = 4
_EXTRA_PARTS = re.compile(r"xl/(\w*[cC]omments|drawings|media|charts|tables|pivot|vba)")
# By what is at stake: the parts of a workbook to search, and the sign of it there.
_SIGNS = {
    "other sheets": ("xl/workbook.xml", rb"(?s)<(\w+:)?sheet .*<(\w+:)?sheet "),
    "formulas, links or rules": (
        "xl/worksheets/",
        rb"<(\w++:)?(hyperlink|mergeCell|dataValidation|conditionalFormatting"
        # LibreOffice saves a plain TRUE as a formula.
        rb"|f(?![^>]*>(TRUE|FALSE)\(\)<))[ >]",
    ),
    "colours or fonts": (
        "xl/styles.xml",
        rb'(?s)<cellXfs(?:(?!</cellXfs).)*?(font|fill|border)Id="[1-9]',
    ),
    "formatted text": ("xl/sharedStrings.xml", rb"<rPr>"),
}
# Nothing that a person wrote, but `correct` has no need to undo it. Our own columns are 20 wide.
_VIEW_SIGNS = {
    "filters or widths": (
        "xl/worksheets/",
        rb'<(\w++:)?(autoFilter|pane)[ >]|<(row|col) [^>]*hidden="(1|true)"'
        rb'|<col (?=[^>]*customWidth="(1|true)")[^>]*\bwidth="(?!(19|20|21)[."])',
    )
}
# Spreadsheet programs add one of these, and our writer adds neither.
_RESAVED = re.compile(r"docProps/|xl/sharedStrings")


class Shown(NamedTuple):
    """What a row's result cells are to say, and the ids of the decisions that they stand for."""

    labels: Labels
    status: str = "ok"
    source: str = "human"
    confidence: float | None = None
    note: str = ""
    events: tuple[str, ...] = ()

    @classmethod
    def of(cls, history: History) -> Self | None:
        """Show what stands, with any conflict. None if nothing is decided."""
        if (labels := history.labels) is None:
            return None
        events, doubt = tuple(event.id for event in history.standing), history.doubt
        return cls(labels, "review" if doubt else "ok", "human", None, doubt, events)

    @classmethod
    def fitting(cls, history: History, part: Output) -> Self | None:
        """As `of`, but spelt as the job's labels are. None also if those cannot say it."""
        if (shown := cls.of(history)) is None:
            return None
        chosen = set(map(str.casefold, shown.labels))
        labels = tuple(label for label in part.labels if label.casefold() in chosen)
        fits = len(labels) == len(chosen) and (part.multi or len(labels) == 1)
        return shown._replace(labels=labels) if fits else None

    @property
    def mark(self) -> Mark:
        label, note = label_cell(self.labels), plain_note(self.note)
        return Mark(label, self.status, self.source, "", note, self.events)


@contextmanager
def locked(lock: Path, mode: int = 0o666) -> Iterator[None]:
    """Wait for whichever process or thread holds this lock. Its file goes afterwards."""
    from filelock import FileLock

    def remove() -> None:
        with suppress(OSError):
            lock.unlink()

    with ExitStack() as held:
        # Where there are no locks, go ahead. A soft lock could outlast a killed process.
        with suppress(OSError):
            held.enter_context(FileLock(lock, mode=mode, fallback_to_soft=False))
            held.callback(remove)
        yield


@contextmanager
def sole_writer(output: str) -> Iterator[None]:
    """The lock is beside the output, since colleagues who share that may have no other folder."""
    path = Path(output).resolve()
    is_plain = output != "-" and path.parent.is_dir() and (path.is_file() or not path.exists())
    with locked(path.with_name(f".{path.name[:40]}.lock")) if is_plain else ExitStack():
        yield


def extras_in(path: str, signs: Mapping[str, tuple[str, bytes]] = _SIGNS) -> str:
    """Name what a workbook holds besides one plain table. What is no workbook has nothing."""
    with suppress(OSError, BadZipFile), ZipFile(path) as book:
        names = book.namelist()
        if not any(map(_RESAVED.match, names)):
            return ""
        check_unpacked_size(book, path)
        for what, (part, sign) in signs.items():
            if any(re.search(sign, book.read(name)) for name in names if name.startswith(part)):
                return what
        if any(map(_EXTRA_PARTS.match, names)):
            return "comments, pictures, charts or tables"
    return ""


def _check_format(path: str) -> None:
    suffix = Path(path).suffix.lower()
    if suffix in FORMAT_OF_SUFFIX and suffix not in WRITTEN_SUFFIXES:
        raise _refusal(path, f"the {suffix} format")
    if what := extras_in(path):
        raise _refusal(path, what)


def _check_table(file: LabelledFile) -> None:
    if missing := [file.written.results[n] for n in ("status", "source") if n not in file.results]:
        raise ConfigurationError(
            f'{file.path} has lost its column "{missing[0]}", which marks decisions. Put it back.'
        )


def _refusal(path: str, what: str) -> ConfigurationError:
    return ConfigurationError(
        f"{path} has {what}, which writing decisions into it would lose. Save the labelled table "
        "alone as a CSV file, and review that."
    )


def can_be_rewritten(file: LabelledFile) -> bool:
    """Whether only the result cells would change, in a file that we may write."""
    path, table = file.path, file.table
    suffix = Path(path).suffix.lower()
    if not (stamp_of(path) and os.access(path, os.W_OK) and suffix in WRITTEN_SUFFIXES):
        return False
    if table.separator and table.separator not in ("\t" if suffix == ".tsv" else ",;"):
        return False
    try:
        _check_format(file.path)
        _check_table(file)
    except (ConfigurationError, TableError):
        return False
    return not (table.has_title or extras_in(path, _VIEW_SIGNS))


class Rewriter:
    """Makes a file show what it is given. `stamp` is the file's from before it was read.

    Hold `sole_writer` while it writes.
    """

    def __init__(self, vault: Vault, file: LabelledFile, stamp: list[int]) -> None:
        self.file, self._vault, self._stamp = file, vault, stamp
        self._written: dict[Place, Shown] = {}
        self._revisions = {client: each.revision for client, each in file.descents.items()}
        self._changes = {client: dict(each.changes) for client, each in file.descents.items()}

    @property
    def is_current(self) -> bool:
        """Whether the file is still the one that was last read or written here."""
        return stamp_of(self.file.path) == self._stamp

    def shows(self, place: Place, shown: Shown | None) -> bool:
        """Whether those rows say this already. None is as they were read."""
        if shown is None or place in self._written:
            return self._written.get(place) == shown
        file, wanted = self.file, shown.mark
        return all(
            (was := file.origins[number])
            and not is_edit(file.lines[number].mark, was)
            and (was[:3], {*was.events}) == (wanted[:3], {*wanted.events})
            and (was.note == wanted.note or wanted.status == "ok")
            for number in file.numbers[place]
        )

    def news(self, wanted: Mapping[Place, Shown | None]) -> dict[Place, Shown | None]:
        """Keep what would change the file. The vault has the last word on what is decided."""
        file = self.file
        firsts = {place: file.numbers[place][0] for place in wanted if place in file.numbers}

        def is_peoples(place: Place, number: int) -> bool:
            shown = wanted[place], self._written.get(place), file.lines[number].mark
            return not wanted[place] or any(one and one.source == "human" for one in shown)

        asked = [number for place, number in firsts.items() if is_peoples(place, number)]
        histories, news = file.histories(self._vault, asked), {}
        for place, number in firsts.items():
            shown = self._heeding(histories.get(number, History()), place, wanted[place])
            # The ledger has no confidences, so only writing makes sure of a new one.
            has_confidence = shown and shown.confidence is not None and place not in self._written
            if has_confidence or not self.shows(place, shown):
                news[place] = shown
        return news

    def write(self, news: Mapping[Place, Shown | None], taken: Collection[str] = ()) -> None:
        """Write the file with these changes. `taken` are the decisions that its edits made."""
        if not news:
            return
        file, table = self.file, self.file.table
        written = {place: shown for place, shown in {**self._written, **news}.items() if shown}
        by_row = {n: shown for place, shown in written.items() for n in file.numbers[place]}
        with write_table(file.path, table.header, like=table, in_place=True) as writer:
            for number, row in enumerate(table.rows(), 1):
                give_way()
                writer.write(self._with(number, row, by_row[number]) if number in by_row else row)
            marks = {
                (client, key): shown.mark if shown else file.descents[client].changes.get(key)
                for (client, key), shown in news.items()
            }
            revisions, changes = self._record(marks, taken, is_typed=False)
            if not self.is_current:
                raise _changed(file.path)
        self._stamp, self._written = stamp_of(file.path), written
        self._revisions |= revisions
        self._changes |= changes

    def accept(self, typed: Mapping[Place, Mark], taken: Collection[str]) -> None:
        """Note edits that were taken and must stay as they were typed."""
        self._record(typed, taken, is_typed=True)

    def _record(
        self, marks: Mapping[Place, Mark | None], taken: Collection[str], *, is_typed: bool
    ) -> tuple[dict[str | None, str], dict[str | None, dict[bytes, Mark]]]:
        """Return each changed client's new revision, and all that sets it apart."""
        file, by_client = self.file, defaultdict[str | None, dict[bytes, Mark | None]](dict)
        for (client, key), mark in marks.items():
            by_client[client][key] = mark
        revisions, changes = {}, {}
        for client, own in by_client.items():
            ids = [id for mark in own.values() if mark for id in mark.events if id in taken]
            revision = Revision(self._revisions[client], full_path(file.path), own, ids, is_typed)
            whole = {key: mark for key, mark in (self._changes[client] | own).items() if mark}
            file.ledger.revise(file.parts[client], revision, whole, len(file.lineage(client).marks))
            revisions[client], changes[client] = revision.id, whole
        return revisions, changes

    def _heeding(self, history: History, place: Place, wanted: Shown | None) -> Shown | None:
        file, (client, key) = self.file, place
        if decided := Shown.fitting(history, file.parts[client]):
            return wanted if wanted and wanted.events == decided.events else decided
        if wanted and (history.standing or wanted.source not in ("human", "")):
            return wanted._replace(events=tuple(event.id for event in history.standing))
        now = file.lines[file.numbers[place][0]].mark
        if now.source != "human" or history.standing or not history.events:
            return None
        rows = [row for row in file.labelled(client, key) if row.mark.source != "human"]
        if not rows:
            # A rerun wrote the decision itself, so only its event knows the label from before.
            saw = next((event.saw for event in history.events if event.saw is not None), None)
            label = now.label if saw is None else label_cell(saw)
            return Shown(tuple(file.labels_in(label, client)), "review", "", None, UNDONE)
        mark, _, confidence = min(rows, key=lambda row: row.mark.status == "ok")
        labels = tuple(file.labels_in(mark.label, client))
        return Shown(labels, mark.status, mark.source, confidence, mark.note or "")

    def _with(self, number: int, row: Row, shown: Shown) -> Row:
        file, remark = self.file, ""
        if (was := file.origins[number]) and has_remark(file.lines[number].mark, was):
            remark = file.cell(row, "note").removeprefix(was.note or "").strip()
        cells = {
            "label": label_cell(shown.labels),
            "status": shown.status,
            "source": shown.source,
            "confidence": "" if shown.confidence is None else f"{shown.confidence:.3f}",
            "note": f"{shown.note} {remark}".strip(),
        }
        if file.table.is_delimited:
            cells = dict(zip(cells, without_formulas([*cells.values()]), strict=True))
        changed = {at: cells[name] for name, at in file.results.items() if name in cells}
        return [changed.get(at, cell) for at, cell in enumerate(row)]


def _changed(path: str) -> TableError:
    return TableError(
        f"{path} was changed or moved by another program, so it is left as it is. Run "
        f"`coquina correct {path}`, which keeps its edits and writes the decisions in."
    )


@contextmanager
def rewriting(storage: Storage, path: str, options: OutputOptions) -> Iterator[RewriteSchedule]:
    """Open a file for a review. Refuses one in which that could lose somebody's work."""
    first = _read(storage, path, options)
    with first.file.table, closing(RewriteSchedule(first, storage, options)) as schedule:
        yield schedule


def _read(storage: Storage, path: str, options: OutputOptions) -> Rewriter:
    vault = storage.existing_vault()
    if not (stamp := stamp_of(path)):
        raise ConfigurationError(f"{path} is not a file. Name an output of `coquina classify`.")
    _check_format(path)
    with ExitStack() as on_error:
        columns = ["label", "status", *listed(options.get("column"))]
        table: Table = on_error.enter_context(read_table(path, columns=columns))
        if table.has_title:
            raise _refusal(path, "rows above its header")
        found = identify(Ledger(vault), table, path, options)
        file = found.with_parts(under_key(found.parts, storage, options))
        _check_table(file)
        _refuse_edits(file, vault)
        rewriter = Rewriter(vault, file, stamp)
        on_error.pop_all()
    return rewriter


def _refuse_edits(file: LabelledFile, vault: Vault) -> None:
    if file.strays:
        raise ConfigurationError(
            f"{file.path} has {counted(len(file.strays), 'edited row')} of a client that its job "
            f"did not label, from data row {file.strays[0]}. Undo the edit."
        )
    if not (edits := file.untaken(vault)):
        return
    advice = f"Take the labels with `coquina correct {file.path}` first."
    if not any(edit.can_be_taken for edit in edits):
        advice = "`coquina correct` cannot take a row whose text is new or empty: undo the edit."
    raise ConfigurationError(
        f"{file.path} has {counted(len(edits), 'edited row')}, from data row {edits[0].number}. "
        + advice
    )


class RewriteSchedule:
    """Writes a small file at once, and a large one a little later for many decisions.

    `file` is the file as it was first read. If another review, a correction or a labelling has
    written it since, the changes go into that writing. `problem` says why the file is behind. A
    write that failed is tried again.
    """

    def __init__(self, first: Rewriter, storage: Storage, options: OutputOptions) -> None:
        self.file, self.problem = first.file, ""
        self._rewriter, self._storage, self._options = first, storage, options
        is_light = Path(self.file.path).stat().st_size <= _SMALL_BYTES
        self._at_once, self._began = is_light and len(self.file.table) <= _SMALL_ROWS, work_began()
        self._wanted: dict[Place, Shown | None] = {}
        self._due: set[Place] = set()
        self._is_writing, self._refused = False, list[int]()
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_writing, daemon=True).start()

    @property
    def is_behind(self) -> bool:
        with self._lock:
            return bool(self._due) or self._is_writing

    def update(self, changed: Mapping[int, Shown | None]) -> None:
        """Make the file show these, by the rows' numbers in `file`. None is as a row was read."""
        wanted = {self.file.lines[number][:2]: shown for number, shown in changed.items()}
        with self._lock:
            self._wanted.update(wanted)
            self._due.update(wanted)
        if self._at_once:
            with somebody_waits():
                self._write()

    def close(self) -> None:
        self._closed.set()
        self._refused = []
        self._write(is_last=True)
        self._replace(self._rewriter)

    def _keep_writing(self) -> None:
        took = 0.0
        # Writing slows the page, so a large file must not be written all the time.
        while not self._closed.wait(max(_PAUSE_SECONDS, _PAUSE_PER_SECOND_WRITING * took)):
            start = time.monotonic()
            self._write()
            took = time.monotonic() - start

    def _write(self, *, is_last: bool = False) -> None:
        with self._writing:
            with self._lock:
                if not (self._wanted if is_last else self._due and not self._closed.is_set()):
                    return
                due, self._due, self._is_writing = self._due, set(), True
            try:
                with sole_writer(self.file.path), working(self._began):
                    self._bring_up_to_date(due)
                due, self.problem = set(), ""
            except (TableError, VaultError, OSError) as error:
                self.problem = f"Your decisions are saved, but the file is behind. {error}"
            finally:
                with self._lock:
                    self._due |= due
                    self._is_writing = False

    def _bring_up_to_date(self, due: set[Place]) -> None:
        if not self._rewriter.is_current:
            self._replace(rewriter := self._read_again())
            with self._lock:
                wanted = self._wanted.copy()
            due.update(
                place
                for place, shown in wanted.items()
                if place in rewriter.file.numbers and not (shown and rewriter.shows(place, shown))
            )
        self._rewriter.write(self._rewriter.news({place: self._wanted[place] for place in due}))

    def _read_again(self) -> Rewriter:
        path = self.file.path
        if (stamp := stamp_of(path)) != self._refused:
            with suppress(ConfigurationError, TableError):
                rewriter = _read(self._storage, path, self._options)
                if _is_same_job(rewriter.file, self.file):
                    return rewriter
                rewriter.file.table.close()
        self._refused = stamp
        raise _changed(path)

    def _replace(self, rewriter: Rewriter) -> None:
        if self._rewriter.file is not self.file:
            self._rewriter.file.table.close()
        self._rewriter = rewriter


def _is_same_job(one: LabelledFile, other: LabelledFile) -> bool:
    columns = [(each.written.text_columns, each.written.id_column) for each in (one, other)]
    return columns[0] == columns[1] and all(
        client in one.parts and part.question.fits(one.parts[client].question)
        for client, part in other.parts.items()
    )
