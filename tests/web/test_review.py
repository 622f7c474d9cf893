"""The review page's calls, against the real command."""

import json
import signal
import time
import zipfile

import openpyxl
import pytest
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill

from coquina.batch.decisions import Decisions
from coquina.models.embedded import LocalModel
from support import LABELS, coquina


def results(row):
    return [row[name] for name in ("label", "status", "source", "confidence", "note")]


def test_most_doubtful_first_and_each_text_once(labelled, review):
    page = review(labelled().path)
    items = [page.item(n) for n in range(5)]
    assert [item["row"] for item in items] == [4, 6, 2, 3, 1]
    assert items[2]["suggested"][0] == "technical"
    assert items[2]["copies"] == 1


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_a_decision_reaches_vault_file_and_ledger(labelled, review, suffix):
    out = labelled(name=f"out.{suffix}")
    out.path.chmod(0o640)
    before, page = out.rows(), review(out.path)
    page.decide(2, "other")
    progress = page.decide(2, "billing")
    assert progress["decided"] == 2
    page.stop(signal.SIGKILL)
    rows = out.rows()
    assert results(rows[1]) == results(rows[4]) == ["billing", "ok", "human", "", ""]
    assert [rows[n] for n in (0, 2, 3, 5)] == [before[n] for n in (0, 2, 3, 5)]
    assert out.decisions() == {"charged twice": ("billing",)}
    assert out.path.stat().st_mode & 0o777 == 0o640
    assert "Kept 0 decisions" in coquina("correct", out.path).stderr


def test_undo_restores_the_earlier_decision_and_then_the_row(labelled, review):
    out = labelled()
    before, page = out.path.read_bytes(), review(out.path)
    page.decide(1, "billing")
    page.decide(1, "technical")
    assert page.call("undo")["item"]["current"] == ["billing"]
    assert out.decisions() == {"hard to say": ("billing",)}
    page.call("undo")
    assert (out.decisions(), out.path.read_bytes()) == ({}, before)
    assert page.send("undo").status == 400
    assert "Kept 0 decisions" in coquina("correct", out.path).stderr


