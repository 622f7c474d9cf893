import csv
import io
import os
from pathlib import Path

import openpyxl
import pytest

from support import coquina

LABELS = ("--labels", "billing,technical,other")
TICKETS = """id,client,text
1,acme,billing mail from kim@example.com
2,acme,billing mail from lee@example.com
3,globex,technical fault
4,acme,technical fault
5,acme,
"""


@pytest.fixture
def out(tmp_path):
    (tmp_path / "in.csv").write_text(TICKETS)
    return tmp_path / "out.csv"


@pytest.fixture
def classify(provider, out):
    def run(*arguments, to=out):
        env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
        labels = () if "--labels" in arguments else LABELS
        return coquina("classify", out.with_name("in.csv"), *labels, "-o", to, *arguments, env=env)

    return run


def read(path):
    return list(csv.DictReader(io.StringIO(path.read_text())))


def edit(path, changes, to=None, **dialect):
    rows = read(path)
    for index, cells in changes.items():
        rows[index] |= cells
    with (to or path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows[::-1] if to else rows)


def cells(path, *names):
    return [tuple(row[name] for name in names) for row in read(path)[:4]]


def decided(*arguments):
    exported = coquina("decisions", *LABELS, *arguments).stdout
    return {row["text"]: row["label"] for row in csv.DictReader(io.StringIO(exported))}


def test_edits_are_guarded_then_taken_and_outlast_everything(classify, out, provider):
    classify("--client", "acme")
    edit(out, {0: {"label": " Other "}, 1: {"label": "BILLING"}})
    edited, calls = out.read_bytes(), len(provider.calls)
    refused = classify("--client", "acme", "--fresh")
    assert (refused.returncode, out.read_bytes(), len(provider.calls)) == (2, edited, calls)
    assert "coquina correct" in refused.stderr

    coquina("vault", "expire", "--days", "0", "--yes")
    taken = coquina("correct", out, *LABELS, "--client", "acme")
    assert (taken.returncode, taken.stderr) == (0, "Kept 1 decision: 1 changed, 0 approved.\n")
    assert classify("--client", "acme", "--fresh", "--model", "openai:new").returncode == 0
    assert cells(out, "label", "source")[:2] == [("other", "human"), ("billing", "model")]
    stored = b"".join(path.read_bytes() for path in Path(os.environ["COQUINA_HOME"]).iterdir())
    assert b"example.com" not in stored


def test_approval_counts_and_a_change_can_be_changed_back(classify, out):
    classify("--review-share", "1")
    edit(out, {0: {"status": "OK"}, 1: {"label": "other"}})
    assert "1 changed, 1 approved" in coquina("correct", out).stderr
    assert "Kept 0" in coquina("correct", out).stderr
    edit(out, {1: {"label": "billing"}})
    coquina("correct", out)
    assert list(decided().values()) == ["billing", "billing"]


def test_a_renamed_sorted_copy_is_compared_with_its_own_run(classify, out, provider):
    classify()
    copy = out.with_name("mine.csv")
    edit(out, {1: {"label": "technical"}}, to=copy, delimiter=";")
    provider.answer = lambda text: {"label": "other"}
    assert classify("--fresh").returncode == 0
    assert coquina("correct", copy, *LABELS).returncode == 0
    assert decided() == {"billing mail from lee@example.com": "technical"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({1: {"label": "biling"}}, 'data row 2: "biling" is not a label. Did you mean billing?'),
        ({1: {"label": "ask kim@example.com"}}, '"ask [EMAIL_1]" is not a label'),
        ({1: {"label": ""}}, "data row 2: the label is empty"),
        ({2: {"label": "other"}, 3: {"label": "billing"}}, "data rows 3 and 4 have the same text"),
    ],
)
def test_a_bad_edit_names_its_row_and_nothing_is_taken(classify, out, changes, message):
    classify()
    edit(out, {0: {"label": "other"}} | changes)
    ran = coquina("correct", out, *LABELS)
    assert ran.returncode == 2
    assert message in ran.stderr
    assert decided() == {}


