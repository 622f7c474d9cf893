"""Runs a classifier on items whose labels are known."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from coquina.background import run_blocking
from coquina.batch.agent import JobOptions
from coquina.batch.classifier import Classifier
from coquina.batch.evaluation.blinding import blinded
from coquina.batch.evaluation.evaluation import Evaluation
from coquina.batch.evaluation.label_cells import Written, is_blank
from coquina.batch.evaluation.rows import KnownRow, scored_rows
from coquina.batch.evaluation.truth import TruthReader
from coquina.cost import Charge, Meter
from coquina.errors import ConfigurationError
from coquina.outcome import Outcome
from coquina.usage import NO_USAGE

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
    options["meter"] = meter = options.get("meter") or classifier._meter or Meter()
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
