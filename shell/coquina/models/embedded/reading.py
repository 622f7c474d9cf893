"""Reading texts of any length into one vector each."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, tee

import numpy as np

from coquina.models.embedded.encoder import Encoder
from coquina.models.embedded.model import Progress
from coquina.models.embedded.passages import passages
from coquina.models.embedded.vectors import Floats, softmax, unit

_PASSAGES_PER_REPORT = 64
_FOCUS_PASSAGES = 4
_FOCUS_TEMPERATURE = 0.07
_GIST_WEIGHT = 0.3


def read(encoder: Encoder, texts: Sequence[str], progress: Progress) -> Iterator[Floats]:
    """Yield each text's passages as rows of vectors."""
    ahead, behind = tee(map(passages, texts))
    with closing(encoder.encode_all(chain.from_iterable(ahead))) as vectors:
        for parts in behind:
            rows = np.empty((len(parts), encoder.width))
            for index in range(len(parts)):
                rows[index] = next(vectors)
                if (index + 1) % _PASSAGES_PER_REPORT == 0:
                    progress(0)  # Lets the caller cancel inside one very long text.
            progress(1)
            yield rows


def gist(rows: Floats) -> Floats:
    """What a text is about as a whole."""
    return unit(rows.mean(axis=0))


def focus(rows: Floats, topics: Floats) -> Floats:
    """Blend a text's passages, favouring the few that speak to one of the topics.

    An average alone would drown one sentence of business in a page of small talk.
    """
    if len(rows) == 1:
        return gist(rows)
    similarity = rows @ topics.T
    # A signature or a greeting is about as near to one topic as to the rest.
    relevance = similarity.max(axis=1) - similarity.mean(axis=1) / 2
    best = np.argsort(-relevance, kind="stable")[:_FOCUS_PASSAGES]
    point = unit(softmax(relevance[best] / _FOCUS_TEMPERATURE) @ rows[best])
    return unit(point + _GIST_WEIGHT * rows.mean(axis=0))
