"""Weighing the evidence for each choice against what it takes to be sure."""

import math

import numpy as np

from coquina.models.embedded.model import Progress
from coquina.models.embedded.scorer import Choices, Lesson, Scorer
from coquina.models.embedded.vectors import Flags, Floats, lead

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
        by_name = Choices(labels, lead(likeness, labels), likeness[np.arange(len(rows)), labels])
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
