"""Choosing labels for vectors, from what the labels and examples teach."""

import math
from typing import NamedTuple

import numpy as np

from coquina.models.embedded.encoder import Flags, Floats, Indices, blocks, lead, softmax, unit
from coquina.models.embedded.protocol import Progress

_RIDGE = 0.05
_SHARPNESS = 1.25
_MOST_LANDMARKS = 2500

_MOST_NEIGHBOURS = 15
_LEAST_SIMILARITY = 0.6
_PULL = 5.0
_HOPS = 3
_GRID = 2.0**11

# A label's centre is its anchor plus the mean of its members: examples, and rows of the job.
_MEMBERS_WEIGHT = 2.0
_EXAMPLE_WORTH_ROWS = 3.0
_DOUBT_ROWS = 6.0  # A mean of few members is shrunk, as if by this many empty ones.
_ANCHOR_FADE = 0.2

_ROUNDS = 5
_TEMPERATURE = 0.04
_FREQUENCY_WEIGHT = 0.005

# Below the first closeness, a text is unrelated to its label; from the second, plainly related.
UNRELATED = 0.2
_RELATED = 0.5

_LEAST_BAR = 0.058
# The encoder knows topics: to it, "good service" and "bad service" are nearly the same.
_JUDGEMENT_DISCOUNT = 0.2

_TOLERATED_ERRORS = 0.05
_FOLDS = 5
_ENOUGH_TRIALS = 1000
_STANDARD_ERRORS = 1.3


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


