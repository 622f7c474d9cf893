"""Finding the point of a long text, which an average would drown in small talk."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from coquina.models.embedded.encoder import Encoder
from coquina.models.embedded.passages import passages
from coquina.models.embedded.vectors import Floats, softmax, unit

_COURTESIES = (
    "Hello, dear support team,",
    "I hope you are well.",
    "I have been a customer for years.",
    "Sorry to bother you with this message.",
    "I have a question.",
    "Thank you for your help.",
    "I look forward to your reply.",
    "Kind regards, and best wishes",
)
_COURTESY_FROM = 0.25
_COURTESY_PENALTY = 0.7
_BOILERPLATE_TEXTS = 3
_BOILERPLATE_PENALTY = 0.3
_EDGE_BONUS = 0.06

_BLENDED_PASSAGES = 4
_TEMPERATURE = 0.03
_REST_WEIGHT = 2.0
_CLEAR_LEAD = 0.2


class Focus:
    """Blends each text's passages, favouring the few that speak to one of the topics."""

    def __init__(self, encoder: Encoder, topics: Floats) -> None:
        self._topics = topics
        self._courtesies = np.array([encoder.encode(phrase) for phrase in _COURTESIES])

    def on(self, texts: Sequence[str], readings: Iterable[Floats]) -> tuple[Floats, Floats]:
        """One vector per text, and from 0 to 1, how clearly its point stood out."""
        boilerplate = _boilerplate(texts)
        rows = np.empty((len(texts), self._topics.shape[1]))
        clarity = np.ones(len(texts))
        for index, (text, vectors) in enumerate(zip(texts, readings, strict=True)):
            if len(vectors) == 1:
                rows[index] = vectors[0]
            else:
                shares = np.array([boilerplate.get(part, 0.0) for part in passages(text)])
                rows[index], clarity[index] = self._point(vectors, shares)
        return rows, clarity

    def _point(self, vectors: Floats, boilerplate: Floats) -> tuple[Floats, float]:
        likeness = vectors @ self._topics.T
        courtesy = np.maximum((vectors @ self._courtesies.T).max(axis=1) - _COURTESY_FROM, 0)
        relevance = likeness.max(axis=1)
        relevance -= _COURTESY_PENALTY * courtesy + _BOILERPLATE_PENALTY * boilerplate
        # People state their business first or last, give or take a greeting or a signature.
        relevance[[0, 1, -2, -1]] += _EDGE_BONUS

        best = np.argsort(-relevance, kind="stable")[:_BLENDED_PASSAGES]
        point = unit(softmax(relevance[best] / _TEMPERATURE) @ vectors[best])
        # The rest fills the point out in a text of a few passages, and fades in a longer one.
        context = _REST_WEIGHT * vectors.mean(axis=0) / len(vectors)

        # Among many passages, one will resemble some topic by chance.
        topic = likeness.argmax(axis=1)
        rival = relevance[topic != topic[best[0]]].max(initial=0)
        clarity = np.clip((relevance[best[0]] - rival) / _CLEAR_LEAD, 0.1, 1) ** 2
        return unit(point + context), float(clarity)


def _boilerplate(texts: Sequence[str]) -> dict[str, float]:
    """Passages that recur, such as disclaimers, with the share of long texts that hold each."""
    counts: Counter[str] = Counter()
    long_texts = 0
    for parts in map(passages, texts):
        if len(parts) > 1:
            counts.update(parts)
            long_texts += 1
    return {part: n / long_texts for part, n in counts.items() if n >= _BOILERPLATE_TEXTS}
