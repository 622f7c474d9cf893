"""Several people on one file, in one process and in several."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from coquina import Classifier, ConfigurationError, Workspace
from coquina.batch.decisions import Decisions
from coquina.testing import ScriptedModel
from support import LABELS

WORDS = ["Café", "invoice", "crash", "Łódź"]


@pytest.fixture
def label(workspace, source, labelled):
    """Labels so many rows of two clients. The model fails on the first `failing`."""

    def label(count=8, failing=0, **options):
        rows = [
            f"T{n},{['acme', 'zeta'][n % 2]},{LABELS[n % 3] if n >= failing else 'odd'} "
            f"{WORDS[n % 4]} case {n}"
            for n in range(count)
        ]
        source.write_text("\n".join(["id,account,body", *rows]), "utf-8")
        model = ScriptedModel.for_items(lambda text: text.split()[0])
        workspace.label(source, Classifier(LABELS, model, retries=0), column="body", **options)
        return labelled

    return label


@pytest.fixture(params=["one server", "two servers"])
def sit(request, workspace, labelled):
    """Opens two sittings, on one open file or each on its own."""
    with ExitStack() as stack:

        def sit(names=("anna", "ben"), **options):
            first = stack.enter_context(
                workspace.review(labelled.path, reviewer=names[0], **options)
            )
            if request.param == "one server":
                return first, first.as_reviewer(names[1])
            second = Workspace().review(labelled.path, reviewer=names[1], **options)
            return first, stack.enter_context(second)

        sit.end = stack.close
        yield sit


def soon(check):
    deadline = time.monotonic() + 20
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def ids(found):
    return sorted(item.cells["id"] for item in found.items)


def test_two_people_under_one_name_get_different_rows_and_undo_their_own(label, sit):
    out = label()
    one, other = sit(["anna", "anna"])
    mine, theirs = one.next(), other.next()
    assert mine.rows != theirs.rows
    assert one.next() is mine

    one.decide(mine, "other")
    other.decide(theirs, "other")
    assert one.undo() is mine
    assert one.undo() is None
    assert other.next().rows == [3]
    sit.end()

    assert out.column("source")[:3] == ["model", "human", "model"]


@pytest.mark.parametrize("go", [lambda r, item: r.skip(item), lambda r, item: r.leave()])
def test_a_row_comes_free_when_it_is_skipped_or_left(label, sit, go):
    label(1)
    anna, ben = sit()
    item = anna.next()
    assert ben.next() is None
    go(anna, item)
    assert ben.next().text == item.text
    assert anna.next() is None


@pytest.mark.slow
def test_a_lease_lapses_without_keep_alive_but_not_in_an_open_python_sitting(label, sit):
    label(2)
    anna, browser = sit(lease_seconds=1)
    browser.keep_alive()
    kept, lost, carl = anna.next(), browser.next(), anna.as_reviewer("carl")
    for _ in range(12):
        time.sleep(0.1)
        browser.keep_alive()
        assert carl.next() is None

    soon(carl.next)
    assert carl.next().text == lost.text
    assert browser.next() is None
    assert anna.next() is kept


def test_a_row_that_was_decided_elsewhere_is_not_offered(label, sit):
    label(3)
    anna, ben = sit()
    for position in (0, 1):
        ben.decide(ben.open(position), "other")
    assert anna.next().position == 2


def test_a_race_is_a_conflict_which_comes_first_and_is_settled_by_who_sees_both(label, sit):
    out = label(failing=2)
    anna, ben = sit()
    mine, theirs = anna.open(5), ben.open(5)
    anna.decide(mine, "billing")
    # Neither a list beside the row nor the shared items count as having seen it.
    ben.find(), ben.history(theirs), ben.items[5]
    assert theirs.label == "other"
    ben.decide(theirs, "technical")
    ben.decide(theirs, "technical")

    conflict = ben.next()
    assert (conflict.position, conflict.status, ben.progress.conflicts) == (5, "review", 1)
    assert '"billing" and "technical"' in conflict.note
    assert [event.saw for event in ben.history(conflict)[:2]] == [("other",)] * 2
    with pytest.raises(ConfigurationError, match="Give a `label`"):
        ben.decide_all([conflict])
    ben.decide(conflict, "billing")
    assert anna.open(5).decided == ("billing",)
    ben.undo()
    sit.end()
    assert (out.column("status")[5], out.column("note")[5][:8]) == ("review", "Conflict")


def test_an_item_that_was_never_shown_replaces_nothing(label, sit):
    label()
    anna, ben = sit()
    anna.decide(anna.next(), "billing")
    ben.decide(ben.items[0], "other")
    assert ben.open(0).is_conflict


def test_a_request_that_is_sent_again_is_saved_once(label, workspace):
    with workspace.review(label().path) as review:
        item = review.next()
        for _ in range(2):
            review.decide(item, "other", id="request")
        assert (len(review.history(item)), review.decisions_made) == (1, 1)
        review.decide(review.next(), "other", id="request")
        assert review.progress.decided == 2
        assert review.undo() and review.undo()
        review.decide(item, "other", id="request")
        assert (review.undo(), review.progress.decided) == (None, 0)


@pytest.mark.slow
def test_other_decisions_show_up_unasked(label, sit, workspace):
    label()
    anna, ben = sit()
    anna.decide(anna.next(), "other")
    Decisions(workspace.vault, labels=LABELS).record([(anna.items[3].text, "other")])
    soon(lambda: ben.progress.decided == 2)
    anna.undo()
    soon(lambda: ben.progress.decided == 1)


def test_many_are_decided_at_once_and_undone_at_once(label, workspace):
    out = label(failing=1, client_column="account")
    with workspace.review(out.path) as review:
        with pytest.raises(ConfigurationError, match="failed item"):
            review.decide_all(review.find().items)
        assert review.progress.decided == 0

        review.decide_all(review.find(status="ok").items)
        assert out.column("source").count("human") == 7
        assert out.column("label")[1:4] == ["technical", "other", "billing"]
        review.decide_all(review.find("crash").items, "billing")
        assert out.column("label")[2] == out.column("label")[6] == "billing"
        review.undo()
        assert out.column("label")[2] == "other"
        review.undo()
        assert (review.undo(), review.progress.decided) == (None, 0)


def test_finding_by_words_and_filters(label, workspace):
    out, today = label(failing=1, client_column="account"), date.today()
    with workspace.review(out.path, show="id", reviewer="Zoë") as review:
        review.decide(*review.find("t5").items, "billing")

        assert ids(review.find("CAFE")) == ["T0", "T4"]
        assert ids(review.find("lodz tech")) == ["T7"]
        assert ids(review.find(label="billing", client="zeta")) == ["T3", "T5"]
        assert ids(review.find(status="failed")) == ["T0"]
        assert ids(review.find(reviewer="zoe", since=today, until=today)) == ["T5"]
        assert not review.find(reviewer="ben").total
        assert not review.find(until=today - timedelta(1)).total
        assert not review.find(since=datetime.now(UTC)).total
        page = review.find("case", offset=6, limit=5)
        assert (page.total, ids(page)) == (8, ["T6", "T7"])
        assert (review.clients, review.reviewers) == (["acme", "zeta"], ["Zoë"])
        for wrong in ({"status": "done"}, {"offset": -1}, {"since": "today"}):
            with pytest.raises(ConfigurationError):
                review.find(**wrong)


def test_with_an_id_column_an_item_is_a_ticket(workspace, source, labelled):
    classifier = Classifier(LABELS, ScriptedModel.for_items(lambda text: "billing"))
    source.write_text("id,body\n1,the same words\n2,the same words\n")
    workspace.label(source, classifier, column="body", id="id")
    with workspace.review(labelled.path) as review:
        assert [item.id for item in review.items] == ["1", "2"]
        review.decide(review.next(), "other")
    assert labelled.column("label") == ["other", "billing"]

    source.write_text("id,body\n2,the same words\n1,new words\n")
    workspace.label(source, classifier, column="body", id="id")
    with workspace.review(labelled.path) as review:
        item = review.next()
        assert (item.id, item.label, item.status) == ("1", "other", "review")
        review.decide_all([item])
    assert labelled.column("status") == ["ok", "ok"]


def test_totals_are_the_same_after_a_restart(label, workspace):
    out = label(failing=3)
    with workspace.review(out.path) as review:
        review.decide(review.next(), "other")
        before = review.progress
    with workspace.review(out.path) as review:
        assert review.progress == before == (8, 1, 2, 0, 0, 0)


@pytest.mark.slow
def test_an_audit_is_mixed_in_and_gives_each_client_an_accuracy(label, workspace):
    out = label(60, failing=12, client_column="account")
    with workspace.review(out.path, audit_share=0.25) as review:
        drawn, offered = review.progress.to_audit, []
        while review.progress.doubtful + review.progress.to_audit:
            offered.append(item := review.next())
            review.decide(item, item.label if item.label and item.client == "acme" else "other")
        audited = [item for item in offered if item.is_audit]
        assert 4 < len(audited) == drawn < 24
        assert sum(item.is_audit for item in offered[:12]) == 3
        for item in offered:
            (event,) = review.history(item)
            assert (event.is_audit, event.saw) == (item.is_audit, item.given)
        before = review.accuracy()

    theirs = [item for item in audited if item.client == "zeta"]
    assert before["acme"].right == before["acme"].count == drawn - len(theirs)
    assert before["zeta"].right == sum(item.given == ("other",) for item in theirs) < len(theirs)
    with workspace.review(out.path, audit_share=0.25) as review:
        assert (review.accuracy(), review.progress.to_audit) == (before, 0)


def test_a_review_stores_nothing_for_a_client_who_was_erased_meanwhile(label, workspace):
    with workspace.review(label(client="acme").path) as review:
        item = review.next()
        workspace.erase(client="acme")
        review.decide(item, "other")
        assert review.next() != item
    assert workspace.vault.store("leases").clients() == []
    assert workspace.vault.store("decisions").clients() == []


@pytest.mark.slow
def test_six_reviewers_and_a_kill_lose_double_and_replace_nothing(
    database_url, monkeypatch, request, tmp_path
):
    monkeypatch.setenv("COQUINA_DATABASE_URL", database_url)
    workspace, out = request.getfixturevalue("workspace"), request.getfixturevalue("label")(150, 30)
    script, logs = Path(__file__).with_name("reviewers.py"), tmp_path / "logs"
    logs.mkdir()

    def start(*names):
        return subprocess.Popen([sys.executable, script, out.path, logs, *names])

    def logged():
        lines = (line for log in logs.iterdir() for line in log.read_text().splitlines(True))
        return [json.loads(line) for line in lines if line.endswith("\n")]

    servers = [start("a", "b"), start("c", "d"), start("e", "f")]
    try:
        for server in servers:
            soon(lambda: server.poll() is not None or len([*logs.iterdir()]) == 6)  # noqa: B023
        soon(lambda: sum(line["by"] in "ab" for line in logged()) > 40)
        os.kill(servers[0].pid, signal.SIGKILL)
        servers.append(start("g", "h"))
        assert [server.wait(150) for server in servers] == [-signal.SIGKILL, 0, 0, 0]
    finally:
        for server in servers:
            server.kill()

    rows = list(csv.DictReader(out.path.read_text("utf-8-sig").splitlines()))
    histories = Decisions(workspace.vault, labels=LABELS).histories(row["body"] for row in rows)
    lines, stored = logged(), Counter()
    for row, history in zip(rows, histories, strict=True):
        assert (row["status"], row["source"]) == ("ok", "human")
        assert {event.labels for event in history.standing} == {(row["label"],)}
        for event in history.events:
            did = [*event.labels, *event.saw, *sorted(event.replaces)] if event.labels else []
            stored[json.dumps([event.reviewer, row["body"], did])] += 1
    asked, answered = (
        Counter(json.dumps([n["by"], n["text"], n["did"]]) for n in lines if n["stage"] == stage)
        for stage in ("asked", "answered")
    )
    # Each event has the label, and replaces just the decisions, that its reviewer had on screen.
    assert answered <= stored <= asked
    assert (asked - answered).total() <= 2
    assert any(line["was"] == "conflict" for line in lines)
    assert any(not line["did"] for line in lines)
    with workspace.review(out.path) as review:
        assert review.progress == (150, 150, 0, 0, 0, 0)
