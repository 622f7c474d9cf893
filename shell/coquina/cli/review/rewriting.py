"""Writes decisions into the output file, and keeps the ledger in step."""

from collections.abc import Mapping

from coquina.batch.columns import label_cell
from coquina.cli.outputs.labelled_file import LabelledFile, Row
from coquina.cli.outputs.ledger import Ledger, Mark, stamp_of
from coquina.cli.review.items import Labels
from coquina.tables import TableError, write_table
from coquina.tables.delimited import without_formulas


class Rewriter:
    """`stamp` is the file's from before it was read."""

    def __init__(self, path: str, stamp: list[int], file: LabelledFile, ledger: Ledger) -> None:
        self._path, self._stamp, self._file, self._ledger = path, stamp, file, ledger
        self._marks = file.marks_of(file.lines.values())
        for client, recorded in file.recorded().items():
            self._marks[client].former = recorded.former
        # Copies made before the review are still compared with these.
        self._first_records = {(part.client, part.id) for part in file.parts.values()}

    def shows(self, number: int, labels: Labels) -> bool:
        """Whether the row had this decision when it was read."""
        mark = self._file.lines[number].mark
        return mark == _decided(mark, labels)

    def check_untouched(self) -> None:
        if stamp_of(self._path) != self._stamp:
            raise TableError(
                f"{self._path} was changed or moved by another program, so it is left as it is. "
                f"Your decisions are saved. Stop this review, run `coquina correct {self._path}`, "
                "and review it again to write them in."
            )

    def write(self, decided: Mapping[int, Labels]) -> None:
        """Write the rows as they were read, but for these decisions by row number."""
        table = self._file.table
        self.check_untouched()
        with write_table(self._path, table.header, like=table, in_place=True) as writer:
            for number, row in enumerate(table.rows(), 1):
                writer.write(self._with(row, decided[number]) if number in decided else row)
            self.check_untouched()
        self._stamp = stamp_of(self._path)
        self.remember(decided)

    def remember(self, decided: Mapping[int, Labels]) -> None:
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

    def _with(self, row: Row, labels: Labels) -> Row:
        label = label_cell(labels)
        if self._file.table.is_delimited:
            (label,) = without_formulas([label])
        cells = {"label": label, "status": "ok", "source": "human", "confidence": "", "note": ""}
        changed = {at: cells[name] for name, at in self._file.results.items() if name in cells}
        return [changed.get(at, cell) for at, cell in enumerate(row)]


def _decided(mark: Mark, labels: Labels) -> Mark:
    return Mark(label_cell(labels), "ok", "human", mark.prompt_version)
