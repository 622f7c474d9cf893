"""Choosing labels for vectors, from what the labels and examples teach."""

from typing import NamedTuple

import numpy as np

from coquina.models.embedded.encoder import Flags, Floats, Indices, blocks, lead, softmax, unit
from coquina.models.embedded.protocol import Progress
from coquina.models.embedded.tuning import Tuning

_RIDGE = 0.05
_SHARPNESS = 1.25
_MOST_LANDMARKS = 2500

_MOST_NEIGHBOURS = 15
_PULL = 5.0
_HOPS = 3
_GRID = 2.0**11

# A label's centre is its anchor plus the mean of its members: examples, and rows of the job.
_MEMBERS_WEIGHT = 2.0
_ANCHOR_FADE = 0.2

_ROUNDS = 5
_FREQUENCY_WEIGHT = 0.005


class KernelRidge:
    """Scores each label near 1 beside its examples, and near 0 elsewhere."""

    def __init__(
        self,
        vectors: Floats,
        labels: Indices,
        count: int,
        progress: Progress,
        most_landmarks: int = _MOST_LANDMARKS,
    ) -> None:
        if len(vectors) <= most_landmarks:
            self._landmarks = vectors
            system = _kernel(vectors, vectors)
            system[np.diag_indices(len(vectors))] += _RIDGE
            targets = np.eye(count, dtype=vectors.dtype)[labels]
        else:
            # Nyström's method: every example counts, through its likeness to a fixed few.
            self._landmarks = vectors[spread_over(labels)[:most_landmarks]]
            precise = self._landmarks.astype(np.float64)
            system = _RIDGE * _kernel(precise, precise)
            system += 1e-6 * np.eye(most_landmarks)  # Two landmarks may be equal.
            targets = np.zeros((most_landmarks, count))
            for block in blocks(len(vectors)):
                features = _kernel(vectors[block], self._landmarks).astype(np.float64)
                system += features.T @ features
                targets += features.T @ np.eye(count)[labels[block]]
                progress(0)
        self._weights = np.linalg.solve(system, targets).astype(vectors.dtype)

    def scores(self, vectors: Floats) -> Floats:
        return _kernel(vectors, self._landmarks) @ self._weights


def _kernel(left: Floats, right: Floats) -> Floats:
    return np.exp(_SHARPNESS * (left @ right.T - 1))


def on_grid(vectors: Floats) -> Floats:
    """Round unit vectors so that their products are exact in single precision.

    That is twice as fast as double, and the same in whatever order the cores add them up.
    """
    return (np.round(vectors * _GRID) / _GRID).astype(np.float32)


def spread_over(labels: Indices) -> Indices:
    """Take examples from each label in turn, so that a rare one keeps all of its own."""
    rank = np.empty_like(labels)
    for label in np.unique(labels):
        members = labels == label
        rank[members] = np.arange(members.sum())
    return np.argsort(rank, kind="stable")


