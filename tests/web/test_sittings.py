"""The tabs' sittings: which are kept, and for how long."""

import pytest

from coquina import ConfigurationError, Workspace
from coquina.web.sittings import SittingEnded, Sittings


@pytest.fixture
def sittings(labelled):
    with Workspace().review(labelled().path) as review:
        yield Sittings(review)


def start(sittings, name="anna", earlier=None):
    return sittings.start(name, earlier)["sitting"]


def decide_next(sitting):
    position = sitting.next()["item"]["position"]
    sitting.decide([position], ["billing"], "")


def test_a_reload_keeps_the_undo_and_a_late_call_from_before_it_does_nothing(sittings):
    before = start(sittings)
    decide_next(sittings.get(before))
    after = start(sittings, earlier=before)
    with pytest.raises(SittingEnded):
        sittings.get(before)
    assert sittings.get(after).stay()["can_undo"]


def test_another_name_does_not_take_over_the_undo(sittings):
    anna = start(sittings)
    decide_next(sittings.get(anna))
    assert not sittings.get(start(sittings, "ben", anna)).stay()["can_undo"]
    assert sittings.decisions_made == 1


def test_a_decision_that_is_sent_twice_is_saved_once(sittings):
    sitting = sittings.get(start(sittings))
    sitting.open(1)
    for _ in range(2):
        sitting.decide([1], ["billing"], "one id")
    assert len(sitting.open(1)["item"]["history"]) == 1


def test_an_idle_sitting_is_dropped(sittings, clock):
    idle, busy = start(sittings), start(sittings)
    for _ in range(3):
        clock.skip(3000)
        sittings.get(busy)
    with pytest.raises(SittingEnded):
        sittings.get(idle)


def test_their_number_is_limited_but_one_that_has_left_makes_room(sittings):
    first, second, *_ = [start(sittings) for _ in range(100)]
    with pytest.raises(ConfigurationError, match="100 tabs"):
        start(sittings)
    sittings.get(second).leave()
    start(sittings)
    assert sittings.get(first).review.reviewer == "anna"
    with pytest.raises(SittingEnded):
        sittings.get(second)
