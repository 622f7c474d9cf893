"""Quick learners of a job's labels, taught by the answers to some of its rows."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from coquina.models.embedded.encoder import Encoder, Floats, Indices, blocks, gist, read, unit
from coquina.models.embedded.labeller import anchor
from coquina.models.embedded.protocol import Progress, ignore_progress
from coquina.models.embedded.scorer import KernelRidge

Halves = NDArray[np.float16]

# The encoder reads topics. Words add jargon and tone.
_WORDS_WIDTH = 512
_WORDS_WEIGHT = 0.2
_PAIR_WEIGHT = 0.6
_STEM = 5
_MOST_WORDS = 400
_MOST_LANDMARKS = 4000
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|\w+")

_FOLDS = 4
_MOST_TAUGHT = 3900
# Turns a lead into something like a chance, so that it can be ranked beside confidences.
_SLOPE, _HEIGHT = 6.0, 2.0


def meanings(encoder: Encoder, texts: Sequence[str], progress: Progress) -> Halves:
    found = np.empty((len(texts), encoder.width), np.float16)
    for row, parts in enumerate(read(encoder, texts, progress)):
        found[row] = gist(parts)
    return found


def anchors(encoder: Encoder, labels: Mapping[str, str]) -> Floats:
    return np.array([anchor(encoder, *label, ignore_progress) for label in labels.items()])


class Student:
    """Rows are numbered as in `texts`, and labels as in `anchors`."""

    def __init__(
        self, anchors: Floats, texts: Sequence[str], meanings: Halves, progress: Progress
    ) -> None:
        self._anchors = np.pad(anchors, ((0, 0), (0, _WORDS_WIDTH))).astype(np.float32)
        self._meanings, self._words = meanings, word_vectors(texts, progress)
        self._progress = progress

    def learn(self, taught: Mapping[int, int]) -> None:
        """Start afresh from these rows' labels."""
        count = len(self._anchors)
        known = np.vstack([self._anchors, self.vectors(np.fromiter(taught, np.intp))])
        labels = np.array([*range(count), *taught.values()])
        self._regression = KernelRidge(known, labels, count, self._progress, _MOST_LANDMARKS)

    def scores(self, rows: Indices) -> Floats:
        """For each row and label, near 1 if it is surely that label and near 0 if not."""
        scores = np.empty((len(rows), len(self._anchors)))
        for block in blocks(len(rows)):
            scores[block] = self._regression.scores(self.vectors(rows[block]))
            self._progress(0)
        return scores

    def vectors(self, rows: Indices) -> Floats:
        meaning = self._meanings[rows].astype(np.float32) * math.sqrt(1 - _WORDS_WEIGHT)
        return np.hstack([meaning, self._words[rows].astype(np.float32) * math.sqrt(_WORDS_WEIGHT)])


def _terms(text: str) -> list[str]:
    words = _WORD.findall(text[: _MOST_WORDS * 10].casefold())[:_MOST_WORDS]
    stems = [f"{word[:_STEM]}*" for word in words]
    return list(dict.fromkeys([*words, *stems, *map(" ".join, pairwise(words))]))


def word_vectors(texts: Sequence[str], progress: Progress) -> Halves:
    """Terms weighted by their rarity in the job, and hashed with a sign into a short vector."""
    counts = Counter(term for text in texts for term in _terms(text))
    places = {}
    for term, count in counts.items():
        if count > 1:
            hashed = crc32(term.encode(errors="replace"))
            weight = math.log(len(texts) / count) * (_PAIR_WEIGHT if " " in term else 1)
            places[term] = hashed % _WORDS_WIDTH, weight if hashed >> 31 else -weight
    vectors = np.zeros((len(texts), _WORDS_WIDTH), np.float16)
    for block in blocks(len(texts)):
        sums = np.zeros(vectors[block].shape)
        for row, text in zip(sums, texts[block], strict=True):
            for place, weight in filter(None, map(places.get, _terms(text))):
                row[place] += weight
        vectors[block] = unit(sums)
        progress(0)
    return vectors


def support(
    encoder: Encoder,
    labels: Mapping[str, str],
    labelled: Sequence[tuple[str, Sequence[str]]],
    progress: Progress,
) -> list[float]:
    """Return 0 to 1 for each (text, its labels), from a student that was not shown that text."""
    given = dict(sorted(labelled))
    texts = list(given)
    chosen = np.array([[name in own for name in labels] for own in given.values()])
    student = Student(anchors(encoder, labels), texts, meanings(encoder, texts, progress), progress)
    shuffled = np.random.default_rng(0).permutation(len(texts))
    leads = np.empty(len(texts))
    for fold in range(_FOLDS):
        is_held_out = np.arange(len(texts)) % _FOLDS == fold
        others = shuffled[~is_held_out & chosen[shuffled].any(axis=1)][:_MOST_TAUGHT]
        student.learn(dict(zip(others, chosen[others].argmax(axis=1), strict=True)))
        rows = shuffled[is_held_out]
        scores = student.scores(rows)
        own, rival = (
            np.where(side, scores, 0).max(axis=1) for side in (chosen[rows], ~chosen[rows])
        )
        leads[rows] = own - rival
    by_text = dict(zip(texts, (1 / (1 + np.exp(-_SLOPE * leads - _HEIGHT))).tolist(), strict=True))
    return [by_text[text] for text, _ in labelled]
