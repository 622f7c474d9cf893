import json
import zipfile

import openpyxl
import pytest

from support import coquina


@pytest.fixture
def classify(provider):
    def run(*arguments):
        env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
        return coquina("classify", "--labels", "billing,technical", *arguments, env=env)

    return run


@pytest.fixture
def book(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("March")
    for row in [["id", "text", "phone"], [1, "billing kim@example.com", 2025550143], [2]]:
        sheet.append(row)
    book.save(tmp_path / "in.xlsx")
    return tmp_path / "in.xlsx"


def test_a_spreadsheet_is_labelled_tokenised_and_revealed(classify, book):
    refused = classify(book)
    assert refused.returncode == 2
    assert "--sheet" in refused.stderr

    assert classify(book, "--sheet", "March", "--tokenise", "phone").returncode == 0
    output = book.with_name("in.labelled.xlsx")
    _, first, empty = openpyxl.load_workbook(output)["March"].values
    assert (first[0], *first[3:5]) == (1, "billing", "ok")
    assert (empty[0], *empty[3:5]) == (2, None, "review")
    with zipfile.ZipFile(output) as archive:
        assert not any(b"2025550143" in archive.read(part) for part in archive.namelist())

    revealed = book.with_name("revealed.json")
    assert coquina("vault", "reveal", "--table", output, "-o", revealed).returncode == 0
    record = json.loads(revealed.read_text())[0]
    assert (record["id"], record["phone"]) == (1, "2025550143")


def test_the_suffix_of_the_output_chooses_its_format(classify, tmp_path):
    (tmp_path / "in.txt").write_text("billing problem\ntechnical problem\n")
    assert classify(tmp_path / "in.txt", "-o", tmp_path / "out.jsonl").returncode == 0
    records = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [record["label"] for record in records] == ["billing", "technical"]


def test_mask_reads_a_spreadsheet(book):
    ran = coquina("mask", book, "--sheet", "March", "--column", "text")
    assert ran.stdout.strip() == "billing [EMAIL_1]"


@pytest.mark.parametrize("above", ["", "Ticket export\n\n"])
def test_a_title_that_is_left_out_is_reported(classify, tmp_path, above):
    (tmp_path / "in.csv").write_text(f"{above}id,text\n1,billing problem\n2,technical problem\n")
    done = classify(tmp_path / "in.csv")
    assert done.returncode == 0
    assert ("taken for a title" in done.stderr) == bool(above)
