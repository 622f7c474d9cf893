"""How far to believe the scorer's choices."""

import math
from collections.abc import Sequence

import numpy as np

from coquina.models.embedded.encoder import Flags, Floats, Indices, blocks, lead
from coquina.models.embedded.protocol import Progress
from coquina.models.embedded.scorer import Centres, Choices, Lesson, Scorer
from coquina.models.embedded.tuning import Signs

# Below the first closeness, a text is unrelated to its label; from the last, plainly related.
UNRELATED = 0.2
_BARELY_RELATED = 0.21
_RELATED = 0.5

_LEAST_BAR = 0.058
# The encoder knows topics: to it, "good service" and "bad service" are nearly the same.
_JUDGEMENT_DISCOUNT = 0.2

_TOLERATED_ERRORS = 0.05
_FOLDS = 5
_ENOUGH_TRIALS = 1000
_STANDARD_ERRORS = 1.3

# Several near rivals count for more than the nearest one alone.
_RIVALRY = 0.02
# What a job of a few rows says of itself is shrunk, as if by this many ordinary rows.
_ORDINARY_ROWS = 10
_ORDINARY_LIKENESS, _ORDINARY_SCORE, _ORDINARY_UPSETS = 0.15, 0.5, 0.15
_ORDINARY_ACCURACY, _LEAST_ACCURACY = 0.8, 0.6
_VARIED_JOB, _NARROW_JOB = 0.12, 0.2
_TERSE_WORDS, _FULL_WORDS = 8, 13
_NEAR, _TWIN, _FEWEST_TWINS = 0.4, 0.9, 2
_STEEPNESS, _NEARLY = 1.5, 0.99
_CERTAIN = 0.99
_FEW_LABELS, _MANY_LABELS = 12, 30
# Shares of a job's rows: that would get the same label alone, and that are like no label.
_ADRIFT, _UNSETTLED, _SETTLED = 0.7, 0.8, 0.86
_SOME_STRAYS, _MANY_STRAYS = 0.25, 0.45


