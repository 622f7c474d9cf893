"""What the embedded model was taught for a file, so that its review can start from the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from coquina.batch.journal import basis_digest
from coquina.labelling.ledger import Output
from coquina.loop.items import whole_of
from coquina_privacy.vault.record import Record

if TYPE_CHECKING:
    from coquina_privacy import Masker, Vault

_STORE = "examples"


class Lesson(NamedTuple):
    """The model's folder, if it had one, and its examples. Those are None if they are unknown."""

    folder: str | None = None
    examples: Sequence[tuple[str, str]] | None = None

    def __repr__(self) -> str:
        return "<Lesson>"


def keep_examples(
    vault: Vault, client: str | None, examples: Sequence[tuple[str, str]], masker: Masker
) -> str:
    """Save them, and return their id. Forgetting a person whom one names deletes them all."""
    if not examples:
        return ""
    store, key = vault.store(_STORE), basis_digest(examples)
    if store.get([key], client=client) == [None]:
        finder, mentions = masker.without_exceptions(), list[str]()
        for text, _ in examples:
            (session := finder.session()).mask(whole_of(text))
            mentions += (value for _, value in session.values())
        store.put([Record(key, examples, mentions)], client=client)
    return key.hex()


def lesson_of(vault: Vault, part: Output) -> Lesson:
    if not part.examples_id:
        return Lesson(part.model_folder, None if part.examples_id is None else ())
    (kept,) = vault.store(_STORE).get([bytes.fromhex(part.examples_id)], client=part.client)
    examples = kept and [(text, label) for text, label in kept if label in part.labels]
    return Lesson(part.model_folder, examples)
