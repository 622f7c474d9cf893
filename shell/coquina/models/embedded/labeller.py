"""From texts to guesses: read, choose, and weigh the doubt."""

from collections.abc import Mapping, Sequence

import numpy as np

from coquina.models.embedded.doubt import UNRELATED, Doubt
from coquina.models.embedded.encoder import Encoder
from coquina.models.embedded.english import is_english, words_of
from coquina.models.embedded.model import Guess, Progress, ignore_progress
from coquina.models.embedded.names import as_words, is_catch_all, is_judgement
from coquina.models.embedded.reading import gist, read
from coquina.models.embedded.scorer import Scorer
from coquina.models.embedded.study import study

# A strength of 1 gives this confidence.
_SURE = 0.5
_UNREADABLE_DISCOUNT = 0.25


class EmbeddingLabeller:
    """The `Labeller` behind `LocalModel`. Nothing in it changes once it is built."""

    def __init__(
        self,
        encoder: Encoder,
        labels: Mapping[str, str],
        examples: Sequence[tuple[str, str]],
        progress: Progress,
    ) -> None:
        self._encoder = encoder
        # Labels, examples and texts are all sorted, so that their order decides nothing.
        self._names = sorted(labels)
        self._catch_all = next(filter(is_catch_all, self._names), None)
        taught = [*map(as_words, labels), *labels.values(), *(text for text, _ in examples)]
        self._taught_words = frozenset(word for text in taught for word in words_of(text))

        lesson, self._focus = study(encoder, labels, examples, progress)
        self._scorer = Scorer(lesson, progress)
        self._doubt = Doubt(lesson, np.array([is_judgement(n) for n in self._names]), progress)

    def label(self, texts: Sequence[str], progress: Progress | None = None) -> list[Guess]:
        if not texts:
            return []
        progress = progress or ignore_progress
        distinct = sorted(set(texts))
        readings = read(self._encoder, distinct, progress)
        if self._focus:
            rows, clarity = self._focus.on(distinct, readings)
        else:
            rows, clarity = np.array([gist(parts) for parts in readings]), np.ones(len(distinct))
        progress(len(texts) - len(distinct))

        choices = self._scorer.choose_together(rows, progress)
        strengths = clarity * self._doubt.strength(rows, choices)
        guesses = {
            text: self._guess(text, self._names[label], strength, closeness)
            for text, label, strength, closeness in zip(
                distinct, choices.labels, strengths, choices.closeness, strict=True
            )
        }
        return [guesses[text] for text in texts]

    def _guess(self, text: str, label: str, strength: float, closeness: float) -> Guess:
        confidence = strength / (strength + 1)
        if not is_english(text, self._encoder.vocabulary, self._taught_words):
            confidence *= _UNREADABLE_DISCOUNT
        if closeness < UNRELATED and self._catch_all is not None:
            label = self._catch_all
        confidence = round(float(confidence), 4)
        return Guess(label, confidence, confidence >= _SURE)
