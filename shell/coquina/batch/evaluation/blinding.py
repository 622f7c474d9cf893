"""Makes the copy of a classifier that may be scored."""

from collections.abc import Iterable
from typing import Any

from coquina.batch.classifier import Classifier


def blinded(
    classifier: Classifier[Any], items: Iterable[Any], *, compares_packs: bool = False
) -> tuple[Classifier[Any], int]:
    """Return the copy, and how many examples it leaves out."""
    blind = classifier.for_scoring(items)
    size = blind.pack_size if blind._is_pack_size_chosen else None
    if (journal := blind._vault_journal) and (size or compares_packs):
        # A journal's key leaves out the pack size, so one size would get another's answers.
        blind._journal = journal.apart(["pack size", size])
    return blind, len(classifier._examples) - len(blind._examples)
