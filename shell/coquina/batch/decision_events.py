"""Decisions as events that are only ever added, and what stands once they are all counted."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from coquina.batch.columns import label_cell

__all__ = ["Choice", "Decision", "Event", "History"]

Labels = tuple[str, ...]


class Draw(NamedTuple):
    """How an item came into an audit, which tells how much it counts."""

    sample: str
    """The same for all the items that were drawn from one file."""
    rows: int
    """How many `ok` rows held it."""
    reach: float
    """The share of rows that has been sampled once the audit has come this far."""


class Choice(NamedTuple):
    """What a person has chosen for an item, and what they had in front of them."""

    item: Any
    labels: str | Sequence[str]
    saw: Sequence[str] | None = None
    """The labels that they were shown, if that is known."""
    seen: Collection[str] = ()
    """The ids of the decisions that they were shown. It replaces those, and no others."""
    about: Any = None
    """JSON data, such as the row's other cells. It is not kept, but `forget` goes by it."""
    is_audit: bool = False
    """Whether the item was drawn at random from those that were `ok`."""
    id: str = ""
    """An id for its event. A choice that is sent twice under one id is saved once."""
    draw: Draw | None = None
    """How an audit drew it. Without this, it counts as one row there."""

    def __repr__(self) -> str:
        return "<Choice>"


@dataclass(frozen=True)
class Event:
    """One person's decision on an item, or their undoing of one."""

    id: str
    at: datetime
    reviewer: str = field(repr=False)
    """Empty if nobody was named, or if that person has been forgotten."""
    labels: Labels | None
    """What they chose. None for an undo."""
    saw: Labels | None = None
    """The labels that they were shown, if that is known."""
    replaces: tuple[str, ...] = ()
    """The ids of the decisions that they had seen."""
    undoes: str = ""
    """The id of the decision that it takes back."""
    is_audit: bool = False
    """Whether the item was drawn at random from those that were `ok`."""
    is_outdated: bool = False
    """Whether the ticket's text has changed since."""
    draw: Draw | None = field(default=None, repr=False)
    """How an audit drew it."""


def standing(events: Iterable[Event]) -> list[Event]:
    """Return the decisions that nobody has undone, or replaced after seeing them."""
    by_id = {event.id: event for event in events}
    undone = {event.undoes for event in by_id.values()}
    live = [e for e in by_id.values() if e.labels is not None and e.id not in undone]
    replaced, waiting = set[str](), [earlier for event in live for earlier in event.replaces]
    # Through undone ones too: whoever replaced a decision overruled what that had replaced.
    while waiting:
        if (earlier := waiting.pop()) not in replaced:
            replaced.add(earlier)
            waiting += by_id[earlier].replaces if earlier in by_id else ()
    return [event for event in live if event.id not in replaced]


@dataclass(frozen=True)
class History:
    """All the events on one item, oldest first."""

    events: tuple[Event, ...] = ()

    @cached_property
    def standing(self) -> list[Event]:
        """The decisions that hold. There are several if people did not see each other's."""
        return standing(self.events)

    @property
    def sides(self) -> list[Event]:
        """The first standing decision for each different choice."""
        first: dict[frozenset[str], Event] = {}
        for event in self.standing:
            first.setdefault(frozenset(map(str.casefold, event.labels or ())), event)
        return list(first.values())

    @property
    def labels(self) -> Labels | None:
        """What was decided, or None. In a conflict, what was decided first."""
        return self.standing[0].labels if self.standing else None

    @property
    def is_conflict(self) -> bool:
        """Whether people chose differently, neither having seen the other's choice."""
        return len(self.standing) > 1 and len(self.sides) > 1

    @cached_property
    def audit(self) -> Event | None:
        """The decision that checked the model's label in an audit, even if replaced since."""
        undone = {event.undoes for event in self.events}
        # One that replaces another saw a person's label, and not the model's.
        audits = (e for e in self.events if e.is_audit and not (e.replaces or e.is_outdated))
        return next((event for event in audits if event.id not in undone), None)

    @property
    def doubt(self) -> str:
        """Why a person must look at it again, or "" if it is settled or undecided."""
        if self.is_conflict:
            chosen = " and ".join(f'"{label_cell(side.labels) or "none"}"' for side in self.sides)
            return f"Conflict: people chose {chosen}, without seeing each other's choice."
        if self.standing and all(event.is_outdated for event in self.standing):
            return "The text has changed since a person chose this label."
        return ""


@dataclass(frozen=True)
class Decision:
    """A decision that stands."""

    text: str = field(repr=False)
    """The item, or the item as JSON."""
    labels: Labels
    decided_at: datetime
    reviewer: str = field(default="", repr=False)
    """Empty if nobody was named."""
    id: str = field(default="", repr=False)
    """The ticket's id, if it was decided under one."""
    saw: Labels | None = None
    """The labels that the person was shown, if that is known. In an audit, the model's."""
    is_audit: bool = False
    """Whether the item was drawn at random from those that were `ok`."""
    is_conflict: bool = False
    """Whether somebody else's different decision stands too."""
    draw: Draw | None = field(default=None, repr=False)
    """How an audit drew it."""
