"""A spreadsheet is opened during a review, and saved after more was decided on the page."""

import pytest

from support import coquina


@pytest.mark.parametrize("restarts", [False, True])
def test_only_its_real_edits_are_taken(labelled, review, restarts):
    out = labelled()
    page = review(out.path)
    page.call("decide", position=0, labels=["billing"])
    page.call("decide", position=1, labels=["billing"])
    opened = out.path.read_bytes()
    page.call("undo")
    page.call("decide", position=0, labels=["technical"])
    page.call("decide", position=2, labels=["billing"])
    page.stop()
    if restarts:
        page = review(out.path)
        page.call("decide", position=0, labels=["other"])
        page.stop()
    decided = out.decisions()
    out.path.write_bytes(opened)
    out.edit(1, "technical")

    ran = coquina("correct", out.path)
    assert (ran.returncode, "data row 2, 4, 5, 6" in ran.stderr) == (0, True)
    assert out.decisions() == decided | {"sure of this": ("technical",)}
    review(out.path).stop()
    assert [out.rows()[n]["label"] for n in (1, 3)] == ["billing", "technical"]


def test_a_decision_can_be_changed_back_to_the_models_label(labelled, review):
    out = labelled()
    page = review(out.path)
    page.call("decide", position=1, labels=["billing"])
    page.stop()
    out.edit(6, "other")
    assert coquina("correct", out.path).returncode == 0
    assert out.decisions() == {"hard to say": ("other",)}
