"""Nobody's work on an output is lost, doubled or replaced unseen."""

import csv
import os
import threading
from contextlib import ExitStack

import openpyxl
import pytest
from openpyxl.comments import Comment

from coquina import Classifier, ConfigurationError, Workspace
from coquina.batch.decisions import Decisions, Task, text_digest
from coquina.labelling import ledger, rewriting
from coquina.testing import ScriptedModel
from coquina_privacy.vault.record import Record
from support import LABELS, coquina

TICKETS = [
    ["007", "acme", "Invoice", "billing mail", "2030-01-05", "2.50"],
    ["008", "zeta", "Login", "technical trouble", "2030-01-06 10:30:15", "3"],
    ["009", "acme", "Hello", "other matters", "2030-01-07", "1234567890123456789"],
    ["010", "acme", "Again", "billing again", "2030-01-08", ""],
]
LONG_ADDRESS = (
    "Flat 4, The Old Granary, 118 Upper Harbour Road, Little Snoring, Fakenham, Norfolk NR21 0AA"
)


class Killed(BaseException):
    pass


def kill(*arguments):
    raise Killed


@pytest.fixture
def label(workspace, source, labelled):
    def run(rows=TICKETS, labels=LABELS, answer=None, classifier=(), within=workspace, **options):
        with source.open("w", newline="") as stream:
            csv.writer(stream).writerows(
                [["id", "account", "subject", "body", "day", "sum"], *rows]
            )
        run.model = ScriptedModel.for_items(answer or (lambda text: text.split()[-2]))
        agent = Classifier(labels, run.model, **dict(classifier))
        return within.label(source, agent, **{"column": "body"} | options)

    return run


@pytest.fixture
def out(label, labelled):
    label()
    return labelled


def decided(workspace, **task):
    found = workspace.decisions(**{"labels": LABELS} | task)
    return [(one.text.split()[-1], *one.labels) for one in found]


def results(sheet, number):
    return [sheet.column(name)[number - 1] for name in ("label", "status", "source")]


def item(review, word):
    return review.open(next(one.position for one in review.items if word in one.text))


@pytest.mark.parametrize("settling", [{"status": "ok"}, {"label": "billing"}])
def test_two_copies_conflict_until_somebody_who_saw_it_settles_it(workspace, label, out, settling):
    anna, ben = out.copy("anna.csv"), out.copy("ben.csv")
    for sheet, choice in [(anna, "technical"), (ben, "other")]:
        sheet.edit(1, label=choice)
        sheet.edit(2, label="other")
        sheet.edit(3, label="billing")
    assert workspace.correct(anna.path).conflicts == []

    assert workspace.correct(ben.path).conflicts == [1]
    assert {("mail", "technical"), ("mail", "other")} < set(decided(workspace))
    assert (label().review, results(ben, 1)[1], results(out, 1)[1]) == (1, "review", "review")
    assert "Conflict" in ben.column("note")[0]

    ben.edit(1, **settling)
    assert workspace.correct(ben.path).conflicts == []
    assert (label().review, results(out, 1)[0]) == (0, settling.get("label", "technical"))
    assert workspace.correct(anna.path).changed == 0


def test_an_edit_to_a_copy_that_never_showed_the_conflict_does_not_settle_it(workspace, out):
    anna, ben = out.copy("anna.csv"), out.copy("ben.csv")
    for sheet, choice in [(anna, "technical"), (ben, "other"), (anna, "billing")]:
        sheet.edit(1, label=choice)
        workspace.correct(sheet.path)
    ran = coquina("correct", ben.path)
    assert (ran.returncode, "Conflict: 1 row (data row 1)" in ran.stderr) == (1, True)
    assert decided(workspace) == [("mail", "other"), ("mail", "billing")]
    assert set(workspace.files()) == {str(sheet.path) for sheet in (out, anna, ben)}


def test_a_person_may_change_their_mind_again_and_again(workspace, out):
    for choice in ("other", "billing", "other", "technical", "other", "billing"):
        out.edit(1, label=choice)
        assert workspace.correct(out.path).changed == 1
        assert decided(workspace) == [("mail", choice)]