class Doubt:
    """Weighs the signs that a choice is right, by a logistic regression."""

    def __init__(
        self, lesson: Lesson, judgements: Flags, nonsense: Floats, progress: Progress
    ) -> None:
        self.support = Support(lesson, judgements, progress)
        self._lesson, self._nonsense, self._centres = lesson, nonsense, Centres(lesson)
        # The regression knows only choices between topics that can be told apart.
        is_muddled = self.support.best_accuracy < _LEAST_ACCURACY
        self._is_beyond = judgements | (len(judgements) == 1 or is_muddled)

    def chance_needed(
        self,
        rows: Floats,
        signs: Signs[Floats],
        choices: Choices,
        lengths: Sequence[int],
        described: Flags,
        half_named: Flags,
    ) -> Floats:
        """For each row, the chance of being right from which it is sure.

        `described` is by label. A `half_named` row holds some of its label's words, and not all.
        """
        tuning = self._lesson.tuning
        if len(self._lesson.examples):
            return np.full(len(rows), tuning.sure)
        # Texts that are much alike go wrong in droves, and a terse one by a single word.
        variety = np.interp(_mutual_likeness(rows), [_VARIED_JOB, _NARROW_JOB], [1, 0])
        fullness = np.interp(np.median(lengths), [_TERSE_WORDS, _FULL_WORDS], [0, 1])
        # A broad name that holds the job's own theme, such as "new card", takes its rivals' rows.
        breadth = np.interp(len(described), [_FEW_LABELS, _MANY_LABELS], [1, 0])
        overlap = np.interp(signs.job_agreement[0], [_UNSETTLED, _SETTLED], [1, 0])
        eased = variety * fullness * (tuning.sure_if_described - tuning.sure)
        raised = (1 - variety) * breadth * overlap * (tuning.sure_if_overlapping - tuning.sure)
        # If it takes nearly all of them, the job looks settled, and only its pull on all shows it.
        usual = _usual_scores(choices)
        is_drawn = signs.unusual_lead < usual[choices.labels] - usual.mean()
        named = np.where(half_named & is_drawn, breadth * (_CERTAIN - tuning.sure), 0)
        return tuning.sure + np.where(described[choices.labels], eased, np.maximum(raised, named))

    def strength(
        self, rows: Floats, signs: Signs[Floats], choices: Choices, support: Floats, needed: Floats
    ) -> Floats:
        """The evidence that each choice is right, where 1 is just enough to be sure."""
        tuning, labels = self._lesson.tuning, choices.labels
        log_odds = np.array(tuning.weights) @ np.array(signs)
        # A job is not believed to go better than its examples did.
        expected = _typical(1 / (1 + np.exp(-log_odds)), _ORDINARY_ACCURACY)
        if expected > self.support.best_accuracy:
            log_odds -= _log_odds(expected) - _log_odds(self.support.best_accuracy)
        strength = np.exp(_STEEPNESS * (log_odds - _log_odds(needed)))
        # However clear the winner, a text that is like no label belongs to none.
        related = relatedness(signs, choices)
        strength = np.where(related < 1, related * np.minimum(strength, _NEARLY), strength)
        # Copies of one template vouch for each other, and can drag a distant label over to them.
        distant = np.flatnonzero((choices.closeness < _NEAR) & (strength >= 1) & (support < 1))
        for block in blocks(len(distant)):
            twins = (rows[distant[block]] @ rows.T >= _TWIN).sum(axis=1) - 1
            copies = distant[block][twins >= _FEWEST_TWINS]
            strength[copies] = support[copies]
        return np.where(self._is_beyond[labels], support, strength)

    def signs(self, rows: Floats, choices: Choices, shared_words: Floats) -> Signs[Floats]:
        """`shared_words` counts the words that each text has in common with each label."""
        labels, count = choices.labels, len(self._lesson.anchors)
        each = np.arange(len(rows))
        margin, score = _soft_lead(choices.unswayed, labels), choices.unswayed[each, labels]
        by_name = rows @ self._lesson.anchors.T
        to_others = (by_name.sum(axis=1) - by_name[each, labels]) / max(count - 1, 1)
        background = max(_typical(to_others, _ORDINARY_LIKENESS), 0)
        # A label that is near to every row of the job wins some of them by that alone.
        unusual = _soft_lead(choices.alone - _usual_scores(choices), labels)
        upsets = np.bincount(labels, unusual < 0) + 5 * _typical(unusual < 0, _ORDINARY_UPSETS)
        alone, centres = lead(choices.alone, labels), self._centres.taught
        likeness = (centres[labels] * centres[runners_up(choices.scores, labels)]).sum(axis=1)
        examples, one = self._centres.example_counts[labels], np.ones(len(rows))
        return Signs(
            always=one,
            lead_over_background=margin / (background + 0.2),
            lead_over_score=margin / np.maximum(score, 0.25),
            lead_alone=alone,
            lead_over_spacing=alone / np.sqrt(np.maximum(2 - 2 * likeness, 0.04)),
            unusual_lead=unusual,
            label_upsets=(upsets / (np.bincount(labels) + 5))[labels],
            job_agreement=one * _typical(alone > 0, 0.9),
            below_the_job=np.maximum(_typical(score, _ORDINARY_SCORE) - score, 0),
            remoteness=np.maximum(_NEAR - choices.closeness, 0),
            emptiness=np.maximum((rows @ self._nonsense.T).max(axis=1) - choices.closeness, 0),
            shared_words=np.tanh(lead(shared_words, labels)),
            examples=examples / (examples + 1),
            scarcity=math.log(count) * count / (count + len(rows) / 5) / (examples + 1),
        )


def relatedness(signs: Signs[Floats], choices: Choices) -> Floats:
    """Below 1 for a text that is like none of the labels."""
    # In a job that is mostly about something else, a shared word is enough to draw a label over.
    strays = np.interp(np.mean(choices.closeness < UNRELATED), [_SOME_STRAYS, _MANY_STRAYS], [0, 1])
    drift = np.interp(signs.job_agreement[0], [_ADRIFT, _UNSETTLED], [1, 0])
    enough = _BARELY_RELATED + strays * drift * (_RELATED - _BARELY_RELATED)
    related: Floats = np.clip((choices.closeness - UNRELATED) / (enough - UNRELATED), 0.01, 1)
    return related


