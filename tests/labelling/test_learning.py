"""What a review learns from its decisions, and what a rerun keeps of it."""

import csv
import itertools

import pytest

from coquina import Classifier, Workspace
from coquina.labelling import learning
from coquina.models.embedded import LocalModel, LocalModelUnavailable
from coquina.testing import ScriptedModel

LABELS = ["billing", "delivery", "login"]
OPENINGS = ["Hi.", "Help!", "Sorry,", "So", "Hello,", "Well,"]
# In this firm, vouchers are a matter for the login team, which no label's name gives away.
VOUCHER = "my gift voucher was not taken off the price"
TOPICS = {
    VOUCHER: "login",
    "I was charged twice on my last invoice": "billing",
    "my parcel is a week late": "delivery",
    "I forgot my password": "login",
}
TRUTH = {f"{opening} {text}": label for text, label in TOPICS.items() for opening in OPENINGS}
VOUCHERS = slice(len(OPENINGS))
LOCAL = Classifier(LABELS, "local")


@pytest.fixture
def source(tmp_path):
    return written(tmp_path / "in.csv", ["text"], zip(TRUTH))


def written(path, header, rows):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    return path


def cells(sheet):
    return list(zip(*map(sheet.column, ["label", "status", "source"]), strict=True))


def teach(review, count=2, label="login", **filters):
    for item in review.find("voucher", **filters).items[:count]:
        review.decide(item, label)
    review.next()


def test_decisions_relabel_similar_rows_and_a_rerun_keeps_that(workspace, source, labelled):
    workspace.label(source, LOCAL)
    assert labelled.column("label")[VOUCHERS] == ["billing"] * 6

    with workspace.review(labelled.path) as review:
        teach(review)

    assert labelled.column("label") == list(TRUTH.values())
    assert sorted(labelled.column("source")) == ["human"] * 2 + ["local"] * 22
    assert len(workspace.decisions(labels=LABELS)) == 2
    reviewed = cells(labelled)
    workspace.label(source, LOCAL)
    assert cells(labelled) == reviewed


@pytest.mark.slow
def test_the_doubtful_rows_run_out_early_and_always_in_one_order(tmp_path, source):
    orders = []
    for name in "ab":
        workspace, out = Workspace(tmp_path / name), tmp_path / f"{name}.csv"
        workspace.label(source, LOCAL, output=out)
        with workspace.review(out) as review:
            doubtful, order = review.progress.doubtful, []
            while (item := review.next()).status != "ok":
                review.decide(item, TRUTH[item.text])
                order.append(item.text)
        orders.append(order)

    assert orders[0] == orders[1]
    assert 0 < len(order) < doubtful


def test_a_program_that_never_asks_for_the_next_row_teaches_too(workspace, source, labelled):
    workspace.label(source, LOCAL)

    with workspace.review(labelled.path) as review:
        review.decide_all(review.find("voucher").items[:2], "login")

    assert labelled.column("label") == list(TRUTH.values())


@pytest.mark.parametrize(("share", "label"), [(0, "login"), (1, "delivery")])
def test_a_row_that_an_audit_drew_keeps_the_jobs_label(workspace, source, labelled, share, label):
    workspace.label(source, LOCAL)
    with workspace.review(labelled.path, audit_share=share) as review:
        *taught, last = review.find("parcel").items
        review.decide_all(taught, "login")
        review.next()
        assert review.open(last.position).label == label
        review.decide(last, "login")
        assert [(e.is_audit, e.saw) for e in review.history(last)] == [(bool(share), (label,))]


def test_an_undo_is_unlearned(workspace, source, labelled):
    workspace.label(source, LOCAL)
    before = cells(labelled), labelled.column("confidence")

    with workspace.review(labelled.path) as review:
        teach(review)
        assert labelled.column("label")[VOUCHERS] == ["login"] * 6
        review.undo(), review.undo(), review.next()

    assert (cells(labelled), labelled.column("confidence")) == before


def test_a_conflict_teaches_nothing(workspace, source, labelled):
    workspace.label(source, LOCAL)

    with workspace.review(labelled.path) as review, review.as_reviewer("bo") as other:
        mine, theirs = (sitting.find("voucher").items[0] for sitting in (review, other))
        review.decide(mine, "login")
        other.decide(theirs, "delivery")
        review.next()

    assert labelled.column("label")[VOUCHERS].count("billing") == 5
    workspace.label(source, LOCAL)
    assert labelled.column("label")[VOUCHERS].count("billing") == 5


@pytest.mark.slow
def test_one_client_teaches_another_nothing(workspace, source, labelled):
    written(source, ["account", "text"], itertools.product(["acme", "zeta"], TRUTH))
    workspace.label(source, LOCAL, client_column="account")
    before = cells(labelled)[24:]

    with workspace.review(labelled.path) as review:
        teach(review, client="acme")
        first = review.find("voucher", client="zeta").items[0]
        assert {item.client for item in review.similar(first)} == {"zeta"}
        assert all(VOUCHER in item.text for item in review.similar(first, 5))

    for _ in ("as reviewed", "as labelled again"):
        assert labelled.column("label")[:24] == list(TRUTH.values())
        assert cells(labelled)[24:] == before
        workspace.label(source, LOCAL, client_column="account")


