"""The vault's decisions on the items of one file."""

from collections.abc import Sequence

from more_itertools import map_reduce

from coquina.cli.outputs.deciding import decisions_on
from coquina.cli.outputs.labelled_file import LabelledFile
from coquina.cli.outputs.ledger import row_digest
from coquina.cli.review.items import Item, Labels
from coquina_privacy import Vault
from coquina_privacy.vault.work import work_began, working

# A text that more rows share is nobody's own.
_MOST_ROWS_INDEXED = 10


class SavedDecisions:
    def __init__(self, vault: Vault, file: LabelledFile) -> None:
        self._file, self._parts = file, file.parts
        self._decisions = {name: decisions_on(vault, part) for name, part in file.parts.items()}
        self._began = work_began()

    def fits(self, item: Item, labels: Labels) -> bool:
        part = self._parts[item.client]
        return all(label in part.labels for label in labels) and (part.multi or len(labels) == 1)

    def load_into(self, items: Sequence[Item]) -> None:
        for client, own in map_reduce(items, lambda item: item.client).items():
            saved = {row_digest(d.text): d.labels for d in self._decisions[client].export()}
            if not saved:
                continue
            for item, text in zip(own, self._real_texts(own), strict=True):
                labels = saved.get(item.digest if text == item.text else row_digest(text))
                if labels is not None and self.fits(item, labels):
                    item.decided = labels

    def exchange(self, item: Item, labels: Labels | None) -> Labels | None:
        """Save a decision, or withdraw it for `None`. Return the one that it replaces."""
        decisions, (text,) = self._decisions[item.client], self._real_texts([item])
        (earlier,) = decisions.find([text])
        if labels is None:
            decisions.withdraw([text])
        else:
            rows = map(self._file.table.row, item.numbers[:_MOST_ROWS_INDEXED])
            # The page still shows the rows of somebody who was erased since it opened.
            with working(self._began):
                decisions.record([(text, labels)], about=[list(map(self._file.others_in, rows))])
        return earlier.labels if earlier else None

    def _real_texts(self, items: Sequence[Item]) -> list[str]:
        return self._decisions[items[0].client].revealed([item.text for item in items])
