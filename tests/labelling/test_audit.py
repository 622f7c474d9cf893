"""True accuracy, from people's decisions on a random sample of the `ok` rows."""

import csv
import json
import random
from datetime import UTC, datetime
from statistics import fmean

import pytest

from coquina import Classifier, ConfigurationError
from coquina.batch.decision_events import Decision
from coquina.batch.evaluation import evaluate_sync
from coquina.labelling import audit
from coquina.testing import ScriptedModel
from support import LABELS, coquina

NOW = datetime.now(UTC)


def always_billing():
    return Classifier(LABELS, ScriptedModel.for_items(lambda text: "billing"))


def truth(item):
    return item.text.split()[0]


def texts(right, wrong, word="question"):
    kinds = ["billing"] * right + ["other"] * wrong
    return [f"{kind} {word} about error E{n}" for n, kind in enumerate(kinds)]


@pytest.fixture
def label(workspace, tmp_path):
    def label(by_client, name="out.csv", **options):
        rows = [(text, client) for client, own in by_client.items() for text in own]
        with (tmp_path / "in.csv").open("w", newline="") as stream:
            csv.writer(stream).writerows([("text", "account"), *rows])
        output = tmp_path / name
        workspace.label(tmp_path / "in.csv", always_billing(), output=output, **options)
        return output

    return label


def decide_audit(workspace, out, share=1):
    with workspace.review(out, audit_share=share) as review:
        while (item := review.next()) and item.is_audit:
            review.decide(item, truth(item))
        return review.accuracy()


def export(workspace, path, **options):
    workspace.decisions(labels=LABELS, output=path, **options)
    return path


def test_each_client_has_its_own_figure_and_no_model_is_asked(workspace, label, tmp_path):
    out = label({"acme": texts(9, 1), "zeta": texts(3, 3)}, client_column="account")
    on_page = decide_audit(workspace, out)

    ran = coquina("eval", out, "--json", "--report", tmp_path / "a.html", "--min-accuracy", "0.6")

    figures = json.loads(ran.stdout)["audit"]
    assert [(f["client"], f["accuracy"], f["count"]) for f in figures] == [
        ("zeta", 0.5, 6),
        ("acme", 0.9, 10),
    ]
    assert (ran.returncode, "lowest for zeta: 50.0% (95% interval" in ran.stderr) == (1, True)
    page = (tmp_path / "a.html").read_text()
    assert ("90.0%" in page, "about error" in page) == (True, False)
    assert workspace.audit(out).clients == on_page
    assert workspace.audit(out, client="acme").clients == {"acme": on_page["acme"]}


@pytest.mark.parametrize("name", ["truth.csv", "truth.xlsx"])
def test_an_export_gives_the_same_figure_and_duplicates_count(workspace, label, tmp_path, name):
    out = label({"": [*texts(6, 0), *["other thanks for the help"] * 14]})
    (on_page,) = decide_audit(workspace, out).values()

    assert (on_page.count, on_page.right, on_page.accuracy) == (7, 6, 0.3)
    for file in (out, export(workspace, tmp_path / name)):
        assert workspace.audit(file).clients == {None: on_page}


def test_undone_later_and_conflicting_decisions(workspace, label, tmp_path):
    out = label({"": texts(4, 0)})
    with workspace.review(out, audit_share=1) as anna, anna.as_reviewer("ben") as ben:
        _, overruled, disputed, undone = items = [anna.open(n) for n in range(4)]
        unaware = ben.open(disputed.position)
        for item in items:
            anna.decide(item, "billing")
        assert anna.undo().position == undone.position
        ben.decide(unaware, "other")
    with workspace.review(out) as lead:
        lead.decide(lead.find(text=overruled.text).items[0], "technical")
        lead.decide(lead.find(text=undone.text).items[0], "billing")

    for file in (out, export(workspace, tmp_path / "truth.csv")):
        found = workspace.audit(file).clients[None]
        assert (found.count, found.right, found.conflicts) == (2, 1, 1)
    scored = workspace.evaluate(tmp_path / "truth.csv", always_billing(), label_column="label")
    assert (len(scored.evaluation.rows), scored.evaluation.conflicts) == (3, 2)
    assert scored.audit.clients[None] == found
    listed = evaluate_sync(always_billing(), workspace.decisions(labels=LABELS))
    assert (len(listed.rows), listed.conflicts, listed.caveat) == (3, 2, scored.evaluation.caveat)


