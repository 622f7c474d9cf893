"""A classifier's run on items whose labels are known."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any, Unpack

from more_itertools import map_reduce

from coquina.batch.agent import JobOptions
from coquina.batch.classifier import Classifier
from coquina.batch.decision_events import Decision
from coquina.batch.decisions import DecidedPairs, text_digest
from coquina.batch.evaluation.report import NO_SAMPLE
from coquina.batch.evaluation.scores import Evaluation, KnownRow, scored_rows
from coquina.batch.labels import LabelReader, Written, is_blank, names_in
from coquina.batch.reading import newest_of
from coquina.concurrency import run_blocking
from coquina.cost import Meter
from coquina.cost.meter import SubMeter
from coquina.errors import ConfigurationError, counted
from coquina.loop.definition import with_options
from coquina.loop.items import as_text
from coquina.outcome import Outcome

Pairs = Iterable[tuple[Any, Written] | Decision]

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
        own, self._texts = classifier.coquina_definition, list(map(as_text, items))
        self._reads_newest = own.reads_newest
        journal, size = own.journal, own.chosen_pack_size
        if own.vault_journal and (size or compares_packs):
            # A journal's key leaves out the pack size, so one size would get another's answers.
            journal = own.vault_journal.apart(["pack size", size])
        self._journal, self._meter = journal, meter
        self._left_out = Counter[tuple[str, str]]()
        self.classifier = self.blinded(classifier)
        examples = self.classifier.coquina_definition.examples
        self._labels = list(dict.fromkeys(name for names in labels.values() for name in names))
        self._readers = {c: _TruthReader(names, multi=own.multi) for c, names in labels.items()}
        self._anyones = _TruthReader(self._labels, multi=own.multi)
        self._renamed: dict[str | None, dict[str, str]] = {}
        told, described = classifier.fallback_prompt, ascii([*labels.values()])
        self._traits = {
            "labels": (text_digest(described).hex(), counted(len(self._labels), "label")),
            "examples": (text_digest(ascii(examples)).hex(), counted(len(examples), "example")),
            "instructions": (
                text_digest(told).hex(),
                "instructions" if told else "no instructions",
            ),
            "cascade": (
                str(own.cascade),
                f"cascade {own.cascade}" if own.cascade else "no cascade",
            ),
            "reading": (
                str(own.reads_newest),
                "newest message" if own.reads_newest else "whole text",
            ),
            "packs": (str(size), f"packs of {size}" if size else "default packs"),
        }

    @cached_property
    def _scored(self) -> set[bytes]:
        return {digest for text in self._texts for digest in self._digests(text)}

    def _digests(self, text: str) -> list[bytes]:
        """An example with the same newest message gives the answer away, whatever its history."""
        return list(map(text_digest, {text, newest_of(text) if self._reads_newest else text}))

    def blinded(self, classifier: Classifier[Any]) -> Classifier[Any]:
        """Copy the classifier, or one client's version of it, without what gives answers away."""
        given = classifier.coquina_definition.examples
        examples = [pair for pair in given if self._scored.isdisjoint(self._digests(pair[0]))]
        self._left_out |= Counter(given) - Counter(examples)
        return with_options(
            classifier,
            examples=examples,
            journal=self._journal,
            meter=self._meter,
            heeds_decisions=False,
        )

    def truth(self, written: Written, client: str | None, place: str) -> tuple[str, ...]:
        """Read a true label. One that this client's labels lack is an error that names `place`."""
        if client in self._readers:
            return self._readers[client].read(written, place)
        return self._anyones.match(written) or _UNCHECKED

    def follow(
        self,
        new: "Trial",
        known: Sequence[KnownRow],
        clients: Sequence[str | None],
        renamed: Mapping[str, str],
    ) -> list[KnownRow]:
        """Take over the rows that the new side has read, to be its old side.

        `renamed` maps this side's labels to the new one's. A label that seems to have been
        renamed, and is not there, is an error.
        """
        both, used = [client for client in self._readers if client in new._readers], set()
        for client in both:
            own, theirs = self._readers[client], new._readers[client]
            self._renamed[client] = names = {}
            for before, after in renamed.items():
                was, now = own.match([before]), theirs.match([after])
                if was and now and not theirs.match(was):
                    names[was[0]] = (own.match(now) or now)[0]
                    used.add(before)
            labels = dict.fromkeys(names.get(label, label) for label in own.labels)
            self._readers[client] = _TruthReader(labels, multi=own.multi)
        if unused := [before for before in renamed if before not in used]:
            raise ConfigurationError(
                f'`renamed` has "{unused[0]}" for "{renamed[unused[0]]}". The first must be a '
                "label that only the old side has, and the second a label of the new side."
            )
        self._labels = list(dict.fromkeys(n for own in self._readers.values() for n in own.labels))
        truths = map_reduce(zip(clients, known, strict=True), itemgetter(0), lambda of: of[1].truth)
        for client in both:
            true = dict.fromkeys(chain.from_iterable(truths.get(client, ())))
            _refuse_renaming(self._readers[client], new._readers[client], true)
        readers = (self._readers.get(client, self._anyones) for client in clients)
        pairs = zip(known, readers, strict=True)
        return [row._replace(truth=own.match(row.truth) or row.truth) for row, own in pairs]

    def translated(self, outcome: Outcome[Any], client: str | None) -> Outcome[Any]:
        """Put an answer in the new side's names."""
        if not (outcome.ok and (names := self._renamed.get(client))):
            return outcome
        if isinstance(value := outcome.value, str):
            return replace(outcome, value=names.get(value, value))
        return replace(outcome, value=[*dict.fromkeys(names.get(each, each) for each in value)])

    def evaluation(
        self, known: Sequence[KnownRow], outcomes: Sequence[Outcome[Any]], skipped: int, name: str
    ) -> Evaluation:
        return Evaluation(
            name=name,
            traits=self._traits,
            rows=scored_rows(known, outcomes),
            labels=self._labels,
            multi=self.classifier.multi,
            skipped=skipped,
            examples_left_out=self._left_out.total(),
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


def _refuse_renaming(old: _TruthReader, new: _TruthReader, true: Iterable[str]) -> None:
    """The old side would be marked wrong each time that it gave the right label's old name."""
    added = [label for label in true if not old.match([label])]
    dropped = [label for label in old.labels if not new.match([label])]
    if added and dropped:
        only_new, only_old = ('", "'.join(own[:_MOST_LISTED]) for own in (added, dropped))
        raise ConfigurationError(
            f'The sides cannot be compared: only the old has "{only_old}", and only the new has '
            f'"{only_new}". Say which old label became which new one, with `renamed`.'
        )


async def evaluate(
    classifier: Classifier[Any], pairs: Pairs, *, name: str = "", **options: Unpack[JobOptions]
) -> Evaluation:
    """Score (item, true label) pairs. A pair with a blank item or label is skipped.

    People's decisions are not used, nor examples that are among the items. The options are
    those of `Classifier.run`. In place of pairs it takes exported decisions, less any in conflict.
    The result's `caveat` then says that they are no random sample.
    """
    given, client = _listed(pairs), options.get("client")
    listed = [_pair(number, entry) for number, entry in enumerate(given, 1)]
    if isinstance(given, DecidedPairs) and classifier.multi:  # They have a pair for each label.
        listed = [*map_reduce(given, itemgetter(0), itemgetter(1)).items()]
    decisions = {n: entry for n, entry in enumerate(given, 1) if isinstance(entry, Decision)}
    disputed = {number for number, decision in decisions.items() if decision.is_conflict}
    labels = await asyncio.to_thread(classifier.labels_for, client)
    usable = {n: pair for n, pair in enumerate(listed, 1) if not any(map(is_blank, pair))}
    usable = {number: pair for number, pair in usable.items() if number not in disputed}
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
    skipped = len(listed) - len(known) - len(disputed)
    result = trial.evaluation(known, outcomes, skipped, name or name_of(outcomes))
    is_decided = decisions or isinstance(given, DecidedPairs)
    return replace(result, caveat=NO_SAMPLE, conflicts=len(disputed)) if is_decided else result


def evaluate_sync(
    classifier: Classifier[Any], pairs: Pairs, *, name: str = "", **options: Unpack[JobOptions]
) -> Evaluation:
    """`evaluate`, from any thread. `pairs` is read in the calling thread."""
    return run_blocking(evaluate(classifier, _listed(pairs), name=name, **options))


def name_of(outcomes: Sequence[Outcome[Any]]) -> str:
    """The models and stored prompts that answered. It goes into the report, so names no client."""
    answered = [outcome for outcome in outcomes if outcome.ok]
    models = " and ".join(sorted({outcome.model or outcome.source for outcome in answered}))
    versions = {outcome.prompt_version.partition("@") for outcome in answered}
    parts = [models or "no model answered"]
    parts += sorted(f"prompt version {n}" for owner, _, n in versions if n and owner == "shared")
    own = [number for owner, _, number in versions if number and owner != "shared"]
    if len(own) == 1:
        parts.append(f"client's prompt version {own[0].replace('+shared@', ' with shared ')}")
    elif own:
        parts.append(f"{len(own)} clients' own prompts")
    return ", ".join(parts)


def _listed(pairs: Pairs) -> list[Any]:
    if isinstance(pairs, DecidedPairs):
        return pairs
    return list(pairs.items() if isinstance(pairs, Mapping) else pairs)


def _pair(number: int, entry: Any) -> tuple[Any, Written]:
    if isinstance(entry, Decision):
        return entry.text, entry.labels
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        raise ConfigurationError(
            f"Entry {number} is not an (item, label) pair. Pass zip(items, labels)."
        )
    return entry[0], entry[1]