@pytest.mark.parametrize(("second", "conflicts"), [("anna", []), ("ben", [1])])
def test_a_spreadsheet_that_stayed_open_replaces_only_its_own_edit(
    workspace, out, second, conflicts
):
    opened = out.path.read_bytes()
    for reviewer, choice in [("anna", "other"), (second, "technical")]:
        out.path.write_bytes(opened)
        out.edit(1, label=choice)
        report = workspace.correct(out.path, reviewer=reviewer)
    assert (report.conflicts, decided(workspace)[-1]) == (conflicts, ("mail", "technical"))


@pytest.mark.parametrize("reruns", [False, True])
@pytest.mark.parametrize("age", range(4))
def test_an_old_copy_saved_over_the_file_changes_nothing(workspace, label, out, age, reruns):
    copies = [out.path.read_bytes()]
    for choice in ("other", "technical"):
        out.edit(1, label=choice)
        copies.append(out.path.read_bytes())
        workspace.correct(out.path)
        if reruns:
            label()
        copies.append(out.path.read_bytes())
    out.path.write_bytes(copies[age])
    assert workspace.correct(out.path).changed == 0
    assert decided(workspace) == [("mail", "technical")]
    assert results(out, 1) == ["technical", "ok", "human"]


def test_a_workbook_that_cannot_be_rewritten_is_corrected_as_it_is(workspace, label, tmp_path):
    label(output=(path := tmp_path / "out.xlsx"))
    book = openpyxl.load_workbook(path)
    book.active["A2"].comment = Comment("Ask", "Kim")
    for reviewer, choice in [("anna", "other"), ("ben", "technical")]:
        book.active["G2"] = choice
        book.save(path)
        saved = path.read_bytes()
        assert workspace.correct(path, reviewer=reviewer).changed == 1
        assert (decided(workspace), path.read_bytes()) == ([("mail", choice)], saved)
    with pytest.raises(ConfigurationError, match="comments"):
        label(output=path)


@pytest.mark.parametrize("other", [{"instructions": "Is it spam?"}, {"multi": True}])
def test_other_instructions_or_several_labels_are_another_task(workspace, label, labelled, other):
    urgent = {"instructions": "Is it urgent?"}
    label(classifier=urgent)
    labelled.edit(1, label="other")
    workspace.correct(labelled.path)

    answer = (lambda text: ["billing"]) if "multi" in other else None
    report = label(classifier=urgent | other, answer=answer)
    assert (report.sources["human"], "another task" in report.notices[-1]) == (0, True)
    assert decided(workspace, **urgent | other) == []
    assert decided(workspace, **urgent) == [("mail", "other")]
    assert label(classifier=urgent).sources["human"] == 1


def test_edits_that_match_another_jobs_answers_are_still_edits(workspace, label, out, tmp_path):
    spam = {"instructions": "Is it spam?"}
    label(classifier=spam, answer=lambda text: "billing", output=tmp_path / "spam.csv")
    out.edit(2, label="billing")
    out.edit(3, label="billing")
    assert workspace.correct(out.path).changed == 2


def test_a_copy_that_fits_two_tasks_is_not_guessed_at(workspace, label, out, tmp_path):
    label(classifier={"instructions": "Is it spam?"}, output=tmp_path / "spam.csv")
    (copy := out.copy("mine.csv")).edit(1, label="other")
    with pytest.raises(ConfigurationError, match="different tasks"):
        workspace.correct(copy.path)
    assert workspace.correct(copy.path.replace(out.path)).changed == 1


def test_correcting_keeps_a_workbooks_filter(workspace, label, tmp_path):
    label(output=(path := tmp_path / "out.xlsx"))
    book = openpyxl.load_workbook(path)
    book.active.auto_filter.ref, book.active["G2"] = "A1:L5", "other"
    book.save(path)
    assert workspace.correct(path).changed == 1
    assert openpyxl.load_workbook(path).active.auto_filter.ref == "A1:L5"
    assert label(output=path).sources["human"] == 1


