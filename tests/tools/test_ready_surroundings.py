"""A line or a page is masked with the cues that stand around it in its file."""

from coquina.tools import ready
from tools.ready_support import call

HEADER = "ticket,date of birth,account number,topic\n"
FILLER = "T1,,,the parcel is late\n"
ROW = "T2,14.03.1985,55512,refund wanted\n"


def test_a_found_row_is_masked_by_its_header(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + FILLER * 50 + ROW)
    found = call(ready.search_files(tmp_path), text="refund")
    assert found.result["matches"] == [{"file": "a.csv", "line": 52, "text": ROW.strip()}]
    assert "T2,[BIRTH_DATE_1],[ACCOUNT_1],refund wanted" in found.sent


def test_a_later_page_is_masked_by_the_header_too(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + FILLER * 1000 + ROW)
    page = call(ready.read_file(tmp_path), path="a.csv", page=2)
    assert "T2,[BIRTH_DATE_1],[ACCOUNT_1],refund wanted" in page.sent


def test_a_found_line_is_masked_by_the_one_before(tmp_path):
    (tmp_path / "a.txt").write_text("Notes\nHer date of birth:\n14.03.1985, and wants a refund.\n")
    assert "[BIRTH_DATE_1], and wants" in call(ready.search_files(tmp_path), text="refund").sent
