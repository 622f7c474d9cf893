import zipfile

import openpyxl
import pytest
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill

from support import coquina

DECISION = '{"position": 0, "labels": ["billing"]}'


def refusal(out):
    pytest.importorskip("uvicorn")
    before, ran = out.path.read_bytes(), coquina("review", out.path, "--no-browser")
    assert (ran.returncode, out.path.read_bytes()) == (2, before)
    return ran.stderr


def test_only_the_page_with_its_token_is_answered(labelled, review):
    out = labelled()
    page = review(out.path)
    assert page.address.hostname == "127.0.0.1"
    for wrong in (
        {"query": ""},
        {"query": "token=%C3%A9"},
        {"headers": {"Host": f"other.test:{page.address.port}"}},
        {"headers": {"Origin": "http://other.test"}},
        {"headers": {"Origin": "null"}},
    ):
        assert page.request("GET", "/", **wrong).status == 403
        assert page.request("POST", "/api/decide", DECISION, **wrong).status == 403
    assert page.request("POST", "/api/decide", DECISION + " " * 70_000).status == 413
    for body in ("{", "{}", DECISION.replace("0", "-1"), '{"position": 0, "labels": []}'):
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
    view = page.call("decide", position=0, labels=["other"])
    assert "another program" in view["progress"]["problem"]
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
    review(out.path).call("decide", position=0, labels=["other"])
    assert [out.rows()[3][name] for name in ("label", "remark")] == ["other", "ask Kim"]