def test_one_more_label_or_text_column_keeps_the_decisions(workspace, label, out):
    out.edit(1, label="other")
    workspace.correct(out.path)
    more = {"labels": [*LABELS, "refund"], "column": ["subject", "body"]}
    label(**more)
    assert results(out, 1) == ["other", "ok", "human"]

    out.edit(1, label="refund")
    assert workspace.correct(out.path).conflicts == []
    label(labels=more["labels"])
    assert results(out, 1) == ["refund", "ok", "human"]


def test_what_version_0_1_decided_outlasts_a_new_label(workspace, label, labelled):
    task = Task.of(LABELS, None).name
    data = {"task": task, "text": "billing mail", "labels": ["other"], "at": "2020-01-01T00:00Z"}
    record = Record(text_digest("billing mail") + task.encode(), data)
    workspace.vault.store("decisions").put([record], client=None)
    label(labels=[*LABELS, "refund"])
    assert results(labelled, 1) == ["other", "ok", "human"]


@pytest.mark.parametrize("is_colleague", [False, True])
@pytest.mark.parametrize(
    "work",
    [{"remark": "Ask Kim"}, {"note": "Ask Kim"}, {"status": "review"}, {"sum": "2.51"}],
    ids=lambda work: next(iter(work)),
)
def test_work_that_is_no_decision_is_never_written_over(
    workspace, label, out, tmp_path, work, is_colleague
):
    out.edit(1, **work)
    out.edit(2, label="other")
    workspace.correct(out.path)
    with workspace.review(out.path) as review:
        review.decide(item(review, "matters"), "billing")
    kept = out.path.read_bytes()
    with pytest.raises(ConfigurationError, match="Move the file"):
        label(within=Workspace(tmp_path / "home") if is_colleague else workspace)
    assert (out.path.read_bytes(), out.column(*work)[0]) == (kept, *work.values())


def test_a_persons_note_stays_beside_their_decision(workspace, out):
    out.edit(1, label="other", note="Kim agrees")
    workspace.correct(out.path)
    assert (results(out, 1), out.column("note")[0]) == (["other", "ok", "human"], "Kim agrees")


def test_a_colleague_replaces_only_what_their_run_says_too(label, out, tmp_path):
    label(within=Workspace(tmp_path / "first"))
    out.edit(1, label="other")
    with pytest.raises(ConfigurationError, match="1 row, from data row 1"):
        label(within=Workspace(tmp_path / "second"))
    assert results(out, 1)[0] == "other"


def test_a_colleague_does_not_replace_a_workbook_that_has_gained_a_sheet(label, tmp_path):
    label(output=(path := tmp_path / "out.xlsx"))
    book = openpyxl.load_workbook(path)
    book.create_sheet("Copy", 0).append(["label", "status"])
    book.save(path)
    with pytest.raises(ConfigurationError, match="other sheets"):
        label(output=path, within=Workspace(tmp_path / "home"))


def test_what_a_spreadsheet_respells_is_nobodys_work(workspace, label, out):
    out.edit(1, id="7", day="1/5/30", sum="2,5", label="other")
    out.edit(2, day="06.01.2030 10:30")
    out.edit(3, sum="1.23457E+18")
    workspace.correct(out.path)
    assert label().sources["human"] == 1


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl", "json", "parquet"])
def test_our_own_writing_passes_for_untouched_in_every_format(label, tmp_path, suffix):
    if suffix == "parquet":
        pytest.importorskip("pyarrow")
    odd = [["=1+1", "-a\x01b", " two\r\nlines ", "=billing x", "é\u2028", "+44 20"], *TICKETS]
    job = {"output": tmp_path / f"out.{suffix}", "answer": lambda text: "other", "id": "id"}
    label(odd, **job)
    os.utime(job["output"], (1, 1))
    assert label(odd, **job).ok == 5


