"""Corrects the embedded model's guesses on a job by what people decided about some of its texts.

A labelling and a review both learn through `Learner`, so they come to the same labels.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np

from coquina.models.embedded.doubt import runners_up
from coquina.models.embedded.encoder import (
    Encoder,
    Floats,
    Indices,
    blocks,
    gist,
    lead,
    passages,
    read,
    softmax,
    unit,
)
from coquina.models.embedded.labeller import FOREIGN, UNREADABLE, guess_of
from coquina.models.embedded.protocol import (
    LIKE_NONE,
    Guess,
    Labeller,
    Progress,
    between,
    ignore_progress,
)
from coquina.models.embedded.readers import Readers
from coquina.models.embedded.scorer import nearest, on_grid, spread_over
from coquina.models.embedded.student import word_vectors

# Decisions on other texts are read anew in each process, so a small job takes only some.
_MOST_OTHERS = 4000
_LEAST_OTHERS, _OTHERS_A_TEXT = 100, 20
_LEAST_CHARACTERS, _CHARACTERS_A_CHARACTER = 300_000, 4
_PASSAGES_KEPT = 10_000

_WORDS_WEIGHT = 0.12
# What the first guess counts for, where a decision counts 1. Examples add to it.
_FIRST_WEIGHT, _EXAMPLES_WEIGHT = 0.2, 0.15
_GIVEN_WEIGHT = 0.3
_FIRST_TEMPERATURE = 0.04

_RIDGE = 0.05
_MOST_FITTED = 2000
# The first few decisions speak only for texts that are very like them.
_SHARPNESS, _EARLY_SHARPNESS, _EARLY_DECISIONS = 0.8, 8.0, 5

_NEIGHBOURS = 10
_REACH = 0.15
_MUTUAL_PULL = 4
_OWN_PULL = 0.02
_SPREAD, _HOPS = 0.6, 3
_TEMPERATURE = 0.1
_CENTRE_WEIGHT, _HALF_CENTRED = 1.2, 30
_DECISION_WORTH_TEXTS, _NAME_WORTH_TEXTS = 3, 2
_BALANCE = 0.04

# The lead that a first guess needs to stay sure. It grows as decisions make leads more telling.
_KEEPING_LEAD, _KEEPING_GROWTH, _HALF_GROWN = 0.05, 0.3, 100
_LEAST_BAR = 0.32
_TOLERATED_ERRORS = 0.03
_HALF_TRUSTED = 10
_BACKED, _TWIN = 0.7, 0.9
_CONTRADICTING_LEAD = 0.1

_CANDIDATES, _MOST_CHOSEN = 500, 40
_ALIKE = 0.45
_DOUBT_SCALE = 0.2
_OWN_DOUBT = 0.15


class Fit(NamedTuple):
    """What some decisions make of a learner's texts. All but `decided` have an entry a text."""

    decided: Indices
    scores: Floats
    labels: Indices
    leads: Floats
    strengths: Floats
    """The evidence for each label, where 1 is just enough to be sure."""
    backing: Floats
    """The likeness of the nearest decided text, or 0 if that was given another label."""


class _Regression(NamedTuple):
    scores: Floats
    bar: float
    """The lead that few decisions would wrongly have had, each left out in turn."""
    closest: Indices
    """The label of each text's nearest decided one."""
    closeness: Floats


def guesses_after(
    labeller: Labeller, texts: Sequence[str], decided: Mapping[str, str], progress: Progress
) -> list[Guess]:
    """Label texts as `labeller` would once it knew these decisions, which come newest first."""
    learner = Learner(labeller, texts, decided, progress)
    progress(len(texts) - len(set(texts)))
    fit = learner.fit(decided)
    return [learner.guess(fit, learner.rows[text]) for text in texts]


