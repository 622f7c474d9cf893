"""Choosing labels for vectors, from what the labels and examples teach."""

from typing import NamedTuple

import numpy as np

from coquina.models.embedded.kernel import KernelRidge
from coquina.models.embedded.model import Progress
from coquina.models.embedded.neighbours import smoothed
from coquina.models.embedded.vectors import Flags, Floats, Indices, blocks, lead, softmax, unit

# A label's centre is its anchor plus the mean of its members: examples, and rows of the job.
_MEMBERS_WEIGHT = 2.0
_EXAMPLE_WORTH_ROWS = 3.0
_DOUBT_ROWS = 6.0  # A mean of few members is shrunk, as if by this many empty ones.
_ANCHOR_FADE = 0.2

_ROUNDS = 5
_TEMPERATURE = 0.04
_FREQUENCY_WEIGHT = 0.005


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
    """Per row: the label, its lead over the next, and its likeness to what taught that label."""

    labels: Indices
    margin: Floats
    closeness: Floats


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
        labels = scores.argmax(axis=1)
        return self._choices(rows, labels, lead(scores, labels), progress)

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
        return self._choices(rows, labels, margin, progress)

    def _from_examples(self, rows: Floats, progress: Progress) -> Floats:
        scores = np.tile(self._head_start, (len(rows), 1))
        if self._regression:
            for block in blocks(len(rows)):
                scores[block] += self._regression_weight * self._regression.scores(rows[block])
                progress(0)
        return scores

    def _choices(
        self, rows: Floats, labels: Indices, margin: Floats, progress: Progress
    ) -> Choices:
        closeness = (rows * self._centres.taught[labels]).sum(axis=1)
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            known = self._known[self._known_labels == label]
            for block in blocks(len(members)):
                some = members[block]
                closeness[some] = np.maximum(closeness[some], (rows[some] @ known.T).max(axis=1))
                progress(0)
        return Choices(labels, margin / (1 + self._regression_weight), closeness)