@pytest.mark.slow
def test_the_next_file_and_its_review_keep_what_was_learned(workspace, source, labelled):
    workspace.label(source, LOCAL)
    with workspace.review(labelled.path) as review:
        teach(review, 4)
    later = written(source.with_name("later.csv"), ["text"], zip(f"Again: {t}" for t in TRUTH))
    workspace.label(later, LOCAL, output=labelled.path)

    with workspace.review(labelled.path) as review:
        review.decide(review.find("parcel").items[0], "delivery")
        review.next()

    assert labelled.column("label") == list(TRUTH.values())
    lone = Classifier(LABELS, "local", journal=workspace.journal).run_sync([f"Oh, {VOUCHER}"])
    assert (lone[0].value, lone[0].source) == ("login", "local")


@pytest.mark.slow
def test_a_classifier_that_is_scored_learns_no_decision(workspace, source, labelled):
    workspace.label(source, LOCAL)
    with workspace.review(labelled.path) as review:
        teach(review)
    truth = written(source.with_name("truth.csv"), ["text", "label"], TRUTH.items())

    assert workspace.evaluate(truth, LOCAL, label_column="label").evaluation.accuracy == 0.75


@pytest.mark.parametrize("is_forgotten", [False, True])
@pytest.mark.slow
def test_what_examples_taught_is_not_lost(workspace, source, labelled, is_forgotten):
    names = dict(zip(LABELS, ["Q1", "Q2", "Q3"], strict=True))
    examples = [(f"{text}, says kim@example.com", names[own]) for text, own in TOPICS.items()]
    workspace.label(source, Classifier([*names.values()], "local", examples=examples))
    if is_forgotten:
        workspace.forget(["kim@example.com"])
    assert len(workspace.vault.store("examples").values(client=None)) == 1 - is_forgotten

    with workspace.review(labelled.path) as review:
        review.decide(review.find("parcel").items[0], "Q2")
        review.next()

    assert labelled.column("label") == [names[label] for label in TRUTH.values()]


@pytest.mark.slow
def test_rows_with_several_labels_are_left_alone(workspace, source, labelled):
    workspace.label(source, Classifier(LABELS, "local", multi=True))
    before = cells(labelled)

    with workspace.review(labelled.path) as review:
        teach(review, label=["login", "billing"])

    assert [now[2] for now, was in zip(cells(labelled), before, strict=True) if now != was] == [
        "human"
    ] * 2


def test_a_chat_models_rows_are_raised_but_keep_their_labels(workspace, source, labelled):
    model = ScriptedModel.for_items(lambda text: "billing" if VOUCHER in text else TRUTH[text])
    workspace.label(source, Classifier(LABELS, model))

    with workspace.review(labelled.path) as review:
        teach(review)
        assert VOUCHER in review.next().text
        assert sorted(cells(labelled)[VOUCHERS]) == [
            *[("billing", "review", "model")] * 4,
            *[("login", "ok", "human")] * 2,
        ]
        assert labelled.column("status").count("review") == 4
        assert "People gave similar rows another label: login." in labelled.column("note")
        review.undo(), review.undo(), review.next()

    assert set(labelled.column("status")) == {"ok"}


@pytest.mark.slow
def test_a_doubt_from_elsewhere_is_not_lifted(workspace, source, labelled):
    workspace.label(source, Classifier(LABELS, "local", review_share=1))

    with workspace.review(labelled.path) as review:
        teach(review)

    assert labelled.column("label") == list(TRUTH.values())
    assert labelled.column("status").count("review") == 22


def test_without_the_model_a_review_goes_on(workspace, source, labelled, monkeypatch, caplog):
    def refuse(self, multilingual=False):
        raise LocalModelUnavailable("No network.")

    workspace.label(source, LOCAL)
    monkeypatch.setattr(LocalModel, "encoder", refuse)

    with workspace.review(labelled.path) as review:
        teach(review)
        assert set(review.suggestions(review.next())) == set(LABELS)
        assert review.similar(review.next())

    assert labelled.column("label")[VOUCHERS].count("billing") == 4
    assert caplog.text.count("will not learn") == 1


@pytest.mark.slow
def test_a_large_file_is_learned_a_window_at_a_time(workspace, source, labelled, monkeypatch):
    for limit in ("_WHOLE_ITEMS", "_WINDOW_ITEMS", "_SMALLEST_WINDOW"):
        monkeypatch.setattr(learning, limit, 24)
    truth = TRUTH | {f"Again: {text}": label for text, label in TRUTH.items()}
    workspace.label(written(source, ["text"], zip(truth)), LOCAL)

    with workspace.review(labelled.path) as review:
        doubtful = review.progress.doubtful
        while (item := review.next()).status != "ok":
            review.decide(item, truth[item.text])

    assert labelled.column("label") == list(truth.values())
    assert labelled.column("source").count("human") < doubtful


def test_forget_reaches_an_example_by_a_value_that_was_not_detected(workspace, source):
    examples = [("the invoice for zq7-blue-ox41 is wrong", "billing"), ("it crashes", "technical")]
    classifier = Classifier(["billing", "technical"], "local", examples=examples)
    workspace.label(source, classifier)
    assert workspace.forget(["zq7-blue-ox41"]).counts.get("examples") == 1