def smoothed(vectors: Floats, label_count: int, progress: Progress) -> Floats:
    """Move each vector towards its closest neighbours."""
    # With few rows to a label, a row's neighbours mostly belong to other labels.
    count = min(_MOST_NEIGHBOURS, len(vectors) // label_count, len(vectors) - 1)
    if count < 2:
        return vectors
    neighbours, similarity = nearest(vectors, count, progress)
    farthest = similarity.min(axis=1, keepdims=True)
    weights = _PULL * _above(similarity, _LEAST_SIMILARITY) * _above(similarity, farthest)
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

    def only(self, kept: Flags) -> "Lesson":
        """The same lesson with just some of its examples."""
        return self._replace(examples=self.examples[kept], example_labels=self.example_labels[kept])


class Choices(NamedTuple):
    """Per row: the label, its lead, its likeness to what taught that label, and all the scores."""

    labels: Indices
    margin: Floats
    closeness: Floats
    scores: Floats


class Centres:
    """Where each label's texts lie."""

    def __init__(self, lesson: Lesson) -> None:
        self.example_counts = np.bincount(lesson.example_labels, minlength=len(lesson.anchors))
        self._anchors = lesson.anchors / (1 + _ANCHOR_FADE * self.example_counts)[:, None]
        self._sums = np.zeros_like(lesson.anchors)
        np.add.at(self._sums, lesson.example_labels, _EXAMPLE_WORTH_ROWS * lesson.examples)
        self.taught = self.joined_by(self._sums[:0], np.empty((0, len(lesson.anchors))))

    def joined_by(self, rows: Floats, membership: Floats) -> Floats:
        sizes = _DOUBT_ROWS + _EXAMPLE_WORTH_ROWS * self.example_counts + membership.sum(axis=0)
        means = (self._sums + membership.T @ rows) / sizes[:, None]
        return unit(self._anchors + _MEMBERS_WEIGHT * means)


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
        return self._choices(rows, scores, lead(scores, scores.argmax(axis=1)), progress)

    def choose_together(self, rows: Floats, progress: Progress) -> Choices:
        """Let the rows pull each label's centre towards themselves, then choose."""
        pooled = smoothed(rows, len(self._lesson.anchors), progress)
        if self._regression:
            # Examples draw finer lines than neighbours do.
            pooled = unit(pooled + (1 + self._regression_weight) * rows)
        from_examples = self._from_examples(pooled, progress)
        scores = pooled @ self._centres.taught.T + from_examples
        for _ in range(_ROUNDS):
            membership = softmax(scores / _TEMPERATURE)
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
        return self._choices(rows, scores, margin, progress)

    def _from_examples(self, rows: Floats, progress: Progress) -> Floats:
        scores = np.tile(self._head_start, (len(rows), 1))
        if self._regression:
            for block in blocks(len(rows)):
                scores[block] += self._regression_weight * self._regression.scores(rows[block])
                progress(0)
        return scores

    def _choices(self, rows: Floats, scores: Floats, margin: Floats, progress: Progress) -> Choices:
        labels, scale = scores.argmax(axis=1), 1 + self._regression_weight
        closeness = (rows * self._centres.taught[labels]).sum(axis=1)
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            known = self._known[self._known_labels == label]
            for block in blocks(len(members)):
                some = members[block]
                closeness[some] = np.maximum(closeness[some], (rows[some] @ known.T).max(axis=1))
                progress(0)
        return Choices(labels, margin / scale, closeness, scores / scale)


class Doubt:
    """Trusts the examples as far as they predict one another, and the labels' names otherwise."""

    def __init__(self, lesson: Lesson, judgements: Flags, progress: Progress) -> None:
        self._anchors = lesson.anchors
        self._example_counts = np.bincount(lesson.example_labels, minlength=len(lesson.anchors))
        self._name_worth = np.where(judgements, _JUDGEMENT_DISCOUNT, 1.0)

        trials, misses = held_out_misses(lesson, progress)
        untolerated = sorted(misses, reverse=True)[int(_TOLERATED_ERRORS * trials) :]
        self._bar = max([_LEAST_BAR, *untolerated])
        self._trust = self._trust_in_examples(trials, len(misses), judgements) if trials else 0.0

    def strength(self, rows: Floats, choices: Choices) -> Floats:
        """The evidence for each choice, where 1 is just enough to be sure."""
        labels = choices.labels
        worth = self._name_worth[labels]
        # A label backed by few rows and examples has had little chance to be corrected.
        backers = np.bincount(labels)[labels] + 3 * self._example_counts[labels]
        backing: Floats = (backers + 4) / (backers + 10)
        learned = backing * _evidence(choices) / self._bar
        if not self._example_counts.any():
            return worth * learned

        likeness = rows @ self._anchors.T
        closeness = likeness[np.arange(len(rows)), labels]
        by_name = Choices(labels, lead(likeness, labels), closeness, likeness)
        named = worth * backing * _evidence(by_name) / _LEAST_BAR
        # Untrusted examples still rank the rows, but cannot make one sure.
        cautious = np.minimum(named, learned) * 0.8 + 0.2 * learned / (1 + learned)
        return self._trust * learned + (1 - self._trust) * cautious

    def _trust_in_examples(self, trials: int, missed: int, judgements: Flags) -> float:
        counts = self._example_counts
        guessing_errors = 1 - counts.max() / counts.sum()
        skill = 1 - _highest_likely_share(missed, trials) / max(guessing_errors, 1e-6)
        # A few examples of a tone often agree by topic alone, and look better than they are.
        needed = 0.55 if judgements.mean() >= 0.5 else 0.35
        from_skill = np.clip((skill - needed) / 0.3, 0, 1)
        # Hundreds of trials set a bar that holds however poor the skill.
        from_numbers = np.clip((trials - 50) / 250, 0, 1)
        # The trials say nothing of labels that have no examples.
        return float(max(from_skill, from_numbers) * np.mean(counts > 0))


def _evidence(choices: Choices) -> Floats:
    """A choice's margin, discounted as the text gets further from anything taught."""
    relatedness = np.clip((choices.closeness - UNRELATED) / (_RELATED - UNRELATED), 0.01, 1)
    return np.maximum(choices.margin, 0) * relatedness


def held_out_misses(lesson: Lesson, progress: Progress) -> tuple[int, list[float]]:
    """Cross-validate: how many examples were tried, and the evidence behind each wrong choice."""
    count = len(lesson.examples)
    misses: list[float] = []
    trials = 0
    # Examples come sorted by label, so each fold takes its share of every label.
    for fold in range(min(_FOLDS, count)):
        held_out = np.arange(count) % _FOLDS == fold
        rest = lesson.only(~held_out)
        choices = Scorer(rest, progress).choose_each(lesson.examples[held_out], progress)
        misses.extend(_evidence(choices)[choices.labels != lesson.example_labels[held_out]])
        trials += len(choices.labels)
        if trials >= _ENOUGH_TRIALS:
            break
    return trials, misses


def _highest_likely_share(seen: int, trials: int) -> float:
    """The upper end of Wilson's interval."""
    z = _STANDARD_ERRORS
    spread = z * math.sqrt(seen * (trials - seen) / trials + z**2 / 4)
    return (seen + z**2 / 2 + spread) / (trials + z**2)
