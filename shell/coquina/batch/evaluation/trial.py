"""A classifier's run on items whose labels are known."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from coquina.batch.agent import JobOptions
from coquina.batch.classifier import Classifier
from coquina.batch.decisions import text_digest
from coquina.batch.evaluation.scores import Evaluation, KnownRow, scored_rows
from coquina.batch.labels import LabelReader, Written, is_blank, names_in
from coquina.concurrency import run_blocking
from coquina.cost import Charge, Meter
from coquina.errors import ConfigurationError
from coquina.loop.definition import with_options
from coquina.loop.items import as_text
from coquina.outcome import NO_USAGE, Outcome


def blinded(
    classifier: Classifier[Any], items: Iterable[Any], *, compares_packs: bool = False
) -> tuple[Classifier[Any], int]:
    """Return the copy, and how many examples it leaves out."""
    own, scored = classifier.coquina_definition, {text_digest(as_text(item)) for item in items}
    examples = [pair for pair in own.examples if text_digest(pair[0]) not in scored]
    journal, size = own.journal, own.chosen_pack_size
    if own.vault_journal and (size or compares_packs):
        # A journal's key leaves out the pack size, so one size would get another's answers.
        journal = own.vault_journal.apart(["pack size", size])
    blind = with_options(classifier, examples=examples, journal=journal, heeds_decisions=False)
    return blind, len(own.examples) - len(examples)


_MOST_LISTED = 20


class TruthReader(LabelReader):
    def match(self, written: Written) -> tuple[str, ...] | None:
        """Return the labels as the classifier spells them, or None if any is unknown."""
        names = self.names(written)
        fits = (self.multi or len(names) == 1) and all(name in self._places for name in names)
        return tuple(names) if fits else None

    def read(self, written: Written, place: str) -> tuple[str, ...]:
        if (labels := self.match(written)) is not None:
            return labels
        names = self.labels
        more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
        is_several = not self.multi and len(names_in(written, multi=True)) > 1
        fix = "Several labels a row need `multi=True`." if is_several else ""
        # Not quoted: from the wrong column, it would be someone's text.
        raise ConfigurationError(
            f"{place}: the true label is not one of the labels: "
            f"{', '.join(names[:_MOST_LISTED])}{more}. "
            f"{fix or 'Correct it, leave it blank, or add it to the labels.'}"
        )


Pairs = Iterable[tuple[Any, Written]]


async def evaluate(
    classifier: Classifier[Any], pairs: Pairs, *, name: str = "", **options: Unpack[JobOptions]
) -> Evaluation:
    """Score (item, true label) pairs. A pair with a blank item or label is skipped.

    People's decisions are not used, nor examples that are among the items. The options are
    those of `Classifier.run`.
    """
    listed = _checked(pairs)
    labels = await asyncio.to_thread(classifier.labels_for, options.get("client"))
    reader = TruthReader(labels, multi=classifier.multi)
    known = [
        KnownRow(number, item, reader.read(label, f"Pair {number}"))
        for number, (item, label) in enumerate(listed, 1)
        if not is_blank(item) and not is_blank(label)
    ]
    if not known:
        raise ConfigurationError("There is nothing to score: no pair has an item and a label.")
    items = [row.item for row in known]
    blind, left_out = blinded(classifier, items)
    options["meter"] = meter = (
        options.get("meter") or classifier.coquina_definition.meter or Meter()
    )
    before = meter.charges
    outcomes = await blind.run(items, **options)
    return Evaluation(
        name=name or models_of(outcomes),
        rows=scored_rows(known, outcomes),
        labels=list(labels),
        multi=classifier.multi,
        skipped=len(listed) - len(known),
        examples_left_out=left_out,
        usage=sum((outcome.usage for outcome in outcomes), NO_USAGE),
        cost=_cost_between(before, meter.charges),
    )


def evaluate_sync(
    classifier: Classifier[Any], pairs: Pairs, *, name: str = "", **options: Unpack[JobOptions]
) -> Evaluation:
    """`evaluate`, from any thread. `pairs` is read in the calling thread."""
    return run_blocking(evaluate(classifier, _checked(pairs), name=name, **options))


def models_of(outcomes: Iterable[Outcome[Any]]) -> str:
    names = {outcome.model or outcome.source for outcome in outcomes if outcome.ok}
    return " and ".join(sorted(names)) or "no model answered"


def _checked(pairs: Pairs) -> list[tuple[Any, Written]]:
    listed: list[Any] = list(pairs.items() if isinstance(pairs, Mapping) else pairs)
    for number, pair in enumerate(listed, 1):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ConfigurationError(
                f"Entry {number} is not an (item, label) pair. Pass zip(items, labels)."
            )
    return listed


def _cost_between(before: Sequence[Charge], after: Sequence[Charge]) -> float | None:
    """A caller's meter may have counted earlier runs."""
    if any(charge.cost is None and charge not in before for charge in after):
        return None
    return sum((c.cost or 0 for c in after), 0.0) - sum(c.cost or 0 for c in before)
