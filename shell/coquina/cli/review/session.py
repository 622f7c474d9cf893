"""One sitting: the items in order of doubt, and what the person does with them."""

from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from coquina.cli.outputs.labelled_file import LabelledFile
from coquina.cli.review.items import Item, Labels, count_rows, labels_of
from coquina.cli.review.saved import SavedDecisions
from coquina.cli.review.saver import Saver
from coquina.cli.review.suggestions import Suggestions

View = dict[str, Any]


class BadRequest(Exception):
    """The page asked for something that cannot be done."""


class _Step(NamedTuple):
    """What undoing needs. The vault's decision may name a label that this file lacks."""

    position: int
    shown: Labels | None
    saved: Labels | None


class Session:
    """An item's position does not change during a session."""

    def __init__(
        self, file: LabelledFile, items: list[Item], saved: SavedDecisions, saver: Saver
    ) -> None:
        self.saver, self._file, self._saved = saver, file, saved
        self._items = sorted(items, key=lambda item: item.rank)
        self._flagged = [item for item in items if item.is_flagged]
        self._decided = {item for item in items if item.decided is not None}
        self._rows, self._flagged_rows = count_rows(items), count_rows(self._flagged)
        self._suggestions = Suggestions(file, self._items)
        self._steps: list[_Step] = []
        self._deciding = Lock()

    @property
    def decisions_made(self) -> int:
        return len({step.position for step in self._steps})

    def progress(self) -> View:
        decided = list(self._decided)
        return {
            "file": Path(self._file.table.name).name,
            "rows": self._rows,
            "decided": count_rows(decided),
            "flagged": self._flagged_rows,
            "flagged_decided": count_rows(item for item in decided if item.is_flagged),
            "can_undo": bool(self._steps),
            "writing": self.saver.is_behind,
            "problem": self.saver.problem,
        }

    def view(self, position: int) -> View:
        """Past the last item, `item` is `None`."""
        position = max(0, min(position, len(self._items)))
        item = self._described(position) if position < len(self._items) else None
        return {"position": position, "item": item, "progress": self.progress()}

    def next_undecided(self, start: int) -> View:
        end = len(self._items)
        return self.view(
            next((n for n in range(start, end) if self._items[n].decided is None), end)
        )

    def decide(self, position: int, chosen: Labels) -> View:
        if not 0 <= position < len(self._items):
            raise BadRequest("There is no such row. Reload the page.")
        item = self._items[position]
        if not self._saved.fits(item, chosen):
            raise BadRequest("That is not a choice of this row's labels. Reload the page.")
        labels = tuple(name for name in self._file.parts[item.client].labels if name in chosen)
        with self._deciding:
            self._steps.append(_Step(position, item.decided, self._saved.exchange(item, labels)))
            self._show(item, labels)
        return self.next_undecided(position + 1)

    def undo(self) -> View:
        with self._deciding:
            if not self._steps:
                raise BadRequest("There is nothing to undo.")
            step = self._steps[-1]
            item = self._items[step.position]
            self._saved.exchange(item, step.saved)
            self._steps.pop()
            self._show(item, step.shown)
        return self.view(step.position)

    def close(self) -> None:
        with self._deciding:
            self.saver.close()
        self._suggestions.close()

    def _show(self, item: Item, labels: Labels | None) -> None:
        item.decided = labels
        if labels is None:
            self._decided.discard(item)
        else:
            self._decided.add(item)
        self.saver.update(item)

    def _described(self, position: int) -> View:
        item = self._items[position]
        part, is_open = self._file.parts[item.client], item.decided is None
        return {
            "text": item.text,
            "row": item.numbers[0],
            "copies": len(item.numbers) - 1,
            "client": item.client,
            "status": item.mark.status if is_open else "decided",
            "confidence": item.confidence if is_open else None,
            "note": item.note if is_open else "",
            "current": labels_of(item, self._file),
            "suggested": self._suggestions.at(position),
            "labels": list(part.labels.items()),
            "multi": part.multi,
        }