@pytest.mark.parametrize("name", ["in.labelled.csv", "copy.csv"])
def test_corrections_made_during_a_rerun_stay(workspace, label, out, name):
    sheet, once = out.copy(name), threading.Lock()

    def answer(text):
        if once.acquire(blocking=False):
            sheet.edit(1, label="other")
            workspace.correct(sheet.path)
        return "technical"

    report = label(answer=answer, fresh=True)
    assert (results(out, 1), report.sources["human"]) == (["other", "ok", "human"], 1)
    out.edit(1, label="billing")
    assert workspace.correct(out.path).conflicts == []


@pytest.mark.parametrize("step", ["confirm", "replace"])
@pytest.mark.parametrize("differing", ["mail", " "])
def test_a_killed_jobs_labels_never_pass_for_edits(workspace, label, out, step, differing):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(ledger.Ledger if step == "confirm" else type(out.path), step, kill)
        label(answer=lambda text: "other" if differing in text else text.split()[0], fresh=True)
    assert workspace.correct(out.path).changed == 0
    assert label().ok == 4


@pytest.mark.parametrize("mend", ["review", "correct"])
def test_an_undo_that_never_reached_the_file_leaves_the_row_doubtful(workspace, label, out, mend):
    label(classifier={"review_share": 1})
    before = out.path.read_bytes()
    with workspace.review(out.path) as review:
        review.decide(item(review, "mail"), "other")
        decided_file = out.path.read_bytes()
        review.undo()
    out.path.write_bytes(decided_file)

    with ExitStack() as stack:
        if mend == "review":
            assert stack.enter_context(workspace.review(out.path)).progress.decided == 0
        else:
            workspace.correct(out.path)
    assert out.path.read_bytes() == before


def test_reviews_a_correction_and_a_rerun_share_one_file(workspace, label, out):
    with workspace.review(out.path) as anna, Workspace().review(out.path) as ben:
        anna.decide(item(anna, "mail"), "other")
        ben.decide(item(ben, "trouble"), "other")
        out.edit(3, label="billing", note="Checked")
        workspace.correct(out.path)
        anna.decide(item(anna, "again"), "technical")
        assert out.column("note")[2] == "Checked"
        out.edit(3, note="")
        label(TICKETS[::-1])
        ben.undo()
        assert (anna.problem, ben.problem) == ("", "")
    assert out.column("label") == ["technical", "billing", "technical", "other"]
    assert [source == "human" for source in out.column("source")] == [True, True, False, True]
    assert workspace.correct(out.path).changed == 0


