"""Letting rows that say nearly the same thing pool their evidence."""

import numpy as np

from coquina.models.embedded.model import Progress
from coquina.models.embedded.vectors import Floats, Indices, blocks, unit

_MOST_NEIGHBOURS = 15
_LEAST_SIMILARITY = 0.6
_PULL = 5.0
_HOPS = 3
_GRID = 2.0**11


def smoothed(vectors: Floats, label_count: int, progress: Progress) -> Floats:
    """Move each vector towards its closest neighbours."""
    # With few rows to a label, a row's neighbours mostly belong to other labels.
    count = min(_MOST_NEIGHBOURS, len(vectors) // label_count, len(vectors) - 1)
    if count < 2:
        return vectors
    neighbours, similarity = _nearest(vectors, count, progress)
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


def _nearest(vectors: Floats, count: int, progress: Progress) -> tuple[Indices, Floats]:
    # On this grid, products of unit vectors are exact in single precision: twice as fast as
    # double, and the same in whatever order the cores add them up.
    coarse = (np.round(vectors * _GRID) / _GRID).astype(np.float32)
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
