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
        return coquina("classify", out.with_name("in.csv"), *LABELS, "-o", to, *arguments, env=env)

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
    assert classify("--client", "acme", "--fresh", "--instructions", "New.").returncode == 0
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
    assert '"billing mail from [EXAMPLE_EMAIL_1]" -> other' in provider.calls[-1].system
