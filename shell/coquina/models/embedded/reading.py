"""Encoding texts of any length, passage by passage."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, tee

import numpy as np

from coquina.models.embedded.encoder import Encoder
from coquina.models.embedded.model import Progress
from coquina.models.embedded.passages import passages
from coquina.models.embedded.vectors import Floats, unit

_PASSAGES_PER_REPORT = 64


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
