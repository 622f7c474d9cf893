"""What a person decides on: one client's text, however many rows hold it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf, isnan

from coquina.cli.outputs.labelled_file import LabelledFile
from coquina.cli.outputs.ledger import Mark

Labels = tuple[str, ...]


@dataclass(slots=True, eq=False)
class Item:
    """`mark`, `confidence` and `note` are those of its most doubtful row, as it was read."""

    client: str | None
    text: str = field(repr=False)
    digest: bytes
    mark: Mark
    confidence: float | None
    note: str = field(repr=False)
    numbers: list[int]
    decided: Labels | None = None

    @property
    def is_flagged(self) -> bool:
        return self.mark.status != "ok"

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Lowest for the most doubtful."""
        # No confidence is the worst sign in a flagged row, and no sign at all in another. A
        # person's row that is undecided has lost its decision.
        unmeasured = -inf if self.is_flagged or self.mark.source == "human" else inf
        confidence = unmeasured if self.confidence is None else self.confidence
        return self.decided is not None, not self.is_flagged, confidence


def read_items(file: LabelledFile) -> list[Item]:
    items: dict[tuple[str | None, bytes], Item] = {}
    for number, row in enumerate(file.table.rows(), 1):
        if number not in file.lines or not (text := file.text_of(row)):
            continue
        client, digest, mark = file.lines[number]
        confidence, note = _number(file.cell(row, "confidence")), file.cell(row, "note")
        item = Item(client, text, digest, mark, confidence, note, [])
        first = items.setdefault((client, digest), item)
        first.numbers.append(number)
        if first is not item and item.rank < first.rank:
            first.mark, first.confidence, first.note = mark, confidence, note
    return list(items.values())


def count_rows(items: Iterable[Item]) -> int:
    return sum(len(item.numbers) for item in items)


def labels_of(item: Item, file: LabelledFile) -> Labels:
    """The labels that it has now."""
    if item.decided is not None:
        return item.decided
    known = file.parts[item.client].labels
    return tuple(name for name in file.labels_in(item.mark.label, item.client) if name in known)


@lru_cache(maxsize=4096)
def _number(cell: str) -> float | None:
    try:
        # Some spreadsheets save a decimal comma.
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return None if isnan(number) or abs(number) == inf else number
