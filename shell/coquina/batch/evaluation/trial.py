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
from coquina.cost import Meter
from coquina.cost.meter import SubMeter
from coquina.errors import ConfigurationError
from coquina.loop.definition import with_options
from coquina.loop.items import as_text
from coquina.outcome import Outcome

Pairs = Iterable[tuple[Any, Written]]

_MOST_LISTED = 20
_UNCHECKED = ("(unknown)",)


class Trial:
    """Scores the answers of `classifier`: a copy that knows no decision and none of the `items`.

    `labels` are those of each client that has any, and `meter` must count this trial alone.
    """

    def __init__(
        self,
        classifier: Classifier[Any],
        items: Iterable[Any],
        labels: Mapping[str | None, Iterable[str]],
        meter: Meter,
        *,
        compares_packs: bool = False,
    ) -> None:
        own, scored = classifier.coquina_definition, {text_digest(as_text(item)) for item in items}
        examples = [pair for pair in own.examples if text_digest(pair[0]) not in scored]
        journal, size = own.journal, own.chosen_pack_size
        if own.vault_journal and (size or compares_packs):
            # A journal's key leaves out the pack size, so one size would get another's answers.
            journal = own.vault_journal.apart(["pack size", size])
        self.classifier = with_options(
            classifier, examples=examples, journal=journal, meter=meter, heeds_decisions=False
        )
        self._left_out, self._meter = len(own.examples) - len(examples), meter
        self._labels = list(dict.fromkeys(name for names in labels.values() for name in names))
        self._readers = {c: _TruthReader(names, multi=own.multi) for c, names in labels.items()}
        self._anyones = _TruthReader(self._labels, multi=own.multi)

    def truth(self, written: Written, client: str | None, place: str) -> tuple[str, ...]:
        """Read a true label. One that this client's labels lack is an error that names `place`."""
        if client in self._readers:
            return self._readers[client].read(written, place)
        return self._anyones.match(written) or _UNCHECKED

    def respelt(self, row: KnownRow, client: str | None) -> KnownRow:
        """Take over a row that another trial has read. This one's labels may lack its truth."""
        reader = self._readers.get(client, self._anyones)
        return row._replace(truth=reader.match(row.truth) or row.truth)

    def evaluation(
        self, known: Sequence[KnownRow], outcomes: Sequence[Outcome[Any]], skipped: int, name: str
    ) -> Evaluation:
        return Evaluation(
            name=name,
            rows=scored_rows(known, outcomes),
            labels=self._labels,
            multi=self.classifier.multi,
            skipped=skipped,
            examples_left_out=self._left_out,
            usage=self._meter.usage,
            cost=self._meter.cost,
        )


class _TruthReader(LabelReader):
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


async def evaluate(
    classifier: Classifier[Any], pairs: Pairs, *, name: str = "", **options: Unpack[JobOptions]
) -> Evaluation:
    """Score (item, true label) pairs. A pair with a blank item or label is skipped.

    People's decisions are not used, nor examples that are among the items. The options are
    those of `Classifier.run`.
    """
    listed, client = _checked(pairs), options.get("client")
    labels = await asyncio.to_thread(classifier.labels_for, client)
    usable = {n: pair for n, pair in enumerate(listed, 1) if not any(map(is_blank, pair))}
    if not usable:
        raise ConfigurationError("There is nothing to score: no pair has an item and a label.")
    items = [item for item, _ in usable.values()]
    whole = options.pop("meter", None) or classifier.coquina_definition.meter
    trial = Trial(classifier, items, {client: labels}, SubMeter(whole) if whole else Meter())
    known = [
        KnownRow(number, item, trial.truth(label, client, f"Pair {number}"))
        for number, (item, label) in usable.items()
    ]
    outcomes = await trial.classifier.run(items, **options)
    return trial.evaluation(known, outcomes, len(listed) - len(known), name or models_of(outcomes))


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
