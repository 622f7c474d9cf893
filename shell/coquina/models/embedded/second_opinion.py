"""How far each row's label is borne out by the labels of the job's other rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from coquina.models.embedded.encoder import Encoder
from coquina.models.embedded.model import Progress
from coquina.models.embedded.student import Student, anchors, meanings

_FOLDS = 4
_MOST_TAUGHT = 3900
# Turns a lead into something like a chance, so that it can be ranked beside confidences.
_SLOPE, _HEIGHT = 6.0, 2.0


def support(
    encoder: Encoder,
    labels: Mapping[str, str],
    labelled: Sequence[tuple[str, Sequence[str]]],
    progress: Progress,
) -> list[float]:
    """Return 0 to 1 for each (text, its labels), from a student that was not shown that text."""
    given = dict(sorted(labelled))
    texts = list(given)
    chosen = np.array([[name in own for name in labels] for own in given.values()])
    student = Student(anchors(encoder, labels), texts, meanings(encoder, texts, progress), progress)
    shuffled = np.random.default_rng(0).permutation(len(texts))
    leads = np.empty(len(texts))
    for fold in range(_FOLDS):
        is_held_out = np.arange(len(texts)) % _FOLDS == fold
        others = shuffled[~is_held_out & chosen[shuffled].any(axis=1)][:_MOST_TAUGHT]
        student.learn(dict(zip(others, chosen[others].argmax(axis=1), strict=True)))
        rows = shuffled[is_held_out]
        scores = student.scores(rows)
        own, rival = (
            np.where(side, scores, 0).max(axis=1) for side in (chosen[rows], ~chosen[rows])
        )
        leads[rows] = own - rival
    by_text = dict(zip(texts, (1 / (1 + np.exp(-_SLOPE * leads - _HEIGHT))).tolist(), strict=True))
    return [by_text[text] for text, _ in labelled]