def test_writers_wait_for_each_other(tmp_path):
    (count := tmp_path / "count").write_text("0")

    def add():
        for _ in range(25):
            with rewriting.sole_writer(str(count)):
                count.write_text(str(int(count.read_text()) + 1))

    threads = [threading.Thread(target=add) for _ in range(4)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert (count.read_text(), list(tmp_path.glob(".*.lock"))) == ("100", [])


def test_the_ledger_stops_growing_and_old_copies_still_do_no_harm(
    workspace, label, out, monkeypatch
):
    monkeypatch.setattr(ledger, "_REVISIONS_KEPT", 2)
    monkeypatch.setattr(ledger, "_LABELLINGS_KEPT", 2)
    copies = []
    with workspace.review(out.path) as review:
        for word in ("mail", "trouble", "again"):
            for choice in LABELS:
                review.decide(item(review, word), choice)
                copies.append(out.path.read_bytes())
    changes, expected = workspace.vault.store("output changes"), decided(workspace)
    assert len(changes.values(client=None)) <= 6
    for copy in copies:
        out.path.write_bytes(copy)
        workspace.correct(out.path)
    assert decided(workspace) == expected

    for count in range(1, 4):
        label(TICKETS[:count])
    assert len(workspace.vault.store("output rows").values(client=None)) == 2
    assert changes.values(client=None) == []


def test_decided_rows_count_towards_the_review_share(workspace, label, labelled):
    job = {"classifier": {"review_share": 0.5}}
    assert label(**job).review == 2
    for left in (1, 0):
        labelled.edit(labelled.column("status").index("review") + 1, status="ok")
        workspace.correct(labelled.path)
        assert label(**job).review == left


def test_each_client_gets_only_its_own_decided_examples(workspace, label):
    for client, text in [("acme", "a late parcel"), ("zeta", "a lost card")]:
        Decisions(workspace.vault, labels=LABELS, client=client).record([(text, "other")])
    label(client_column="account", decided_examples=True)
    calls = ["".join(request.texts()) for request in label.model.requests]
    shown = {("trouble" in call, "parcel" in call, "card" in call) for call in calls}
    assert shown == {(False, True, False), (True, False, True)}


def test_none_of_the_labels_is_an_example(workspace, source, provider, tmp_path, monkeypatch):
    Decisions(workspace.vault, labels=LABELS, multi=True).record([("thanks", [])])
    task = "--labels", ",".join(LABELS), "--multi"
    coquina("decisions", *task, "-o", exported := tmp_path / "decided.csv")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    provider.answer = lambda text: {"labels": []}
    for how in (["--examples", exported], ["--decided-examples"]):
        job = source, *task, *how, "--column", "body", "--model", "openai:sim", "--fresh"
        provider.calls.clear()
        assert coquina("classify", *job).returncode == 0
        assert '"thanks" -> (none of the labels)' in provider.calls[-1].system


def tickets(*pairs):
    return [[id, "acme", "", text, "", ""] for id, text in pairs]


@pytest.mark.parametrize("options", [{}, {"tokenise": "id"}])
def test_a_decision_follows_its_ticket(workspace, label, labelled, options):
    label(tickets(("007", "billing mail"), ("8", "billing mail")), id_column="id", **options)
    labelled.edit(1, label="other")
    workspace.correct(labelled.path)
    assert labelled.column("label") == ["other", "billing"]

    later = tickets(("7.0", "billing reworded"), ("8", "billing mail"))
    label(later, **options)
    assert [results(labelled, n)[:2] for n in (1, 2)] == [["other", "review"], ["billing", "ok"]]
    labelled.edit(1, status="ok")
    assert workspace.correct(labelled.path).approved == 1
    assert label(later, id="id", **options).review == 0


def test_a_job_without_the_ids_still_finds_their_decisions(workspace, label, labelled, tmp_path):
    label(id="id")
    with workspace.review(labelled.path) as review:
        review.decide(item(review, "mail"), "other")
    assert label(output=tmp_path / "other.csv").sources["human"] == 1
    workspace.forget(["007"], columns=["id"])
    assert label(output=tmp_path / "other.csv").sources["human"] == 0


@pytest.mark.parametrize("ids", [("", " "), ("5", "05"), ("1.2E+18", "x"), ("aB", "Ab")])
def test_ids_that_tell_no_one_ticket_never_share_a_decision(workspace, label, labelled, ids):
    rows = tickets(*zip(ids, ["billing mail", "billing again"], strict=True))
    report = label(rows, id_column="id")
    assert any("go by their text" in n for n in report.notices) == (ids[0] != "aB")
    labelled.edit(1, label="other")
    workspace.correct(labelled.path)
    assert (label(rows, id_column="id").review, labelled.column("label")) == (
        0,
        ["other", "billing"],
    )


def test_an_edit_is_kept_though_a_spreadsheet_rounded_the_ids(workspace, label, labelled):
    rows = tickets(("1234567890123456701", "billing mail"), ("1234567890123456702", "billing too"))
    label(rows, id_column="id")
    labelled.edit(1, id="1.23457E+18", label="other")
    labelled.edit(2, id="1.23457E+18")
    assert workspace.correct(labelled.path).not_kept == []
    label(rows, id_column="id")
    assert labelled.column("label") == ["other", "billing"]


def test_forget_reaches_a_decision_by_any_column_of_a_very_wide_table(workspace, source, labelled):
    cells = {
        "Dana Whitlock": "Dana Whitlock",
        "Okonkwo": "Okonkwo",
        "KD-88213": "KD-88213",
        "7731905": "7731905",
        "+44 20 7946 0321": "ring 020 7946 0321 after five",
        "12 Harbour Road, Leeds": "12 Harbour Road, Leeds",
        LONG_ADDRESS: LONG_ADDRESS,
        "kim@example.com": "Passed on to kim@example.com. " + "Nothing more was heard. " * 4,
        "Piet Vermeulen": "Spoke to Piet Vermeulen about it",
    }
    rows = [["body", *(f"measure {n}" for n in range(105)), "extra"]]
    for number, cell in enumerate([*"abcde", *cells.values()]):
        rows.append([f"billing mail {number}", *(f"{n / 8}" for n in range(105)), cell])
    with source.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    model = ScriptedModel.for_items(lambda text: "billing")
    workspace.label(source, Classifier(LABELS, model), column="body")
    for number in range(len(rows) - len(cells), len(rows)):
        labelled.edit(number, label="other")
    workspace.correct(labelled.path)

    reached = {value: workspace.forget([value]).counts.get("decisions") for value in cells}
    assert reached == dict.fromkeys(cells, 1)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".json"])
