"""Which rows the large model is asked about, round by round, and which are left to the student."""

import math
from collections import deque
from collections.abc import Generator, Mapping
from typing import NamedTuple

import numpy as np

from coquina.batch.statistics import tolerated_disagreements
from coquina.models.embedded.encoder import Floats, Indices, lead
from coquina.models.embedded.student import Student

FAILED = -1

_ROUND_SHARE = 0.015
_PACK = 50
_SMALLEST_ROUND = 2 * _PACK
# Past this share of the rows, rounds grow: little is left to save, and each one takes time.
_HURRY_AFTER = 0.4
_NEAR_TWINS = 0.8
_MOST_COMPARED = 3000
# A row's log-odds of disagreeing fall about this fast with its margin.
_SLOPE = 8.5
_ROUNDS_HEEDED = 3


class Verdict(NamedTuple):
    """The rows that the student answers, with its labels and its chances of agreeing.

    `checked` are its labels for the sample's rows that it was as sure of, and `agreed` says which
    of them the large model gave too.
    """

    rows: Indices
    labels: Indices
    chances: Floats
    checked: Indices
    agreed: Indices


def can_save(rows: int, agreement: float) -> bool:
    """Say whether a sample that proves anything would leave some rows unasked."""
    return _sample_size(rows, _allowed(rows, agreement)) + _SMALLEST_ROUND < rows


def rounds(
    student: Student,
    weights: Indices,
    lessons: Mapping[int, int],
    *,
    agreement: float,
    risk: float,
    seed: int,
) -> Generator[Indices, Indices, Verdict | None]:
    """Yield rows to ask about, and be sent their labels. Return None if nothing can be promised.

    The job's rows are the student's first, and row n stands for `weights[n]` alike ones.
    `lessons` are the labels of its other rows.
    """
    random, allowed = np.random.default_rng(seed), _allowed(int(weights.sum()), agreement)
    taught, unasked = dict(lessons), np.arange(len(weights))
    size = max(_SMALLEST_ROUND, round(len(weights) * _ROUND_SHARE / _PACK) * _PACK)
    recent: deque[tuple[Floats, Floats]] = deque(maxlen=_ROUNDS_HEEDED)
    # The first round is random, so that every common label is seen.
    chosen = random.permutation(unasked)[: size if len(lessons) > 2 * size else 2 * size]
    student.learn(taught)
    labels, margins = _guesses(student, unasked)
    while True:
        answers = yield unasked[chosen]
        is_answered = answers != FAILED
        if is_answered.mean() < 0.5 or len(chosen) == len(unasked):
            return None
        recent.append(
            (margins[chosen][is_answered], (labels[chosen] != answers)[is_answered].astype(float))
        )
        taught.update(zip(unasked[chosen][is_answered], answers[is_answered], strict=True))
        unasked = np.delete(unasked, chosen)
        student.learn(taught)
        labels, margins = _guesses(student, unasked)
        doubts = _chances_of_error(margins, *map(np.concatenate, zip(*recent, strict=True)))
        if doubts @ weights[unasked] <= allowed * _headroom(allowed):
            break
        if len(unasked) < len(weights) * (1 - _HURRY_AFTER):
            size += size // _PACK // 2 * _PACK
        chosen = _most_telling(student, unasked, doubts * weights[unasked], size)

    # From here on the student is fixed, and the sample is drawn without regard to it.
    ranked = np.repeat(order := np.argsort(-margins, kind="stable"), weights[unasked][order])
    count = _sample_size(len(ranked), allowed)
    places = np.sort(random.choice(len(ranked), count, replace=False))
    sampled, each = np.unique(ranked[places], return_inverse=True)
    agrees = ((yield unasked[sampled]) == labels[sampled])[each]
    tolerated = tolerated_disagreements(len(ranked), count, allowed, risk)
    if tolerated < 0:
        return None
    end = np.append(places[~agrees], len(ranked))[min(tolerated, (~agrees).sum())]
    local = np.setdiff1d(ranked[:end], sampled)
    # So few would meet the promise even if most were wrong.
    if weights[unasked[local]].sum() < max(min(2 * allowed, weights.sum() // 4), 1):
        return None
    within = places < end
    chances = 1 - _chances_of_error(margins[local], margins[ranked[places]], 1.0 - agrees)
    checked, agreed = labels[ranked[places[within]]], agrees[within].astype(np.intp)
    return Verdict(unasked[local], labels[local], chances, checked, agreed)


def _allowed(rows: int, agreement: float) -> int:
    return math.floor(rows * (1 - agreement) + 1e-9)


def _expected_in_sample(allowed: int) -> float:
    """How many disagreements the sample would hold at the limit. Larger jobs can afford more."""
    return max(1.1 * math.sqrt(allowed), 3.5)


def _sample_size(rows: int, allowed: int) -> int:
    return min(rows, math.ceil(_expected_in_sample(allowed) * rows / (allowed + 1) / _PACK) * _PACK)


def _headroom(allowed: int) -> float:
    """The share of the allowance that a sample can usually vouch for."""
    return max(1 - 1.7 / math.sqrt(_expected_in_sample(allowed)), 0.25)


def _guesses(student: Student, rows: Indices) -> tuple[Indices, Floats]:
    scores = student.scores(rows)
    labels = scores.argmax(axis=1)
    return labels, lead(scores, labels)


def _chances_of_error(margins: Floats, seen_margins: Floats, seen_errors: Floats) -> Floats:
    """A logistic curve whose height fits what was seen. It guides, and the promise ignores it."""

    def curve(height: float, at: Floats) -> Floats:
        chances: Floats = 1 / (1 + np.exp(_SLOPE * at - height))
        return chances

    low, high = -12.0, 12.0
    while high - low > 1e-3:
        height = (low + high) / 2
        is_low = curve(height, seen_margins).sum() < seen_errors.sum() + 0.5
        low, high = (height, high) if is_low else (low, height)
    return curve(low, margins)


def _most_telling(student: Student, rows: Indices, stakes: Floats, size: int) -> Indices:
    """The places of the rows with most at stake. One answer will teach about its near twins."""
    candidates = np.argsort(-stakes, kind="stable")[: max(size, min(3 * size, _MOST_COMPARED))]
    if len(candidates) <= size:
        return candidates
    vectors = student.vectors(rows[candidates])
    has_twin = np.tril(vectors @ vectors.T > _NEAR_TWINS, -1).any(axis=1)
    return candidates[np.argsort(has_twin, kind="stable")[:size]]
