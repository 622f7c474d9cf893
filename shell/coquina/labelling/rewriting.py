"""Writing decisions into an output file, without losing anything that it holds."""

import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self
from zipfile import BadZipFile, ZipFile

from coquina.batch.columns import label_cell
from coquina.batch.decision_events import History
from coquina.errors import ConfigurationError
from coquina.labelling.edits import LabelledFile
from coquina.labelling.ledger import Ledger, Mark, stamp_of
from coquina.labelling.rows import Row
from coquina.tables import Table, TableError, write_table
from coquina.tables.delimited import without_formulas
from coquina.tables.formats import FORMAT_OF_SUFFIX, WRITTEN_SUFFIXES
from coquina.tables.workbooks import check_unpacked_size
from coquina_privacy import VaultError

Labels = tuple[str, ...]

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


def refuse_rich_workbook(path: str) -> None:
    """Check before the file is read. What is no workbook is for the reader to judge."""
    suffix = Path(path).suffix.lower()
    if suffix in FORMAT_OF_SUFFIX and suffix not in WRITTEN_SUFFIXES:
        raise _refusal(path, f"the {suffix} format")
    with suppress(OSError, BadZipFile), ZipFile(path) as book:
        names = book.namelist()
        if not any(map(_RESAVED.match, names)):
            return
        check_unpacked_size(book, path)
        for what, (part, sign) in _SIGNS.items():
            if any(re.search(sign, book.read(name)) for name in names if name.startswith(part)):
                raise _refusal(path, what)
        if any(map(_EXTRA_PARTS.match, names)):
            raise _refusal(path, "comments, pictures, charts or tables")


def refuse_titled(table: Table) -> None:
    if table.has_title:
        raise _refusal(table.name, "rows above its header")


def _refusal(path: str, what: str) -> ConfigurationError:
    return ConfigurationError(
        f"{path} has {what}, which writing decisions into it would lose. Save the labelled table "
        "alone as a CSV file, and review that."
    )


class Rewriter:
    """`stamp` is the file's from before it was read."""

    def __init__(self, path: str, stamp: list[int], file: LabelledFile, ledger: Ledger) -> None:
        self._path, self._stamp, self._file, self._ledger = path, stamp, file, ledger
        self._marks = file.marks_of(file.lines.values())
        for client, recorded in file.recorded().items():
            self._marks[client].former = recorded.former
        # Copies made before the review are still compared with these.
        self._first_records = {(part.client, part.id) for part in file.parts.values()}

    def shows(self, number: int, shown: Shown) -> bool:
        """Whether the row had this decision when it was read."""
        mark = self._file.lines[number].mark
        return shown.source == "human" and mark == _decided(mark, shown)

    def check_untouched(self) -> None:
        if stamp_of(self._path) != self._stamp:
            raise TableError(
                f"{self._path} was changed or moved by another program, so it is left as it is. "
                f"Your decisions are saved. Stop this review, run `coquina correct {self._path}`, "
                "and review it again to write them in."
            )

    def write(self, decided: Mapping[int, Shown]) -> None:
        """Write the rows as they were read, but for these decisions by row number."""
        table = self._file.table
        self.check_untouched()
        with write_table(self._path, table.header, like=table, in_place=True) as writer:
            for number, row in enumerate(table.rows(), 1):
                writer.write(self._with(row, decided[number]) if number in decided else row)
            self.check_untouched()
        self._stamp = stamp_of(self._path)
        self.remember(decided)

    def remember(self, decided: Mapping[int, Shown]) -> None:
        earlier = self._file.parts
        marks = self._file.marks_of(
            line._replace(mark=_decided(line.mark, decided[number])) if number in decided else line
            for number, line in self._file.lines.items()
        )
        for client, own in marks.items():
            own.follow(self._marks[client])
        self._file.remember(self._path, marks)
        self._marks = marks
        for client, part in earlier.items():
            is_current = part.id == self._file.parts[client].id
            if not is_current and (client, part.id) not in self._first_records:
                self._ledger.discard(part)

    def _with(self, row: Row, shown: Shown) -> Row:
        label = label_cell(shown.labels)
        if self._file.table.is_delimited:
            (label,) = without_formulas([label])
        cells = {
            "label": label,
            "status": shown.status,
            "source": shown.source,
            "confidence": "" if shown.confidence is None else f"{shown.confidence:.3f}",
            "note": shown.note,
        }
        changed = {at: cells[name] for name, at in self._file.results.items() if name in cells}
        return [changed.get(at, cell) for at, cell in enumerate(row)]


def _decided(mark: Mark, shown: Shown) -> Mark:
    return Mark(label_cell(shown.labels), shown.status, shown.source, mark.prompt_version)


class RewriteSchedule:
    """Writes a small file at once, and a large one a little later for many decisions.

    `problem` says why the file is behind. A write that failed is tried again.
    """

    def __init__(self, rewriter: Rewriter, *, at_once: bool) -> None:
        self.problem = ""
        self._rewriter, self._at_once = rewriter, at_once
        self._wanted: dict[int, Shown] = {}
        self._written: dict[int, Shown] = {}
        self._writing, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._keep_writing, daemon=True).start()

    @property
    def is_behind(self) -> bool:
        return self._wanted != self._written

    def update(self, decided: Mapping[int, Shown | None]) -> None:
        """Make the file show these decisions, by row number. None gives a row back as it was."""
        # Replaced whole, so that a write under way keeps a steady view without a lock.
        wanted = dict(self._wanted)
        for number, shown in decided.items():
            if shown is None or self._rewriter.shows(number, shown):
                wanted.pop(number, None)
            else:
                wanted[number] = shown
        self._wanted = wanted
        if self._at_once:
            self._write()

    def close(self) -> None:
        self._closed.set()
        self._write()
        if not self.is_behind:
            self.problem = ""

    def _keep_writing(self) -> None:
        took = 0.0
        # Writing slows the page, so a large file must not be written all the time.
        while not self._closed.wait(max(_PAUSE_SECONDS, _PAUSE_PER_SECOND_WRITING * took)):
            start = time.monotonic()
            self._write()
            took = time.monotonic() - start

    def _write(self) -> None:
        with self._writing:
            wanted = self._wanted
            try:
                self._rewriter.check_untouched()
            except (TableError, OSError) as error:
                self.problem = str(error)
                return
            try:
                if wanted != self._written or self.problem:
                    self._rewriter.write(wanted)
            except (TableError, VaultError, OSError) as error:
                self.problem = f"Your decisions are saved, but the file is behind. {error}"
            else:
                self._written, self.problem = wanted, ""