def smoothed(vectors: Floats, label_count: int, floor: float, progress: Progress) -> Floats:
    """Move each vector towards its closest neighbours."""
    # With few rows to a label, a row's neighbours mostly belong to other labels.
    count = min(_MOST_NEIGHBOURS, len(vectors) // label_count, len(vectors) - 1)
    if count < 2:
        return vectors
    neighbours, similarity = nearest(vectors, count, progress)
    farthest = similarity.min(axis=1, keepdims=True)
    weights = _PULL * _above(similarity, floor) * _above(similarity, farthest)
    moved = vectors
    for _ in range(_HOPS):
        pulled = vectors.copy()
        for rank in range(count):
            pulled += weights[:, rank, None] * moved[neighbours[:, rank]]
            progress(0)
        moved = unit(pulled)
    return moved


def nearest(vectors: Floats, count: int, progress: Progress) -> tuple[Indices, Floats]:
    """Each vector's closest others, in no order, with their likeness to it."""
    coarse = on_grid(vectors)
    neighbours = np.empty((len(vectors), count), np.intp)
    similarity = np.empty((len(vectors), count))
    for block in blocks(len(vectors)):
        to_all = coarse[block] @ coarse.T
        np.fill_diagonal(to_all[:, block], -1)
        neighbours[block] = np.argpartition(to_all, -count, axis=1)[:, -count:]
        similarity[block] = np.take_along_axis(to_all, neighbours[block], axis=1)
        progress(0)
    return neighbours, similarity


def _above(similarity: Floats, floor: Floats | float) -> Floats:
    """Rescale similarity to run from 0 at the floor to 1 for equal vectors."""
    return np.clip((similarity - floor) / np.maximum(1 - floor, 1e-6), 0, 1)


class Lesson(NamedTuple):
    """One anchor per label, the vector of its name and description, and any examples."""

    anchors: Floats
    catch_all: Flags
    examples: Floats
    example_labels: Indices
    tuning: Tuning

    def only(self, kept: Flags) -> "Lesson":
        """The same lesson with just some of its examples."""
        return self._replace(examples=self.examples[kept], example_labels=self.example_labels[kept])


class Choices(NamedTuple):
    """Per row: the label, its lead, its likeness to what taught that label, and all the scores."""

    labels: Indices
    margin: Floats
    closeness: Floats
    scores: Floats
    alone: Floats
    """The scores if no other row had come with it."""
    unswayed: Floats
    """The scores if it had not pulled the labels' centres towards itself."""


class Centres:
    """Where each label's texts lie."""

    def __init__(self, lesson: Lesson) -> None:
        self.example_counts = np.bincount(lesson.example_labels, minlength=len(lesson.anchors))
        self._anchors = lesson.anchors / (1 + _ANCHOR_FADE * self.example_counts)[:, None]
        self._sums = np.zeros_like(lesson.anchors)
        worth = lesson.tuning.example_worth_rows
        np.add.at(self._sums, lesson.example_labels, worth * lesson.examples)
        self._sizes = lesson.tuning.empty_rows + worth * self.example_counts
        self.taught = self.joined_by(self._sums[:0], np.empty((0, len(lesson.anchors))))

    def joined_by(self, rows: Floats, membership: Floats) -> Floats:
        return unit(self._unscaled(rows, membership))

    def sway(self, rows: Floats, membership: Floats) -> Floats:
        """How much nearer each row is to each centre for having joined it."""
        centres = self._unscaled(rows, membership)
        own = _MEMBERS_WEIGHT * membership / (self._sizes + membership.sum(axis=0))
        products, squares = rows @ centres.T, (centres**2).sum(axis=1)
        without = (products - own) / np.sqrt(squares - 2 * own * products + own**2)
        sway: Floats = products / np.sqrt(squares) - without
        return sway

    def _unscaled(self, rows: Floats, membership: Floats) -> Floats:
        sizes = self._sizes + membership.sum(axis=0)
        means: Floats = (self._sums + membership.T @ rows) / sizes[:, None]
        return self._anchors + _MEMBERS_WEIGHT * means


class Scorer:
    """Scores a label by nearness to its centre and, given examples, by a regression on them."""

    def __init__(self, lesson: Lesson, progress: Progress) -> None:
        self._lesson = lesson
        self._centres = Centres(lesson)
        counts = self._centres.example_counts
        self._known = np.vstack([lesson.anchors, lesson.examples])
        self._known_labels = np.concatenate([np.arange(len(counts)), lesson.example_labels])
        self._regression_weight = 0.25 * float(np.sqrt(counts.mean()))
        self._regression = (
            KernelRidge(self._known, self._known_labels, len(counts), progress)
            if counts.any()
            else None
        )
        # Any text is more like another text than like a name, so labels short of examples
        # would lose their rows to those that have them.
        backing = counts / (counts + 1)
        self._head_start = (backing.max() - backing) * (0.1 + 0.4 * self._regression_weight)

    def choose_each(self, rows: Floats, progress: Progress) -> Choices:
        """Choose for each row as if it came alone."""
        scores = rows @ self._centres.taught.T + self._from_examples(rows, progress)
        margin = lead(scores, scores.argmax(axis=1))
        return self._choices(rows, margin, progress, scores, scores, scores)

    def choose_together(self, rows: Floats, progress: Progress) -> Choices:
        """Let the rows pull each label's centre towards themselves, then choose."""
        tuning = self._lesson.tuning
        pooled = smoothed(rows, len(self._lesson.anchors), tuning.least_similarity, progress)
        if self._regression:
            # Examples draw finer lines than neighbours do.
            pooled = unit(pooled + (1 + self._regression_weight) * rows)
        from_examples = self._from_examples(pooled, progress)
        scores = pooled @ self._centres.taught.T + from_examples
        for _ in range(_ROUNDS):
            membership = softmax(scores / tuning.temperature)
            # Keeps a label that the job lacks from taking half of its neighbour's rows.
            frequency = _FREQUENCY_WEIGHT * np.log(membership.sum(axis=0) + 2)
            # A catch-all's rows have nothing in common, so their mean is near to everything.
            membership[:, self._lesson.catch_all] = 0
            centres = self._centres.joined_by(rows, membership)
            scores = pooled @ centres.T + from_examples + frequency
            progress(0)
        labels = scores.argmax(axis=1)

        # Self-training widens margins even when it is wrong, so the row must convince alone too.
        alone = rows @ self._centres.taught.T + self._from_examples(rows, progress)
        margin = (lead(scores, labels) + lead(alone, labels)) / 2
        if self._regression:
            # The bar is then set on examples judged alone, and holds for no wider margin.
            margin = np.minimum(margin, lead(alone, labels))
        unswayed = scores - self._centres.sway(rows, membership)
        return self._choices(rows, margin, progress, scores, alone, unswayed)

    def _from_examples(self, rows: Floats, progress: Progress) -> Floats:
        scores = np.tile(self._head_start, (len(rows), 1))
        if self._regression:
            for block in blocks(len(rows)):
                scores[block] += self._regression_weight * self._regression.scores(rows[block])
                progress(0)
        return scores

    def _choices(
        self, rows: Floats, margin: Floats, progress: Progress, *scores: Floats
    ) -> Choices:
        labels, scale = scores[0].argmax(axis=1), 1 + self._regression_weight
        closeness = (rows * self._centres.taught[labels]).sum(axis=1)
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            known = self._known[self._known_labels == label]
            for block in blocks(len(members)):
                some = members[block]
                closeness[some] = np.maximum(closeness[some], (rows[some] @ known.T).max(axis=1))
                progress(0)
        return Choices(labels, margin / scale, closeness, *(each / scale for each in scores))
