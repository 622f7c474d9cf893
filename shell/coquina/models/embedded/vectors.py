"""Array arithmetic shared by the embedded model's parts."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

# Double precision keeps the rounding that varies with the core count far below any decision.
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

_BLOCK_ROWS = 512


def blocks(rows: int) -> Iterator[slice]:
    """Cut rows into runs, so that comparing them with many others takes bounded memory."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, rows, _BLOCK_ROWS))


def unit(vectors: Floats) -> Floats:
    """Scale each vector to length one. A zero vector stays zero."""
    lengths: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-12)


def softmax(scores: Floats) -> Floats:
    weights: Floats = np.exp(scores - scores.max(axis=-1, keepdims=True))
    totals: Floats = weights.sum(axis=-1, keepdims=True)
    return weights / totals


def lead(scores: Floats, chosen: Indices) -> Floats:
    """How far each row's chosen score is ahead of its best rival; negative if behind."""
    rows = np.arange(len(scores))
    if scores.shape[1] == 1:
        return scores[rows, chosen]
    rivals = scores.copy()
    rivals[rows, chosen] = -np.inf
    best_rival: Floats = rivals.max(axis=1)
    return scores[rows, chosen] - best_rival
