import signal
import time

import pytest

from coquina.batch.decisions import Decisions
from coquina.labelling.ledger import Ledger
from support import LABELS, coquina


def results(row):
    return [row[name] for name in ("label", "status", "source", "confidence", "note")]


def test_most_doubtful_first_and_each_text_once(labelled, review):
    page = review(labelled().path)
    items = [page.call("view", position=n)["item"] for n in range(6)]
    assert [item and item["row"] for item in items] == [4, 6, 2, 3, 1, None]
    assert items[2]["suggested"][0] == "technical"
    assert items[2]["copies"] == 1


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_a_decision_reaches_vault_file_and_ledger(labelled, review, suffix):
    out = labelled(name=f"out.{suffix}")
    out.path.chmod(0o640)
    before, page = out.rows(), review(out.path)
    page.call("decide", position=2, labels=["other"])
    view = page.call("decide", position=2, labels=["billing"])
    assert view["progress"]["flagged_decided"] == 2
    page.stop(signal.SIGKILL)
    rows = out.rows()
    assert results(rows[1]) == results(rows[4]) == ["billing", "ok", "human", "", ""]
    assert [rows[n] for n in (0, 2, 3, 5)] == [before[n] for n in (0, 2, 3, 5)]
    assert out.decisions() == {"charged twice": ("billing",)}
    assert out.path.stat().st_mode & 0o777 == 0o640
    assert len(list(Ledger(out.vault).files())) == 2
    assert "Kept 0 decisions" in coquina("correct", out.path).stderr


def test_undo_restores_the_earlier_decision_and_then_the_row(labelled, review):
    out = labelled()
    before, page = out.path.read_bytes(), review(out.path)
    page.call("decide", position=1, labels=["billing"])
    page.call("decide", position=1, labels=["technical"])
    assert page.call("undo")["item"]["current"] == ["billing"]
    assert out.decisions() == {"hard to say": ("billing",)}
    page.call("undo")
    assert (out.decisions(), out.path.read_bytes()) == ({}, before)
    assert page.request("POST", "/api/undo", "{}").status == 400
    assert "Kept 0 decisions" in coquina("correct", out.path).stderr


def test_the_next_job_overwrites_the_file_and_keeps_the_decision(provider, review, tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("text\nbilling mail kim@example.com\n")
    job = ("classify", source, "-o", out, "--labels", ",".join(LABELS), "--tokenise", "text")
    env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
    coquina(*job, env=env)
    page = review(out)
    page.call("decide", position=0, labels=["other"])
    assert page.stop() == 0
    assert coquina(*job, env=env).returncode == 0
    assert ",other,ok,,human," in out.read_text()
    assert review(out).call("progress")["decided"] == 1


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_large_file_is_written_at_exit(labelled, review, how):
    out = labelled(padding=3000)
    page = review(out.path)
    page.call("decide", position=0, labels=["billing"])
    assert page.stop(how) == 0
    assert out.rows()[3]["source"] == "human"


def test_a_killed_review_is_caught_up_in_the_background(labelled, review):
    out = labelled(padding=3000)
    page = review(out.path)
    page.call("decide", position=0, labels=["billing"])
    page.stop(signal.SIGKILL)
    page, deadline = review(out.path), time.monotonic() + 30
    while page.call("progress")["writing"] and time.monotonic() < deadline:
        time.sleep(0.1)
    assert results(out.rows()[3])[:3] == ["billing", "ok", "human"]


def test_a_file_ahead_of_the_ledger_is_no_edit(labelled, review):
    out = labelled()
    Decisions(out.vault, labels=LABELS).record([("less sure", "other")])
    out.edit(3, "other")
    assert review(out.path).call("progress")["decided"] == 1


def test_clients_do_not_mix(labelled, review):
    rows = [("same", "a", "review", "0.1", "acme"), ("same", "x", "review", "0.2", "zeta")]
    out = labelled(rows, labels={"acme": ["a", "=b"], "zeta": ["x", "y"]})
    page = review(out.path, "--client", "acme")
    assert page.call("view")["item"]["suggested"] == ["a", "=b"]
    assert page.request("POST", "/api/decide", '{"position": 0, "labels": ["x"]}').status == 400
    assert page.call("decide", position=0, labels=["=b"])["item"] is None
    page.stop()
    assert [row["label"] for row in out.rows()] == ["'=b", "x"]
    out.edit(2, "y")
    assert "Kept 1 decision" in coquina("correct", out.path).stderr
    assert (out.decisions("acme"), out.decisions("zeta")) == ({"same": ("=b",)}, {"same": ("y",)})