def test_the_next_job_overwrites_the_file_and_keeps_the_decision(provider, review, tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("text\nbilling mail kim@example.com\n")
    job = ("classify", source, "-o", out, "--labels", ",".join(LABELS), "--tokenise", "text")
    env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
    coquina(*job, env=env)
    page = review(out)
    page.decide(0, "other")
    assert page.stop() == 0
    assert coquina(*job, env=env).returncode == 0
    assert ",other,ok,,human," in out.read_text()
    assert review(out).call("stay")["decided"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_large_file_is_written_at_exit(labelled, review, how):
    out = labelled(padding=3000)
    page = review(out.path)
    page.decide(0, "billing")
    assert page.stop(how) == 0
    assert out.rows()[3]["source"] == "human"


def test_a_killed_review_is_caught_up_in_the_background(labelled, review):
    out = labelled(padding=3000)
    page = review(out.path)
    page.decide(0, "billing")
    page.stop(signal.SIGKILL)
    page, deadline = review(out.path), time.monotonic() + 30
    while page.call("stay")["writing"] and time.monotonic() < deadline:
        time.sleep(0.1)
    assert results(out.rows()[3])[:3] == ["billing", "ok", "human"]


def test_a_file_ahead_of_the_ledger_is_no_edit(labelled, review):
    out = labelled()
    Decisions(out.vault, labels=LABELS).record([("less sure", "other")])
    out.edit(3, "other")
    assert review(out.path).call("stay")["decided"] == 1


def test_clients_do_not_mix(labelled, review):
    rows = [("same", "a", "review", "0.1", "acme"), ("same", "x", "review", "0.2", "zeta")]
    out = labelled(rows, labels={"acme": ["a", "=b"], "zeta": ["x", "y"]})
    page = review(out.path, "--client", "acme")
    assert page.item()["suggested"] == ["a", "=b"]
    assert page.send("decide", positions=[0], labels=["x"]).status == 400
    page.decide(0, "=b")
    assert page.call("next")["item"] is None
    assert [row["client"] for row in page.call("find")["rows"]] == ["acme"]
    page.stop()
    assert [row["label"] for row in out.rows()] == ["'=b", "x"]
    out.edit(2, "y")
    assert "Kept 1 decision" in coquina("correct", out.path).stderr
    assert (out.decisions("acme"), out.decisions("zeta")) == ({"same": ("=b",)}, {"same": ("y",)})


def test_labels_that_the_prompt_gained_are_offered(labelled, review):
    file = labelled()
    coquina("prompts", "set", "triage", "--labels", "billing,refund")
    assert "refund" in str(review(file.path, "--key", "triage").item())


# A spreadsheet is opened during a review, and saved after more was decided on the page.
@pytest.mark.parametrize("restarts", [False, True])
def test_only_its_real_edits_are_taken(labelled, review, restarts):
    out = labelled()
    page = review(out.path)
    page.decide(0, "billing")
    page.decide(1, "billing")
    opened = out.path.read_bytes()
    page.call("undo")
    page.decide(0, "technical")
    page.decide(2, "billing")
    page.stop()
    if restarts:
        page = review(out.path)
        page.decide(0, "other")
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
    page.decide(1, "billing")
    page.stop()
    out.edit(6, "other")
    assert coquina("correct", out.path).returncode == 0
    assert out.decisions() == {"hard to say": ("other",)}


def refusal(out):
    pytest.importorskip("uvicorn")
    before, ran = out.path.read_bytes(), coquina("review", out.path, "--no-browser")
    assert (ran.returncode, out.path.read_bytes()) == (2, before)
    return ran.stderr


def test_only_the_page_with_its_token_is_answered(labelled, review):
    out = labelled()
    page = review(out.path)
    assert page.address.hostname == "127.0.0.1"
    page.item(0)
    decision = json.dumps({"sitting": page.sitting, "positions": [0], "labels": ["billing"]})
    for wrong in (
        {"query": ""},
        {"query": "token=%C3%A9"},
        {"headers": {"Host": f"other.test:{page.address.port}"}},
        {"headers": {"Origin": "http://other.test"}},
        {"headers": {"Origin": "null"}},
    ):
        assert page.request("GET", "/", **wrong).status == 403
        assert page.request("POST", "/api/find", "{}", **wrong).status == 403
        assert page.request("POST", "/api/decide", decision, **wrong).status == 403
    assert page.request("POST", "/api/decide", decision + " " * 70_000).status == 413
    for body in (
        "{",
        "{}",
        *(decision.replace("[0]", at) for at in ("[-1]", "[]", "[1]")),
        decision.replace('"billing"', ""),
    ):
        assert page.request("POST", "/api/decide", body).status == 400
    headers = page.request("GET", "/").headers
    assert headers["Cache-Control"] == "no-store"
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert (page.stop(), out.decisions()) == (0, {})
    assert page.address.query.removeprefix("token=") not in page.output


def test_untaken_edits_come_first(labelled):
    out = labelled()
    out.edit(1, "billing")
    assert "coquina correct" in refusal(out)


def test_a_file_changed_meanwhile_is_left_alone(labelled, review):
    out = labelled()
    page = review(out.path)
    out.edit(1, "billing")
    edited = out.path.read_bytes()
    assert "another program" in page.decide(0, "other")["problem"]
    assert (page.stop(), out.path.read_bytes()) == (1, edited)
    assert coquina("correct", out.path).returncode == 0
    review(out.path).stop()
    assert [out.rows()[n]["label"] for n in (0, 3)] == ["billing", "other"]


def test_a_title_is_not_lost(labelled):
    out = labelled()
    out.path.write_text("Checked by Kim\n" + out.path.read_text())
    assert "above its header" in refusal(out)


ADDITIONS = {
    "other sheets": lambda book: book.create_sheet("Sums").append([1]),
    "formulas": lambda book: book.active.cell(2, 9, "=1+1"),
    "comments": lambda book: setattr(book.active["B2"], "comment", Comment("hm", "Kim")),
    "colours": lambda book: setattr(book.active["B2"], "fill", PatternFill("solid", "FFFF00")),
    "above its header": lambda book: (book.active.insert_rows(1), book.active.cell(1, 1, "May")),
}


@pytest.mark.parametrize("what", ADDITIONS)
def test_additions_to_a_workbook_are_not_lost(labelled, what):
    out = labelled(name="out.xlsx")
    book = openpyxl.load_workbook(out.path)
    ADDITIONS[what](book)
    book.save(out.path)
    assert what in refusal(out)


def test_a_workbook_is_measured_before_it_is_searched(labelled):
    out = labelled(name="out.xlsx")
    with zipfile.ZipFile(out.path, "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", bytes(60_000_000) + b"<rPr>")
    assert "unpacks to 60 MB" in refusal(out)


def test_a_column_added_in_a_spreadsheet_is_kept(labelled, review):
    out = labelled(name="out.xlsx")
    book = openpyxl.load_workbook(out.path)
    book.active["I1"], book.active["I5"] = "remark", "ask Kim"
    book.active["I2"] = "=TRUE()"  # as LibreOffice saves a plain TRUE
    book.save(out.path)
    review(out.path).decide(0, "other")
    assert [out.rows()[3][name] for name in ("label", "remark")] == ["other", "ask Kim"]


PARCELS = [
    ("my parcel never arrived", "", "failed", ""),
    ("I was charged twice", "billing", "ok", "0.9"),
    ("the invoice is wrong", "billing", "ok", "0.9"),
    ("where is my package", "delivery", "ok", "0.9"),
]
TOPICS = ["login", "billing", "delivery"]


def test_without_the_model_the_commonest_come_first(labelled, review, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    page = review(labelled(PARCELS, labels=TOPICS).path)
    assert page.item()["suggested"] == ["billing", "delivery", "login"]
    assert page.stop() == 0
    assert "Traceback" not in page.output


def test_the_model_ranks_by_meaning(labelled, review):
    # The command runs offline, so the model must be in the cache.
    LocalModel().encoder()
    page, deadline = review(labelled(PARCELS, labels=TOPICS).path), time.monotonic() + 60
    while page.item()["suggested"][0] != "delivery":
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_page_decides_in_the_reviewers_name(labelled, review):
    out = labelled()
    review(out.path, "--reviewer", "anna").decide(0, "billing")
    assert [each.reviewer for each in Decisions(out.vault, labels=LABELS).export()] == ["anna"]