def test_an_edit_that_cannot_be_kept_is_reported_and_never_overwritten(classify, out):
    classify()
    edit(out, {0: {"label": "other"}, 1: {"text": "reworded"}, 4: {"label": "other"}})
    ran = coquina("correct", out)
    assert ran.returncode == 1
    assert "Not kept: 2 rows" in ran.stderr
    assert len(decided()) == 1
    assert classify().returncode == 2


def test_mixed_clients_and_tokenised_text(classify, out):
    options = ("--client-column", "client", "--tokenise", "text")
    classify(*options)
    edit(out, {0: {"label": "other"}, 2: {"label": "other"}})
    assert coquina("correct", out).returncode == 0
    classify(*options)
    assert [source for (source,) in cells(out, "source")] == ["human", "cache", "human", "cache"]
    assert decided("--client", "globex") == {"technical fault": "other"}


def test_another_clients_file_is_refused(classify, out):
    classify("--client", "acme")
    ran = coquina("correct", out, *LABELS, "--client", "globex")
    assert ran.returncode == 2
    assert "--client" in ran.stderr


def test_a_workbook_with_several_labels_and_decisions_as_examples(classify, out, provider):
    provider.answer = lambda text: {"labels": [text.split()[0]]}
    classify("--multi", to=(book := out.with_suffix(".xlsx")))
    workbook = openpyxl.load_workbook(book)
    workbook.active["D2"] = "Other, billing"
    workbook.save(book)
    assert classify("--multi", to=book).returncode == 2
    assert coquina("correct", book).returncode == 0
    classify("--multi", "--decided-examples")
    assert cells(out, "label", "source")[0] == ("billing; other", "human")
    assert '"billing mail from [EXAMPLE_EMAIL_1]" -> billing; other' in provider.calls[-1].system


def test_taking_one_clients_edits_leaves_anothers_guarded(classify, out):
    classify("--client-column", "client")
    edit(out, {0: {"label": "other"}, 2: {"label": "other"}})
    assert "Kept 1" in coquina("correct", out, "--client", "acme").stderr
    assert classify("--client-column", "client").returncode == 2
    assert "Kept 1" in coquina("correct", out).stderr
    assert decided("--client", "globex") == {"technical fault": "other"}


def test_labels_that_a_spreadsheet_reads_as_numbers(classify, out, provider):
    provider.answer = lambda text: {"label": "01" if "billing" in text else "2.10"}
    classify("--labels", "01,2.1,2.10,3.50")
    edit(out, {0: {"label": "1"}, 1: {"label": "3,5"}})
    assert "Kept 1 decision" in coquina("correct", out).stderr
    edit(out, {2: {"label": "2.1"}, 3: {"label": "2.1"}})
    ran = coquina("correct", out)
    assert (ran.returncode, "read 2.10 as the number 2.1" in ran.stderr) == (2, True)


def test_a_new_label_is_kept_under_the_key_and_reviewed_once_it_is_gone(classify, out):
    classify("--key", "triage")
    edit(out, {0: {"label": "refund"}})
    assert "--labels" in coquina("correct", out).stderr
    assert coquina("correct", out, "--labels", "billing,refund", "--key", "triage").returncode == 0
    classify("--key", "triage", "--labels", "billing,technical,refund")
    assert cells(out, "label", "source")[0] == ("refund", "human")
    classify("--key", "triage")
    assert cells(out, "label", "status")[0] == ("billing", "review")


def test_other_labels_without_a_key_are_said_to_be_another_task(classify, out):
    classify()
    edit(out, {0: {"label": "refund"}})
    assert "They apply to jobs" in coquina("correct", out, "--labels", "billing,refund").stderr


def test_text_that_was_marked_as_no_formula_is_still_known(classify, out, provider):
    provider.answer = lambda text: {"label": "billing"}
    (source := out.with_name("in.jsonl")).write_text('{"subject": "Sums", "text": "=SUM(A1)"}\n')
    options = (source, *LABELS, "-o", out, "--column", "subject", "--column", "text")
    env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
    coquina("classify", *options, env=env)
    edit(out, {0: {"label": "other"}})
    assert coquina("correct", out).returncode == 0
    coquina("classify", *options, env=env)
    assert cells(out, "label", "source") == [("other", "human")]


