"""The vault's decisions on the items of one file."""

from collections.abc import Mapping, Sequence

from more_itertools import map_reduce

from coquina.batch.decisions import text_digest
from coquina.cli.outputs.deciding import Decided, decisions_on, revealed, save
from coquina.cli.outputs.ledger import Output
from coquina.cli.review.items import Item, Labels
from coquina_privacy import Vault


class SavedDecisions:
    def __init__(self, vault: Vault, parts: Mapping[str | None, Output]) -> None:
        self._vault, self._parts = vault, parts
        self._decisions = {client: decisions_on(vault, part) for client, part in parts.items()}

    def fits(self, item: Item, labels: Labels) -> bool:
        part = self._parts[item.client]
        return all(label in part.labels for label in labels) and (part.multi or len(labels) == 1)

    def load_into(self, items: Sequence[Item]) -> None:
        for client, own in map_reduce(items, lambda item: item.client).items():
            saved = {text_digest(d.text): d.labels for d in self._decisions[client].export()}
            if not saved:
                continue
            for item, text in zip(own, self._real_texts(own), strict=True):
                labels = saved.get(item.digest if text == item.text else text_digest(text))
                if labels is not None and self.fits(item, labels):
                    item.decided = labels

    def exchange(self, item: Item, labels: Labels | None) -> Labels | None:
        """Save a decision, or withdraw it for `None`. Return the one that it replaces."""
        decisions, (text,) = self._decisions[item.client], self._real_texts([item])
        (earlier,) = decisions.find([text])
        if labels is None:
            decisions.withdraw([text])
        else:
            save(self._vault, self._parts[item.client], [Decided(text, labels, item.others)])
        return earlier.labels if earlier else None

    def _real_texts(self, items: Sequence[Item]) -> list[str]:
        return revealed(self._vault, self._parts[items[0].client], [item.text for item in items])
