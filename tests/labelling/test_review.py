"""Reviewing from Python, and who decided what."""

import csv
import getpass

import pytest

from coquina import Classifier, ConfigurationError
from coquina.labelling import FileBehind
from coquina.testing import ScriptedModel
from support import LABELS, coquina


@pytest.fixture
def out(workspace, source, labelled):
    model = ScriptedModel.for_items(lambda text: text.split()[0])
    workspace.label(source, Classifier(LABELS, model))
    return labelled


def decided(workspace):
    return {d.text.split()[0]: (*d.labels, d.reviewer) for d in workspace.decisions(labels=LABELS)}


def test_items_come_until_none_is_left_and_an_undone_one_comes_again(workspace, out):
    with workspace.review(out.path) as review:
        first = review.next()
        assert (first.text, first.label) == ("billing mail to kim@example.com", "billing")
        assert review.next() is first
        review.skip(first)
        assert review.next().label == "technical"
        review.unskip()
        while item := review.next():
            review.decide(item, "other")
        assert review.undo() is review.next() == review.items[-1]
        assert review.progress == (4, 2, 0, 0, 0, 1)

    assert out.column("source") == ["human", "human", "", "model"]
    assert decided(workspace)["billing"] == ("other", getpass.getuser())
    assert review.notices == ["Left out: 1 row with no text, or no labels to choose from."]


def test_a_wrong_label_or_item_saves_nothing(workspace, out):
    with workspace.review(out.path) as earlier:
        stale = earlier.next()
    with pytest.raises(ConfigurationError, match="has ended"):
        earlier.decide(stale, "other")
    with workspace.review(out.path) as review:
        for item, label in [(stale, "other"), (None, "other")] + [
            (review.next(), wrong) for wrong in ("refund", None, LABELS)
        ]:
            with pytest.raises(ConfigurationError):
                review.decide(item, label)
        assert review.undo() is None
    assert decided(workspace) == {}


def test_several_labels_are_a_list(workspace, source, labelled):
    model = ScriptedModel.for_items(lambda text: text.split()[:1])
    workspace.label(source, Classifier(LABELS, model, multi=True))

    with workspace.review(labelled.path) as review:
        review.decide(item := review.next(), ["other", "billing"])

    assert item.label == ["billing", "other"]
    assert labelled.column("label")[0] == "billing; other"


def test_a_file_that_could_not_be_written_is_an_error(workspace, out):
    with pytest.raises(FileBehind, match="another program"), workspace.review(out.path) as review:
        out.edit(2, label="billing")
        review.decide(review.next(), "other")
    assert list(decided(workspace)) == ["billing"]
    with pytest.raises(ConfigurationError, match="1 edited row"), workspace.review(out.path):
        pass


def test_undo_gives_an_earlier_decision_back_to_its_reviewer(workspace, out):
    out.edit(1, label="other")
    assert coquina("correct", out.path, "--reviewer", "Bo Lindqvist").returncode == 0

    with workspace.review(out.path, reviewer="anna") as review:
        review.decide(*review.find("kim").items, "technical")
        assert decided(workspace) == {"billing": ("technical", "anna")}
        review.undo()

    (row,) = csv.DictReader(coquina("decisions", "--labels", ",".join(LABELS)).stdout.splitlines())
    assert list(row)[:4] == ["text", "label", "decided_at", "reviewer"]
    assert (row["label"], row["reviewer"]) == ("other", "Bo Lindqvist")


def test_a_reviewer_is_sealed_and_forgetting_them_keeps_their_decisions(workspace, out):
    out.edit(1, label="other")
    out.edit(2, label="other")
    assert workspace.correct(out.path, reviewer="Dana Whitlock").changed == 2

    stored = b"".join(path.read_bytes() for path in workspace.folder.iterdir()).lower()
    assert b"whitlock" not in stored
    workspace.forget(["Dana Whitlock"])
    assert decided(workspace) == {"billing": ("other", ""), "technical": ("other", "")}
    workspace.forget(["kim@example.com"])
    assert list(decided(workspace)) == ["technical"]


def test_a_blank_reviewer_is_refused(workspace, out):
    with pytest.raises(ConfigurationError, match="`reviewer` must be a name"):
        workspace.correct(out.path, reviewer=" ")