def test_a_row_moved_to_an_unknown_client_is_named_and_guarded_until_it_is_put_back(classify, out):
    classify("--client-column", "client")
    edit(out, {0: {"label": "other"}, 3: {"client": "initech", "label": "other"}})
    for _ in range(2):
        ran = coquina("correct", out)
        assert (ran.returncode, "1 row (data row 4) of a client" in ran.stderr) == (1, True)
        assert classify("--client-column", "client").returncode == 2
    edit(out, {3: {"client": "acme"}})
    assert coquina("correct", out).returncode == 0
    assert decided("--client", "acme")["technical fault"] == "other"


def test_a_row_moved_to_an_unknown_client_stops_a_review(classify, out):
    pytest.importorskip("uvicorn")
    classify("--client-column", "client")
    edit(out, {3: {"client": "initech", "label": "other"}})
    assert "data row 4" in coquina("review", out, "--no-browser").stderr


def test_the_rows_of_an_erased_client_are_no_edits(classify, out):
    classify("--client-column", "client")
    coquina("vault", "erase", "--client", "globex", "--yes")
    edit(out, {0: {"label": "other"}})
    assert coquina("correct", out).returncode == 0
    assert classify("--client-column", "client").returncode == 0


def test_labels_that_the_prompt_gained_after_the_job_are_known(classify, out):
    classify("--key", "triage")
    coquina("prompts", "set", "triage", "--labels", "billing,refund")
    edit(out, {0: {"label": "Refund"}})
    assert coquina("correct", out).returncode == 0
    (folder := out.with_name("agents") / "triage").mkdir(parents=True)
    (folder / "system-prompt.md").write_text("Sort.")
    (folder / "agent.yaml").write_text("labels: [billing, legal]")
    edit(out, {1: {"label": "legal"}})
    assert coquina("correct", out, "--key", "triage", "--prompts", folder.parent).returncode == 0
    assert sorted(decided("--key", "triage").values()) == ["legal", "refund"]


def test_an_earlier_copy_does_not_undo_a_decision_on_another_clients_row(classify, out):
    classify("--client-column", "client")
    edit(out, {2: {"label": "other"}}, to=(copy := out.with_name("mine.csv")))
    edit(out, {0: {"label": "other"}})
    coquina("correct", out)
    assert "Kept 1 decision" in coquina("correct", copy).stderr
    assert list(decided("--client", "acme").values()) == ["other"]


def test_a_copy_of_an_output_that_was_labelled_again_belongs_to_the_later_job(classify, out):
    classify()
    out.replace(out.with_name("in.csv"))
    classify("--column", "text")
    edit(out, {0: {"coquina_label": "other"}}, to=(copy := out.with_name("mine.csv")))
    coquina("correct", copy)
    assert list(decided().values()) == ["other"]


def test_a_decision_comes_back_when_the_input_itself_holds_tokens(classify, out):
    classify("--tokenise", "text")
    out.replace(out.with_name("in.csv"))
    classify("--column", "text")
    edit(out, {0: {"coquina_label": "other"}})
    coquina("correct", out)
    classify("--column", "text")
    assert cells(out, "coquina_label", "coquina_source")[0] == ("other", "human")


def test_edits_are_guarded_in_an_output_that_was_moved(classify, out):
    classify("--client", "acme")
    edit(out, {0: {"label": "other"}}, to=(moved := out.with_name("moved.csv")))
    assert classify("--client", "acme", to=moved).returncode == 2
    moved.write_text("not,ours\n1,2\n")
    assert classify("--client", "acme", to=moved).returncode == 0


def test_the_client_column_cannot_be_tokenised(classify, provider):
    refused = classify("--client-column", "client", "--tokenise", "client")
    assert (refused.returncode, provider.calls) == (2, [])
