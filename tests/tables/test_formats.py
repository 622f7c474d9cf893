"""Spreadsheets, JSON, Parquet and plain lines."""

import json
import zipfile
from datetime import date, datetime

import openpyxl
import pytest
import xlwt
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coquina.tables import TableError, read_labels, read_table, write_table

ROWS = [["id", "text"], ["007", "I was charged twice, café"], ["008", "Where is my parcel?"]]


def load(path, **options):
    with read_table(path, **options) as table:
        return [table.header, *table.rows()]


def copy(source, target, added="x"):
    with (
        read_table(source) as table,
        write_table(target, [*table.header, "new"], like=table) as out,
    ):
        for row in table.rows():
            out.write(row, [added])
    return target


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_titles_gaps_and_notes_around_a_sheet_make_no_difference(tmp_path):
    padded = [["Export of March"], [], *([None, *row] for row in ROWS), [], []]
    path = workbook(tmp_path / "in.xlsx", Readme=[["Made by us"]], Empty=[], Data=padded)
    assert load(path) == ROWS


def test_several_sheets_with_data_need_a_choice(tmp_path):
    path = workbook(tmp_path / "in.xlsx", March=ROWS, April=ROWS[:2])
    with pytest.raises(TableError, match=r'"March", "April".*--sheet'):
        load(path)
    assert load(path, sheet="april") == load(path, sheet="2") == ROWS[:2]


def test_xls_and_ods(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for y, row in enumerate(ROWS):
        for x, cell in enumerate(row):
            sheet.write(y, x, cell)
    book.save(str(tmp_path / "in.xls"))
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, r))}</table:table-row>" for r in ROWS
    )
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "in.ods", "w") as ods:
        ods.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        ods.writestr("META-INF/manifest.xml", "<manifest/>")
        ods.writestr(
            "content.xml",
            f"<office:document-content {names}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert load(tmp_path / "in.xls") == load(tmp_path / "in.ods") == ROWS


def test_xlsx_keeps_types_and_writes_no_formula(tmp_path):
    row = [12, 1.5, True, datetime(2026, 3, 4, 5, 6), "007", "12345678901234567890", "some text"]
    source = workbook(tmp_path / "in.xlsx", Data=[[*"abcdef", "text"], row])
    written = openpyxl.load_workbook(copy(source, tmp_path / "out.xlsx", "=1+1")).active[2]
    assert [cell.value for cell in written] == [*row, "=1+1"]
    assert written[-1].data_type == "s"


def test_a_cell_too_long_for_excel_is_refused_not_cut(tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n1," + "x" * 40_000)
    with pytest.raises(TableError, match="32,767"):
        copy(tmp_path / "in.csv", tmp_path / "out.xlsx")
    assert not (tmp_path / "out.xlsx").exists()


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
def test_json_keeps_types_and_missing_keys(tmp_path, suffix):
    records = [{"id": 2**70, "text": "a b", "more": {"x": [1.5, None]}}, {"id": None, "text": "c"}]
    (tmp_path / "in.json").write_text(json.dumps(records))
    text = copy(tmp_path / "in.json", tmp_path / f"out{suffix}").read_text()
    written = json.loads(text) if suffix == ".json" else list(map(json.loads, text.splitlines()))
    assert written == [{**record, "new": "x"} for record in records]


def test_parquet_keeps_types(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    import pyarrow

    data = {"id": [2**60, None], "day": [date(2026, 1, 2), None], "text": ["a b", "c d"]}
    parquet.write_table(pyarrow.table(data), tmp_path / "in.parquet")
    written = parquet.read_table(copy(tmp_path / "in.parquet", tmp_path / "out.parquet"))
    assert written.to_pydict() == {**data, "new": ["x", "x"]}


def test_text_is_one_item_a_line_unless_it_is_a_table(tmp_path):
    path = tmp_path / "in.txt"
    path.write_text("".join(f"{row[1]}\n" for row in ROWS[1:]), encoding="utf-8")
    assert load(path) == [[row[1]] for row in ROWS]
    path.write_text("".join("\t".join(row) + "\r\n" for row in ROWS), encoding="utf-16")
    assert load(path) == ROWS


def test_labels_come_from_a_sheet(tmp_path):
    rows = [["label", "description"], ["no", "Declined"], ["007", None]]
    assert read_labels(str(workbook(tmp_path / "l.xlsx", L=rows))) == {"no": "Declined", "007": ""}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("in.xlsx", b"PK\x03\x04secret", "damaged"),
        ("in.xlsx", b"id,secret", "not a spreadsheet"),
        ("in.json", b'[{"text": "secret",}]', "not valid JSON"),
        pytest.param("in.json", b'[{"a":' + b"[" * 5000 + b"]" * 5000 + b"}]", "100", id="deep"),
    ],
)
def test_a_broken_file_names_the_cause_and_no_cell(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TableError, match=cause) as raised:
        load(tmp_path / name)
    assert "secret" not in str(raised.value)


def test_an_archive_that_unpacks_out_of_proportion_is_refused(tmp_path):
    path = workbook(tmp_path / "in.xlsx", Data=ROWS)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(200_000_000))
    with pytest.raises(TableError, match="limit"):
        load(path)


@pytest.mark.parametrize("suffix", [".xlsx", ".json", ".jsonl", ".tsv"])
@settings(derandomize=True, max_examples=30, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text() | st.sampled_from(["=A1", "_x0041_", "a\r\nb", " a "]), min_size=1))
def test_any_text_survives_each_format(tmp_path, suffix, texts):
    records = [{"id": f"r{n}", "text": text} for n, text in enumerate(texts)]
    (tmp_path / "in.json").write_text(json.dumps(records))
    rows = load(copy(tmp_path / "in.json", tmp_path / f"out{suffix}"), encoding="utf-8")
    for (_, cell, *_), text in zip(rows[1:], texts, strict=True):
        # In a delimited file, what a spreadsheet would run gains an apostrophe.
        assert cell == text or (suffix == ".tsv" and cell == f"'{text}" and not text[0].isalnum())


def test_text_from_another_format_does_not_become_a_formula_in_csv(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "-1+cmd|x", "+44 (0)20 7946", "- a point"]
    (tmp_path / "in.json").write_text(json.dumps([{"text": text} for text in texts]))
    rows = load(copy(tmp_path / "in.json", tmp_path / "out.csv"))
    assert [row[0] for row in rows[1:]] == [*(f"'{text}" for text in texts[:3]), *texts[3:]]