class Learner:
    """Reads a job's texts once, and can then be fitted to any decisions, each time afresh.

    `others` are decided texts from outside the job, newest first. `rows` numbers all the texts
    that it has read.
    """

    def __init__(
        self,
        labeller: Labeller,
        texts: Sequence[str],
        others: Collection[str],
        progress: Progress,
    ) -> None:
        job = cast(Readers, labeller).for_job(texts, progress, others)
        reader, own = job.main, set(texts)
        self.names, self._encoder, self._progress = reader.names, reader.encoder, progress
        self._numbers = {name: number for number, name in enumerate(self.names)}
        pool = sorted([*own, *self._nearby(own, [text for text in others if text not in own])])
        self.rows = {text: row for row, text in enumerate(pool)}
        reading = job.read(pool, self._readings(pool, own), progress)

        self._first_labels = np.array([self._numbers[guess.label] for guess in reading.guesses])
        reasons = enumerate(guess.reason for guess in reading.guesses)
        self._strays = {row: why for row, why in reasons if why in (LIKE_NONE, UNREADABLE, FOREIGN)}
        confidences = np.array([guess.confidence for guess in reading.guesses])
        self._first_strengths = confidences / np.maximum(1 - confidences, 1e-4)
        examples_each = len(reader.lesson.examples) / len(self.names)
        self._first_weight = min(_FIRST_WEIGHT + _EXAMPLES_WEIGHT * math.sqrt(examples_each), 1)
        self._first = self._first_weight * softmax(reading.scores / _FIRST_TEMPERATURE)
        # A text that is far from every label was given the catch-all, whatever its scores.
        strays = np.flatnonzero(self._first_labels != reading.scores.argmax(axis=1))
        self._first[strays] = 0
        self._first[strays, self._first_labels[strays]] = self._first_weight

        words = word_vectors(pool, progress)
        self._vectors = np.empty((len(pool), reader.encoder.width + words.shape[1]), np.float32)
        for block in blocks(len(pool)):
            meanings = reading.vectors[block] * math.sqrt(1 - _WORDS_WEIGHT)
            terms = words[block].astype(np.float64) * math.sqrt(_WORDS_WEIGHT)
            self._vectors[block] = on_grid(np.hstack([meanings, terms]))
        self._anchors = on_grid(np.pad(reader.lesson.anchors, ((0, 0), (0, words.shape[1]))))
        self._neighbours, self._pulls = _neighbourhoods(self._vectors, progress)
        nobody = np.empty(0, np.intp)
        self._untaught = self._spread(self._regressed(nobody, nobody).scores, nobody, nobody)
        self._untaught_centres = self._by_centres(self._untaught, nobody, nobody)

    def heed(self, given: Mapping[int, str]) -> None:
        """Let the labels that another model gave these rows count for more than its own guesses."""
        for row, label in given.items():
            self._first[row, self._numbers[label]] += _GIVEN_WEIGHT

    def fit(self, decided: Mapping[str, str]) -> Fit:
        """Learn from the labels of those of these texts that it has read."""
        known = sorted(
            (self.rows[text], self._numbers[label])
            for text, label in decided.items()
            if text in self.rows
        )
        rows, labels = np.array(known, np.intp).reshape(-1, 2).T
        fitted = spread_over(labels)[:_MOST_FITTED]
        scores, bar, closest, likeness = self._regressed(rows[fitted], labels[fitted])
        scores = self._spread(scores, rows, labels)
        # The more that examples have taught, the less there is for decisions to overturn.
        room = (1 - self._first_weight) / (1 - _FIRST_WEIGHT)
        weight = _CENTRE_WEIGHT * room * _share(len(rows), _HALF_CENTRED)
        scores += weight * self._by_centres(scores, rows, labels)
        untaught = self._untaught + weight * self._untaught_centres
        best = scores.argmax(axis=1)
        leads = lead(scores, best)
        backing = likeness * (closest == best)
        # A label keeps the evidence that it had, and gains only what the decisions add.
        needed = _KEEPING_LEAD + _KEEPING_GROWTH * room**4 * _share(len(rows), _HALF_GROWN)
        kept = np.minimum(self._first_strengths, leads / needed)
        gains = np.maximum(leads - np.maximum(lead(untaught, best), 0), 0)
        twinship = np.clip((backing - _BACKED) / (_TWIN - _BACKED), 0, 1)
        trust = np.maximum(_share(len(rows), _HALF_TRUSTED), twinship)
        strengths = kept * (best == self._first_labels) + trust * gains / bar
        return Fit(rows, scores, best, leads, strengths, backing)

    def guess(self, fit: Fit, row: int) -> Guess:
        strength, label = float(fit.strengths[row]), self.names[fit.labels[row]]
        reason = self._strays.get(row, "") if fit.backing[row] < _BACKED else ""
        if strength < 1 and not reason:
            (rival,) = runners_up(fit.scores[[row]], fit.labels[[row]])
            reason = between(label, self.names[rival])
        return guess_of(label, strength / (strength + 1), reason)

    def labels_of(self, fit: Fit, row: int) -> tuple[str, str]:
        """Return a text's label without any decisions, and with them."""
        return self.names[self._first_labels[row]], self.names[fit.labels[row]]

    def contradiction(self, fit: Fit, row: int, given: str) -> str | None:
        """Return the label that decisions on texts like this one speak for, if not the given."""
        best, scores = fit.labels[row], fit.scores[row]
        is_behind = scores[best] - scores[self._numbers[given]] >= _CONTRADICTING_LEAD
        return self.names[best] if is_behind and fit.backing[row] >= _BACKED else None

    def most_telling(self, fit: Fit, rows: Sequence[int]) -> list[int]:
        """Order undecided rows: first the doubtful that stand for most others, then by doubt."""
        among = np.array(rows, np.intp)
        is_sure = fit.strengths[among] >= 1
        by_doubt = among[np.lexsort((fit.leads[among], is_sure))]
        candidates = by_doubt[: min(int((~is_sure).sum()) or len(among), _CANDIDATES)]
        doubts = np.exp(-fit.leads[candidates] / _DOUBT_SCALE)
        cover = self._cover(candidates, candidates)
        covered, chosen = np.zeros(len(candidates)), list[int]()
        for block in blocks(len(fit.decided)):
            covered = np.maximum(covered, self._cover(candidates, fit.decided[block]).max(axis=1))
        for _ in range(min(_MOST_CHOSEN, len(candidates))):
            gains = (np.maximum(cover - covered, 0) @ doubts) * doubts**_OWN_DOUBT
            gains[chosen] = -1
            chosen.append(int(gains.argmax()))
            covered = np.maximum(covered, cover[chosen[-1]])
        return [*candidates[chosen].tolist(), *np.delete(by_doubt, chosen).tolist()]

    def alike(self, text: str) -> list[int]:
        """Return the rows that resemble any text, the most alike first."""
        if text in self.rows:
            likeness = self._vectors @ self._vectors[self.rows[text]]
        else:
            meaning = on_grid(gist(*read(self._encoder, [text], ignore_progress)))
            likeness = self._vectors[:, : len(meaning)] @ meaning
        rows = np.flatnonzero(likeness >= _ALIKE)
        return cast(list[int], rows[np.argsort(-likeness[rows], kind="stable")].tolist())

    def _nearby(self, own: set[str], others: list[str]) -> list[str]:
        """The newest of the others, or for a small job those of them that are most like it."""
        room = _LEAST_CHARACTERS + _CHARACTERS_A_CHARACTER * sum(map(len, own))
        newest = []
        for text in others[:_MOST_OTHERS]:
            if len(text) <= room:
                room -= len(text)
                newest.append(text)
        if len(newest) <= (count := _LEAST_OTHERS + _OTHERS_A_TEXT * len(own)):
            return newest
        job = [gist(parts) for parts in read(self._encoder, [*own], lambda _: self._progress(0))]
        known = [gist(self._kept_reading(text)) for text in newest]
        likeness = (on_grid(np.array(known)) @ on_grid(np.array(job)).T).max(axis=1)
        return [newest[at] for at in np.argsort(-likeness, kind="stable")[:count]]

    def _readings(self, pool: list[str], own: set[str]) -> Iterator[Floats]:
        fresh = read(self._encoder, [text for text in pool if text in own], self._progress)
        return (next(fresh) if text in own else self._kept_reading(text) for text in pool)

    def _kept_reading(self, text: str) -> Floats:
        self._progress(0)
        return np.array([_encoded(self._encoder, passage) for passage in passages(text)])

    def _regressed(self, rows: Indices, labels: Indices) -> _Regression:
        """Add a kernel regression on where the first guesses erred."""
        sharpness = _SHARPNESS + _EARLY_SHARPNESS / (1 + len(rows) / _EARLY_DECISIONS)
        known, one = np.vstack([self._anchors, self._vectors[rows]]), np.eye(len(self.names))

        def kernel(likeness: Floats) -> Floats:
            return np.exp(sharpness * (likeness.astype(np.float64) - 1))

        inverse = np.linalg.inv(kernel(known @ known.T) + _RIDGE * np.eye(len(known)))
        errors = np.vstack([(1 - self._first_weight) * one, one[labels] - self._first[rows]])
        weights, scores = inverse @ errors, self._first.copy()
        closest, closeness = np.zeros(len(scores), np.intp), np.zeros(len(scores))
        for block in blocks(len(scores)):
            likeness = self._vectors[block] @ known.T
            scores[block] += kernel(likeness) @ weights
            if len(rows):
                closest[block] = labels[likeness[:, len(one) :].argmax(axis=1)]
                closeness[block] = likeness[:, len(one) :].max(axis=1)
            self._progress(0)

        left_out = one[labels] - (weights / np.diag(inverse)[:, None])[len(one) :]
        best = left_out.argmax(axis=1)
        misses = sorted(lead(left_out, best)[best != labels], reverse=True)
        bar = max([_LEAST_BAR, *misses[int(_TOLERATED_ERRORS * len(rows)) :]])
        # Among few labels, chance alone gives wide leads.
        return _Regression(scores, bar / (1 - 1 / max(len(one), 2)) ** 1.5, closest, closeness)

    def _spread(self, own: Floats, rows: Indices, labels: Indices) -> Floats:
        """Let each text's scores lean towards its neighbours', while the decided stand firm."""
        firm = np.eye(len(self.names))[labels]
        own[rows] = firm
        kept, scores = own * (1 - self._pulls.sum(axis=1, keepdims=True)), own
        for _ in range(_HOPS):
            earlier, scores = scores, kept.copy()
            for block in blocks(len(own)):
                scores[block] += (self._pulls[block, None] @ earlier[self._neighbours[block]])[:, 0]
                self._progress(0)
            scores[rows] = firm
        # A label that has had many decisions would otherwise swallow its neighbours.
        sizes = softmax(scores / _TEMPERATURE).sum(axis=0)
        balanced: Floats = scores - _BALANCE * np.log(sizes + 2)
        return balanced

    def _by_centres(self, scores: Floats, rows: Indices, labels: Indices) -> Floats:
        """Each text's likeness to the middle of each label's texts."""
        members = softmax(scores / _TEMPERATURE)
        members[rows] = _DECISION_WORTH_TEXTS * np.eye(len(self.names))[labels]
        sums = _NAME_WORTH_TEXTS * self._anchors.astype(np.float64)
        for block in blocks(len(members)):
            sums += members[block].T @ self._vectors[block]
        return (self._vectors @ on_grid(unit(sums)).T).astype(np.float64)

    def _cover(self, rows: Indices, others: Indices) -> Floats:
        """From 0 to 1, how far a decision on one text settles another."""
        likeness = (self._vectors[rows] @ self._vectors[others].T).astype(np.float64)
        return np.clip((likeness - _ALIKE) / (1 - _ALIKE), 0, 1)


def _share(decisions: int, half_at: int) -> float:
    return decisions / (decisions + half_at)


def _neighbourhoods(vectors: Floats, progress: Progress) -> tuple[Indices, Floats]:
    """Each text's neighbours, and the share of its scores that comes from each of them."""
    if len(vectors) == 1:
        return np.zeros((1, 1), np.intp), np.zeros((1, 1))
    neighbours, likeness = nearest(vectors, min(_NEIGHBOURS, len(vectors) - 1), progress)
    is_mutual = (neighbours[neighbours] == np.arange(len(vectors))[:, None, None]).any(axis=2)
    pulls = np.exp((likeness - 1) / _REACH) * np.where(is_mutual, _MUTUAL_PULL, 1)
    return neighbours, _SPREAD * pulls / (pulls.sum(axis=1, keepdims=True) + _OWN_PULL)


@lru_cache(maxsize=_PASSAGES_KEPT)
def _encoded(encoder: Encoder, passage: str) -> Floats:
    return encoder.encode(passage)
