"""The bound holds whatever the student is like, even one that sits just past the limit."""

from itertools import combinations

import numpy as np
import pytest

from coquina.batch.cascade.plan import rounds
from coquina.batch.statistics import tolerated_disagreements


class Stubborn:
    """Is sure of label 0 for every row, and learns nothing."""

    def __init__(self, chance, rows):
        self._margins = 0.8 + chance.random(rows) / 5

    def learn(self, taught):
        pass

    def scores(self, rows):
        return np.stack([self._margins[rows], np.zeros(len(rows))], axis=1)

    def vectors(self, rows):
        return np.zeros((len(rows), 1))


def broken_and_saved(seed, noise, twins):
    chance = np.random.default_rng(seed)
    weights = chance.geometric(1 / twins, 2000)
    teacher = (chance.random(2000) < noise).astype(int)
    plan = rounds(Stubborn(chance, 2000), weights, {}, agreement=0.95, risk=0.05, seed=seed)
    try:
        asked = next(plan)
        while True:
            asked = plan.send(teacher[asked])
    except StopIteration as end:
        if end.value is None:
            return False, 0
        rows = end.value.rows
    return weights[rows] @ teacher[rows] > weights.sum() * 0.05, weights[rows].sum() / weights.sum()


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "twins"), [(0.03, 1), (0.07, 1), (0.12, 1), (0.07, 4)])
def test_the_promise_fails_no_more_than_chance_allows(noise, twins):
    broken, saved = zip(*(broken_and_saved(seed, noise, twins) for seed in range(200)), strict=True)
    assert sum(broken) <= 17  # 5% of 200, and 2.4 standard deviations.
    assert np.mean(saved) > 0.1


@pytest.mark.parametrize(("rows", "sampled", "allowed"), [(16, 8, 2), (18, 6, 5), (12, 2, 1)])
def test_the_tolerance_is_the_largest_that_keeps_the_risk(rows, sampled, allowed):
    samples = list(combinations(range(rows), sampled))

    def risk(tolerated):
        """With every row wrong: the share of samples that leave too many before the cut."""
        return np.mean([sample[tolerated] - tolerated > allowed for sample in samples])

    tolerated = tolerated_disagreements(rows, sampled, allowed, 0.2)
    assert tolerated < 0 or risk(tolerated) <= 0.2
    assert risk(tolerated + 1) > 0.2