def test_a_few_texts_that_come_again_are_no_audit_of_the_next_file(workspace, label):
    decide_audit(workspace, label({"": texts(8, 0)}))
    later = label({"": texts(2, 0) + texts(0, 8, "remark")}, "later.csv")

    assert workspace.audit(later).is_empty
    assert decide_audit(workspace, later)[None].accuracy == 0
    assert workspace.audit(later).clients[None].count == 8


def test_an_audit_of_tickets_with_ids_and_several_labels_outlasts_a_rerun(workspace, tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("no,text\n1,billing words\n2,billing words\n3,hello there\n4,billing more\n")
    model = ScriptedModel.for_items(lambda text: ["billing"])
    classifier = Classifier(LABELS, model, multi=True, instructions="Be brief.")
    workspace.label(source, classifier, output=out, id="no")
    with workspace.review(out, audit_share=1) as review:
        while item := review.next():
            review.decide(item, [word for word in item.text.split() if word in LABELS])
    workspace.label(source, classifier, output=out, id="no")

    for file in (out.rename(tmp_path / "moved.csv"), export(workspace, tmp_path / "truth.csv")):
        found = workspace.audit(file).clients[None]
        assert (found.count, found.accuracy) == (4, 0.75)


def test_other_decisions_give_no_figure(workspace, label, tmp_path):
    out = label({"": texts(2, 1)})
    with workspace.review(out) as review:
        review.decide(review.next(), "other")

    for file in (out, export(workspace, tmp_path / "truth.csv")):
        ran = coquina("eval", file)
        assert (ran.returncode, "--audit-share 0.01" in ran.stderr) == (2, True)
    with pytest.raises(ConfigurationError, match="label_column"):
        workspace.audit(tmp_path / "in.csv")
    scored = workspace.evaluate(out, always_billing(), label_column="label")
    assert "2 rows were written by a model" in scored.evaluation.caveat


@pytest.mark.parametrize("command", ["classify", "eval"])
def test_the_share_is_pointed_to_where_it_belongs(source, command):
    ran = coquina(command, source, "--labels", "a,b", "--audit-share", "0.01")
    assert (ran.returncode, "belongs to `coquina review" in ran.stderr) == (2, True)


def simulated(seed, sizes, chance_right, share, done):
    """Return the true accuracy of a file, and what an audit that is partly `done` finds."""
    chance = random.Random(seed)
    rows = {b"%d" % n: size for n, size in enumerate(sizes)}
    is_right = {key: chance.random() < chance_right(size) for key, size in rows.items()}
    drawn = [*audit.draw(f"client {seed}", rows, share).items()]
    decisions = [
        Decision(
            key.decode(), ("a" if is_right[key] else "b",), NOW, "", "", ("a",), True, draw=draw
        )
        for key, draw in drawn[: round(len(drawn) * done)]
    ]
    true = sum(size for key, size in rows.items() if is_right[key]) / sum(sizes)
    return true, audit.accuracy(decisions)


SINGLE, SKEWED = [1] * 3000, [max(1, 600 // n) for n in range(1, 2001)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "chance_right", "done"),
    [
        (SINGLE, lambda size: 0.85, 1),
        (SINGLE, lambda size: 0.98, 1),
        (SKEWED, lambda size: 0.9 if size < 5 else 0.4, 1),
        (SKEWED, lambda size: 0.9 if size < 5 else 0.4, 0.3),
        ([1000, *SINGLE], lambda size: 0.9 * (size == 1), 0.3),
    ],
)
def test_the_interval_holds_the_truth_as_often_as_it_claims(sizes, chance_right, done):
    runs = [simulated(seed, sizes, chance_right, 0.03, done) for seed in range(400)]

    assert fmean(found.interval[0] <= true <= found.interval[1] for true, found in runs) >= 0.93
    assert fmean(found.accuracy - true for true, found in runs) == pytest.approx(0, abs=0.015)
    assert fmean(found.interval[1] - found.interval[0] for _, found in runs) < 0.35
