"""Kernel ridge regression from vectors to labels: closed form, so it has no seed or schedule."""

import numpy as np

from coquina.models.embedded.model import Progress
from coquina.models.embedded.vectors import Floats, Indices, blocks

_RIDGE = 0.05
_SHARPNESS = 1.25
_MOST_LANDMARKS = 2500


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
            self._landmarks = vectors[_spread_over(labels)[:most_landmarks]]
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


def _spread_over(labels: Indices) -> Indices:
    """Take examples from each label in turn, so that a rare one keeps all of its own."""
    turn = np.empty_like(labels)
    for label in np.unique(labels):
        members = labels == label
        turn[members] = np.arange(members.sum())
    return np.argsort(turn, kind="stable")
