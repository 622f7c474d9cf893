"""The browser tabs that are open on a review, and what each is told."""

import secrets
import threading
import time
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

from coquina.errors import ConfigurationError
from coquina.labelling.review import Review
from coquina.labelling.review_items import ReviewItem
from coquina.mail import Thread

View = dict[str, Any]

_MOST_SITTINGS = 100
# A laptop that is shut over lunch keeps its undo. Its row came free long before.
_IDLE_SECONDS = 2 * 60 * 60
# Longer than a browser lets a hidden tab go without a call.
_ABSENT_SECONDS = 3 * 60
_LISTED_CHARACTERS = 300
_SIMILAR = 15


class SittingEnded(Exception):
    """The tab must start another sitting."""


class Sitting:
    """One tab's `Review`. Each method answers one call of the page."""

    def __init__(self, review: Review) -> None:
        self.review, self.heard_at, self.has_left = review, time.monotonic(), False
        self._shown: dict[int, ReviewItem] = {}
        self._on_card: ReviewItem | None = None
        # From now on its lease lapses if the tab dies.
        review.keep_alive()

    def next(self) -> View:
        return self._card(self.review.next(wait=False))

    def again(self) -> View:
        self.review.unskip()
        return self.next()

    def skip(self, position: int) -> View:
        self.review.skip(self._item(position))
        return self.next()

    def open(self, position: int) -> View:
        item = self.review.open(position, hold=True)
        return self._card(item) | {"is_held": item.decided is None and self.review.is_held(item)}

    def similar(self, position: int) -> View:
        item = self._item(position)
        items = [item, *self.review.similar(item, _SIMILAR)]
        self._shown.update((each.position, each) for each in items)
        return {"rows": [listed(each) | {"text": each.thread.newest} for each in items]}

    def decide(self, positions: Sequence[int], labels: Sequence[str] | None, id: str) -> View:
        self.review.decide_all([self._item(position) for position in positions], labels, id=id)
        return self._progress()

    def undo(self) -> View:
        if (item := self.review.undo()) is None:
            raise ConfigurationError("There is nothing to undo.")
        return self._card(item)

    def stay(self) -> View:
        self.review.keep_alive()
        return self._progress()

    def leave(self) -> View:
        self.has_left = True
        self.review.leave()
        return {}

    def _item(self, position: int) -> ReviewItem:
        if position not in self._shown:
            raise ConfigurationError("That row has not been shown to you. Reload the page.")
        return self._shown[position]

    def _progress(self) -> View:
        review, item = self.review, self._on_card
        now = item and review.items[item.position]
        return {
            **review.progress._asdict(),
            "learned": review.settled_by_learning,
            "skipped": review.skipped,
            "can_undo": bool(review.decisions_made),
            "is_overtaken": bool(item and now and now.history.events[len(item.history.events) :]),
            "writing": review.is_behind,
            "problem": review.problem,
        }

    def _card(self, item: ReviewItem | None) -> View:
        self._on_card = item
        if item is None:
            return {"item": None, "progress": self._progress()}
        self._shown[item.position] = item
        described = listed(item) | {
            "text": (thread := item.thread).whole,
            "pieces": _pieces(thread),
            "copies": len(item.rows) - 1,
            "cells": list(item.cells.items()),
            "confidence": item.confidence,
            "note": item.note,
            "suggested": self.review.suggestions(item),
            "labels": list(item.choices.items()),
            "multi": item.multi,
            "history": _history(item),
        }
        return {"item": described, "progress": self._progress()}


class Sittings:
    """The sittings by their secret ids. Threads may share it."""

    def __init__(self, review: Review) -> None:
        self._review, self._lock = review, threading.Lock()
        self._by_id: dict[str, Sitting] = {}
        self._made_by_dropped = 0

    def start(self, reviewer: str, earlier: str | None) -> View:
        """Go on with the `earlier` sitting if it is this person's, or else begin one.

        The id is new either way, so that a late call from before a reload does nothing.
        """
        with self._lock:
            self._drop_idle()
            sitting = self._by_id.get(earlier or "")
            if not (sitting and sitting.review.reviewer == reviewer):
                sitting = Sitting(self._review.as_reviewer(reviewer))
                self._drop(earlier)
                self._make_room()
            self._by_id.pop(earlier or "", None)
            self._by_id[id := secrets.token_urlsafe(16)] = sitting
            sitting.heard_at, sitting.has_left = time.monotonic(), False
        return {"sitting": id, "reviewer": sitting.review.reviewer}

    def get(self, id: str | None) -> Sitting:
        with self._lock:
            self._drop_idle()
            if (sitting := self._by_id.get(id or "")) is None:
                raise SittingEnded("This tab was away for too long. Look at the row again.")
            sitting.heard_at = time.monotonic()
        return sitting

    @property
    def decisions_made(self) -> int:
        with self._lock:
            own = (sitting.review.decisions_made for sitting in self._by_id.values())
            return self._made_by_dropped + sum(own)

    def _drop_idle(self) -> None:
        long_ago = time.monotonic() - _IDLE_SECONDS
        for id in [id for id, sitting in self._by_id.items() if sitting.heard_at < long_ago]:
            self._drop(id)

    def _make_room(self) -> None:
        if len(self._by_id) < _MOST_SITTINGS:
            return
        lately = time.monotonic() - _ABSENT_SECONDS
        gone = {
            id: s.heard_at for id, s in self._by_id.items() if s.has_left or s.heard_at < lately
        }
        if not gone:
            raise ConfigurationError(f"This review is open in {_MOST_SITTINGS} tabs. Close one.")
        self._drop(min(gone, key=gone.__getitem__))

    def _drop(self, id: str | None) -> None:
        if sitting := self._by_id.pop(id or "", None):
            self._made_by_dropped += sitting.review.decisions_made
            sitting.leave()


def listed(item: ReviewItem) -> View:
    """What a list says of an item."""
    return {
        "position": item.position,
        "row": item.rows[0],
        "id": item.id,
        "client": item.client,
        "text": item.thread.newest[:_LISTED_CHARACTERS],
        "status": item.state,
        "current": item.labels,
        "reviewers": list(dict.fromkeys(event.reviewer for event in item.history.standing)),
    }


def _pieces(thread: Thread) -> list[str]:
    """Unread and read text in turn, or nothing if all was read. Scripts count offsets otherwise."""
    edges = [0, *chain.from_iterable(thread.spans), len(thread.whole)]
    pieces = [thread.whole[start:end] for start, end in pairwise(edges)]
    return pieces if any(map(str.strip, pieces[::2])) else []


def _history(item: ReviewItem) -> list[View]:
    return [
        {
            "at": event.at.isoformat(),
            "reviewer": event.reviewer,
            "labels": event.labels,
            "saw": event.saw,
            "stands": event in item.history.standing,
        }
        for event in item.history.events
    ]
