"""The likeliest labels for an item, learned in the background from its client's other rows."""

import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import TYPE_CHECKING

from more_itertools import map_reduce

from coquina.cli.outputs.labelled_file import LabelledFile
from coquina.cli.review.items import Item, labels_of
from coquina.models.embedded.files import LocalModelUnavailable
from coquina.models.embedded.model import LocalModel

if TYPE_CHECKING:
    from coquina.models.embedded.student import Halves

# One for each digit key.
_OFFERED = 9
_AHEAD, _NEARLY_DUE = 100, 30
_MOST_TAUGHT = 800
_MOST_CHARACTERS = 2000
_STOPPING_SECONDS = 3


class Suggestions:
    """Until the embedded model has ranked an item, or without it, the commonest labels serve."""

    def __init__(self, file: LabelledFile, items: Sequence[Item]) -> None:
        self._file, self._items = file, items
        self._by_client = map_reduce(items, lambda item: item.client)
        self._counts: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for (client, cell), count in Counter((i.client, i.mark.label) for i in items).items():
            self._counts[client].update(dict.fromkeys(file.labels_in(cell, client), count))
        self._ranked: dict[Item, list[str]] = {}
        self._meanings: dict[Item, Halves] = {}
        self._position, self._closed = 0, False
        self._due = threading.Event()
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._due.set()
        self._worker.start()

    def at(self, position: int) -> list[str]:
        """The item's own labels, then the likeliest others."""
        item = self._items[position]
        if any(one not in self._ranked for one in self._items[position : position + _NEARLY_DUE]):
            self._position = position
            self._due.set()
        counts, own = self._counts[item.client], labels_of(item, self._file)
        others = self._ranked.get(item) or sorted(
            self._file.parts[item.client].labels, key=lambda label: -counts[label]
        )
        return list(dict.fromkeys([*own, *others]))[: max(_OFFERED, len(own))]

    def close(self) -> None:
        self._closed = True
        self._due.set()
        # The encoder must not be at work when Python exits. A download can be left.
        self._worker.join(_STOPPING_SECONDS)

    def _stop_if_closed(self, done: int = 0) -> None:
        if self._closed:
            raise CancelledError

    def _work(self) -> None:
        with suppress(LocalModelUnavailable, CancelledError):
            while self._due.wait():
                self._due.clear()
                self._stop_if_closed()
                coming = self._items[self._position : self._position + _AHEAD]
                if all(item in self._ranked for item in coming[:_NEARLY_DUE]):
                    continue
                for client, asked in map_reduce(coming, lambda item: item.client).items():
                    self._rank(client, asked)

    def _rank(self, client: str | None, asked: list[Item]) -> None:
        import numpy as np

        from coquina.models.embedded.student import Student, anchors, meanings

        encoder, labels = LocalModel().encoder(), self._file.parts[client].labels
        names, taught = list(labels), self._examples(client)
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

    def _examples(self, client: str | None) -> dict[Item, str]:
        """Decisions, then an even spread of all rows, since a label may have only doubtful ones."""
        own = self._by_client[client]
        decided = [item for item in own if item.decided][: _MOST_TAUGHT // 2]
        chosen = [*decided, *own[:: len(own) // _MOST_TAUGHT + 1]]
        return {item: labels[0] for item in chosen if (labels := labels_of(item, self._file))}
