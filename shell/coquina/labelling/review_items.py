"""The items of a review: as they were read, and as they stand once decisions are counted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Literal, NamedTuple

from coquina.batch.decision_events import Draw, History, Labels
from coquina.batch.journal import RowText
from coquina.batch.reading import thread_of
from coquina.labelling.rewriting import Shown
from coquina.mail import Thread

State = Literal["conflict", "review", "failed", "audit", "ok", "decided"]


@dataclass(slots=True, eq=False, repr=False)
class Entry:
    """One client's ticket or text as it was read, with the cells of its most doubtful row."""

    client: str | None
    key: bytes
    """A digest of its id, or else of its text."""
    text: str
    id: str
    formerly: Sequence[str]
    choices: dict[str, str]
    multi: bool
    given: Labels
    status: str
    source: str
    confidence: float | None
    note: str
    rows: list[int]
    cells: tuple[str, ...] = ()
    """Its cells in the columns that are shown, row after row."""
    position: int = 0
    whole_text: bool = True
    """Whether the model read all of the text."""

    @property
    def thread(self) -> Thread:
        text = self.text
        return Thread(text, ((0, len(text)),)) if self.whole_text else thread_of(text)

    @property
    def subject(self) -> RowText:
        """What its decisions are kept under."""
        return RowText(self.text, id=self.id, formerly=self.formerly)

    @property
    def as_read(self) -> Shown:
        return Shown(self.given, self.status, self.source, self.confidence, self.note)

    @property
    def certainty(self) -> tuple[bool, float]:
        """Lowest for the most doubtful."""
        # No confidence is the worst sign in a flagged row, and no sign at all in another. A
        # person's row that is undecided has lost its decision.
        unmeasured = -inf if self.status != "ok" or self.source == "human" else inf
        return self.status == "ok", unmeasured if self.confidence is None else self.confidence

    def fits(self, labels: Sequence[str]) -> bool:
        return all(label in self.choices for label in labels) and (self.multi or len(labels) == 1)


class Standing(NamedTuple):
    """An entry at one moment."""

    state: State
    shown: Shown
    history: History
    draw: Draw | None


class ReviewItem:
    """A ticket as one person was shown it. Without an id column, all a client's rows with one text.

    It changes only when that person decides it or is shown it again, whatever others do.
    """

    __slots__ = ("_columns", "entry", "standing")

    def __init__(self, entry: Entry, standing: Standing, columns: Sequence[str]) -> None:
        self.entry, self.standing, self._columns = entry, standing, columns

    def __repr__(self) -> str:
        return f"<ReviewItem {self.position}: {self.state}, {self.label!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReviewItem) and other.entry is self.entry

    def __hash__(self) -> int:
        return hash(self.entry)

    @property
    def text(self) -> str:
        """The text that was labelled, as the file has it."""
        return self.entry.text

    @property
    def thread(self) -> Thread:
        """The `whole` text to show, and the `spans` of it that the model read, or its `newest`."""
        return self.entry.thread

    @property
    def id(self) -> str:
        """Its cell in the job's id column, or "" if the job had none."""
        return self.entry.id

    @property
    def client(self) -> str | None:
        """Whose it is."""
        return self.entry.client

    @property
    def cells(self) -> dict[str, str]:
        """Its first row's cells in the columns that `show` named."""
        return dict(zip(self._columns, self.entry.cells, strict=False))

    @property
    def rows(self) -> list[int]:
        """Its data rows, counted from 1."""
        return self.entry.rows

    @property
    def position(self) -> int:
        """Its place in `Review.items`, which stays the same while the review is open."""
        return self.entry.position

    @property
    def choices(self) -> dict[str, str]:
        """The labels to choose from, with their descriptions."""
        return self.entry.choices

    @property
    def multi(self) -> bool:
        """Whether it takes any number of labels."""
        return self.entry.multi

    @property
    def given(self) -> Labels:
        """The labels that it had when the review was opened."""
        return self.entry.given

    @property
    def labels(self) -> Labels:
        """The labels that a person decided on, or else the model's. In a conflict, the first."""
        return self.standing.shown.labels

    @property
    def label(self) -> str | list[str] | None:
        """Its label, or None if it has none. With `multi`, a list."""
        return list(self.labels) if self.multi else next(iter(self.labels), None)

    @property
    def decided(self) -> Labels | None:
        """What people have settled on, or None."""
        return self.labels if self.state == "decided" else None

    @property
    def state(self) -> State:
        """One of "conflict", "review", "failed", "audit", "ok" and "decided"."""
        return self.standing.state

    @property
    def status(self) -> str:
        """As in the file: "ok", "review" or "failed"."""
        return self.standing.shown.status

    @property
    def source(self) -> str:
        """As in the file, such as "model", "local" or "human"."""
        return self.standing.shown.source

    @property
    def confidence(self) -> float | None:
        """The model's confidence, if it gave one and nobody has decided."""
        return self.standing.shown.confidence

    @property
    def note(self) -> str:
        """Why it is doubtful. A conflict's note names the label of each side."""
        return self.standing.shown.note

    @property
    def history(self) -> History:
        """The decisions and undos that it was shown with. `history.sides` are a conflict's."""
        return self.standing.history

    @property
    def is_conflict(self) -> bool:
        """Whether people chose differently, neither having seen the other's choice."""
        return self.state == "conflict"

    @property
    def is_audit(self) -> bool:
        """Whether `audit_share` drew it."""
        return self.standing.draw is not None


class ReviewProgress(NamedTuple):
    """Counts of rows, by anyone and at any time, so a restart does not change them."""

    rows: int
    """All of them, with those that are left out."""
    decided: int
    """Those that people have settled."""
    doubtful: int
    """Those that still have the status `review` or `failed`, and can be decided."""
    conflicts: int
    """Those among the doubtful that are in conflict."""
    to_audit: int
    """Those that were drawn for the audit and are not decided yet."""
    left_out: int
    """Those that cannot be decided, since they have no text or no labels to choose from."""


@dataclass(frozen=True)
class Found:
    """One page of what `Review.find` found."""

    total: int
    """How many items match, on all pages."""
    items: list[ReviewItem] = field(repr=False)
    """Those on this page."""