def runners_up(scores: Floats, chosen: Indices) -> Indices:
    """Each row's best label but the chosen one, or that one if there is no other."""
    is_chosen = np.arange(scores.shape[1]) == chosen[:, None]
    rivals: Indices = np.where(is_chosen, -np.inf, scores).argmax(axis=1)
    return rivals


def _usual_scores(choices: Choices) -> Floats:
    usual: Floats = choices.alone.sum(axis=0) / (len(choices.alone) + _ORDINARY_ROWS)
    return usual


def _soft_lead(scores: Floats, chosen: Indices) -> Floats:
    each = np.arange(len(scores))
    behind = scores - scores[each, chosen][:, None]
    behind[each, chosen] = -1
    ahead: Floats = -_RIVALRY * np.log(np.exp(behind / _RIVALRY).sum(axis=1))
    return ahead


def _mutual_likeness(rows: Floats) -> float:
    """The mean likeness of two different rows."""
    total, pairs = rows.sum(axis=0), len(rows) * (len(rows) - 1)
    return float(total @ total - len(rows)) / pairs if pairs else 0.0


def _log_odds(chance: Floats | float) -> Floats:
    return np.asarray(np.log(chance / (1 - chance)))


def _typical(values: Floats | Flags, ordinary: float) -> float:
    return float(values.sum() + _ORDINARY_ROWS * ordinary) / (len(values) + _ORDINARY_ROWS)


class Support:
    """How plainly a text speaks of its label, whether or not another could be the right one.

    It trusts the examples as far as they predict one another, and the labels' names otherwise.
    """

    def __init__(self, lesson: Lesson, judgements: Flags, progress: Progress) -> None:
        self._anchors = lesson.anchors
        self._example_counts = np.bincount(lesson.example_labels, minlength=len(lesson.anchors))
        self._name_worth = np.where(judgements, _JUDGEMENT_DISCOUNT, 1.0)

        trials, misses = held_out_misses(lesson, progress)
        untolerated = sorted(misses, reverse=True)[int(_TOLERATED_ERRORS * trials) :]
        self._bar = max([_LEAST_BAR, *untolerated])
        self.best_accuracy = _highest_likely_share(trials - len(misses), trials) if trials else 1.0
        """The most that is likely, by how the examples fared when they were left out."""
        self._trust = self._trust_in_examples(trials, len(misses), judgements) if trials else 0.0

    def strength(self, rows: Floats, choices: Choices) -> Floats:
        """The evidence for each choice, where 1 is just enough to be sure."""
        labels = choices.labels
        worth = self._name_worth[labels]
        # A label backed by few rows and examples has had little chance to be corrected.
        backers = np.bincount(labels)[labels] + 3 * self._example_counts[labels]
        backing: Floats = (backers + 4) / (backers + 10)
        learned = backing * _evidence(choices.margin, choices.closeness) / self._bar
        if not self._example_counts.any():
            return worth * learned

        likeness = rows @ self._anchors.T
        closeness = likeness[np.arange(len(rows)), labels]
        named = worth * backing * _evidence(lead(likeness, labels), closeness) / _LEAST_BAR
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


def _evidence(margin: Floats, closeness: Floats) -> Floats:
    """A choice's margin, discounted as the text gets further from anything taught."""
    discount = np.clip((closeness - UNRELATED) / (_RELATED - UNRELATED), 0.01, 1)
    return np.maximum(margin, 0) * discount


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
        evidence = _evidence(choices.margin, choices.closeness)
        misses.extend(evidence[choices.labels != lesson.example_labels[held_out]])
        trials += len(choices.labels)
        if trials >= _ENOUGH_TRIALS:
            break
    return trials, misses


def _highest_likely_share(seen: int, trials: int) -> float:
    """The upper end of Wilson's interval."""
    z = _STANDARD_ERRORS
    spread = z * math.sqrt(seen * (trials - seen) / trials + z**2 / 4)
    return (seen + z**2 / 2 + spread) / (trials + z**2)
