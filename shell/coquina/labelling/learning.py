"""What a review learns from its decisions: new guesses, what to ask next, and what is alike."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

from more_itertools import map_reduce

from coquina.batch.decision_events import Labels
from coquina.models.embedded import LocalModel, LocalModelUnavailable

if TYPE_CHECKING:
    from coquina.models.embedded.student import Halves

# One for each digit key.
_OFFERED = 9
_MOST_TAUGHT = 800
_MOST_CHARACTERS = 2000
_STOPPING_SECONDS = 3


class Row(Protocol):
    """What learning reads of a review's item. It reads it once, as the file had it."""

    client: str | None
    text: str
    choices: dict[str, str]
    multi: bool
    given: Labels
    status: str
    source: str
    confidence: float | None
    rows: list[int]


Item = TypeVar("Item", bound=Row)


class Revision(NamedTuple):
    """What an undecided item is to show in place of what the file had. Its source stays.

    For a chat model's item, only the status and the note differ.
    """

    labels: Labels
    status: str
    confidence: float | None
    note: str


class Learning(Generic[Item]):
    """Refits the embedded model on a review's decisions, in the background. Threads may share it.

    `decided` are the settled decisions so far. `on_refit` is called on the background thread,
    with no lock held, when `take` has something new. Only `wait` and `similar` block.
    """

    def __init__(
        self,
        items: Sequence[Item],
        decided: Mapping[Item, Labels],
        on_refit: Callable[[], object] = lambda: None,
    ) -> None:
        self._by_client = map_reduce(items, lambda item: item.client)
        self._decided, self._on_refit = dict(decided), on_refit
        self._counts: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for (client, labels), count in Counter((i.client, i.given) for i in items).items():
            self._counts[client].update(dict.fromkeys(labels, count))
        self._ranked: dict[Item, list[str]] = {}
        self._meanings: dict[Item, Halves] = {}
        self._revisions: dict[Item, Revision | None] = {}
        self._asked: list[Item] = []
        self._is_closed, self._changed = False, threading.Condition()
        self._worker: threading.Thread | None = None
        self.order: Sequence[Item] = ()
        """Doubtful items to offer before the other doubtful ones, the most telling first.

        A refit replaces the whole sequence. Some in it may have been decided since.
        """

    def tell(self, item: Item, labels: Labels | None) -> None:
        """Note an item's settled decision: None if it has none any more, or is in conflict."""
        with self._changed:
            self._decided.pop(item, None)
            if labels is not None:
                self._decided[item] = labels

    def wait(self, *, for_all: bool = False) -> None:
        """Return once no refit is due. With `for_all`, every decision has then been learned.

        Do not hold a lock that `on_refit` takes.
        """
        with self._changed:
            self._changed.wait_for(lambda: not self._asked or self._is_closed)

    def take(self) -> dict[Item, Revision | None]:
        """Return what has changed since the last call. None means: as the file had it.

        A revision holds for whenever its item is undecided, so keep that of a decided item too.
        """
        with self._changed:
            taken, self._revisions = self._revisions, {}
        return taken

    def suggestions(self, item: Item, first: Labels = ()) -> list[str]:
        """Return the labels in `first`, then the likeliest others, nine in all.

        Until the embedded model has ranked the item, or without it, the commonest labels serve.
        """
        with self._changed:
            if item not in self._ranked:
                self._asked.append(item)
                self._changed.notify_all()
            if self._worker is None:
                self._worker = threading.Thread(target=self._work, daemon=True)
                self._worker.start()
        counts = self._counts[item.client]
        others = self._ranked.get(item) or sorted(item.choices, key=lambda label: -counts[label])
        return list(dict.fromkeys([*first, *others]))[: max(_OFFERED, len(first))]

    def similar(self, item: Item, count: int = 20) -> list[Item]:
        """Return up to `count` undecided items of the same client, the most alike first."""
        own = self._by_client[item.client]
        alike = (i for i in own if i.given == item.given and i is not item)
        return [other for other in alike if other not in self._decided][:count]

    def close(self) -> None:
        """Stop the background work."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        # The encoder must not be at work when Python exits. A download can be left.
        if self._worker:
            self._worker.join(_STOPPING_SECONDS)

    def _stop_if_closed(self, done: int = 0) -> None:
        if self._is_closed:
            raise CancelledError

    def _work(self) -> None:
        with suppress(LocalModelUnavailable, CancelledError):
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._asked or self._is_closed)
                    coming = list(self._asked)
                self._stop_if_closed()
                for client, asked in map_reduce(coming, lambda item: item.client).items():
                    self._rank(client, asked)
                with self._changed:
                    del self._asked[: len(coming)]
                    self._changed.notify_all()
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _rank(self, client: str | None, asked: list[Item]) -> None:
        import numpy as np

        from coquina.models.embedded.student import Student, anchors, meanings

        encoder, labels, own = LocalModel().encoder(), asked[0].choices, self._by_client[client]
        taught = {i: i.given[0] for i in own[:: len(own) // _MOST_TAUGHT + 1] if i.given}
        names, asked = list(labels), list(dict.fromkeys(asked))
        items = list(dict.fromkeys([*asked, *taught]))
        texts = {item: item.text[:_MOST_CHARACTERS] for item in items}
        if unread := [item for item in items if item not in self._meanings]:
            found = meanings(encoder, [texts[item] for item in unread], self._stop_if_closed)
            self._meanings.update(zip(unread, found, strict=True))
        known = np.array([self._meanings[item] for item in items])
        student = Student(anchors(encoder, labels), [*texts.values()], known, self._stop_if_closed)
        student.learn({n: names.index(taught[i]) for n, i in enumerate(items) if i in taught})
        for item, scores in zip(asked, student.scores(np.arange(len(asked))), strict=True):
            self._ranked[item] = [names[index] for index in np.argsort(-scores)[:_OFFERED]]
