import csv
import io

import pytest

from paper import HEADER, TICKETS, drawn_table
from support import coquina


@pytest.fixture
def classify(provider):
    def run(path):
        env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
        ran = coquina("classify", path, "-o", "-", "--labels", "billing,technical,other", env=env)
        assert ran.returncode == 0, ran.stderr
        return list(csv.DictReader(io.StringIO(ran.stdout.removeprefix("\ufeff")))), ran.stderr

    return run


@pytest.mark.parametrize("name", ["scan.png", "scan.pdf"])
@pytest.mark.parametrize("ruled", [True, False])
def test_a_scanned_page_of_tickets_is_classified(classify, tmp_path, name, ruled):
    pytest.importorskip("rapidocr")
    drawn_table([HEADER, *TICKETS], ruled=ruled).save(tmp_path / name, resolution=150)
    rows, _ = classify(tmp_path / name)
    assert [(row["id"], row["label"]) for row in rows] == [
        (number, text.split()[0]) for number, _, text in TICKETS
    ]


def test_a_file_that_cannot_be_read_is_left_for_review(classify, tmp_path):
    (tmp_path / "a.txt").write_text("billing charged me twice")
    (tmp_path / "b.pdf").write_text("not a PDF")
    rows, messages = classify(tmp_path)
    assert [(row["file"], row["label"], row["status"]) for row in rows] == [
        ("a.txt", "billing", "ok"),
        ("b.pdf", "", "review"),
    ]
    assert "1 of 2 files" in messages