def test_an_export_replaces_only_an_earlier_export(workspace, source, out, tmp_path, suffix):
    export = tmp_path / f"decided{suffix}"
    workspace.decisions(labels=LABELS, output=export)
    out.edit(1, label="other")
    workspace.correct(out.path)
    for _ in range(2):
        assert len(workspace.decisions(labels=LABELS, output=export)) == 1

    workspace.decisions(labels=LABELS, output=(extended := tmp_path / "truth.csv"))
    extended.write_bytes(extended.read_bytes() + b"my own example,billing,,,,,,,\r\n")
    for path in (source, out.path, extended):
        before = path.read_bytes()
        with pytest.raises(ConfigurationError, match="would be lost"):
            workspace.decisions(labels=LABELS, output=path)
        assert path.read_bytes() == before


def test_a_decision_from_before_the_id_column_follows_its_ticket(workspace, label, out):
    out.edit(1, label="other")
    workspace.correct(out.path)
    label(id_column="id")
    longer = [[*TICKETS[0][:3], "still waiting: billing mail", *TICKETS[0][4:]], *TICKETS[1:]]
    label(longer, id_column="id")
    assert results(out, 1) == ["other", "review", "human"]

    with workspace.review(out.path) as review:
        review.decide(review.find("waiting").items[0], "technical")
    label(longer, id_column="id")
    assert results(out, 1) == ["technical", "ok", "human"]
    assert decided(workspace) == [("mail", "technical")]


def test_a_reveal_does_not_write_over_edits(workspace, label, labelled):
    label(tokenise="subject")
    copy = labelled.copy("copy.csv")
    labelled.edit(1, label="other")
    with pytest.raises(ConfigurationError, match="1 edited row"):
        workspace.reveal(copy.path, output=labelled.path)

    workspace.correct(labelled.path)
    for _ in range(2):
        workspace.reveal(copy.path, output=labelled.path)
    assert labelled.column("subject")[0] == "Invoice"


def test_a_rerun_says_that_decisions_made_under_no_client_are_not_used(workspace, label, out):
    out.edit(1, label="other")
    workspace.correct(out.path)
    said = ["not used" in " ".join(label(client_column="account").notices) for _ in range(2)]
    assert said == [True, False]


def test_a_decision_on_a_text_is_exported_while_any_ticket_still_has_it(workspace, label, labelled):
    twins = [TICKETS[0], ["011", *TICKETS[0][1:]]]
    label(twins)
    labelled.edit(1, label="other")
    workspace.correct(labelled.path)
    label(twins, id_column="id")
    for number, left in [(1, "other"), (2, "technical")]:
        labelled.edit(number, label="technical")
        workspace.correct(labelled.path)
        assert decided(workspace) == [("mail", left), ("mail", "technical")]
