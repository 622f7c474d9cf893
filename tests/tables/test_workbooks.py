"""Spreadsheets come in with their values, and go out as values only."""

import io
import sys
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter
import xlwt

from coquina.tables import TableError, read_examples, read_labels, read_table, write_table

TABLE = [["id", "text"], ["007", "My parcel is late"], ["008", "Charged twice"]]


def workbook(path, rows=TABLE, edit=None, **other_sheets):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for name, more in other_sheets.items():
        sheet = book.create_sheet(name)
        for row in more:
            sheet.append(row)
    if edit:
        edit(book.active)
    book.save(path)
    return path


def ods(path, rows=TABLE, repeat=1, manifest=""):
    def cell(text):
        return (
            '<table:table-cell office:value-type="string" '
            f'table:number-columns-repeated="{repeat}">'
            f"<text:p>{text}</text:p></table:table-cell>"
        )

    body = "".join(
        f'<table:table-row table:number-rows-repeated="{repeat}">{"".join(map(cell, row))}'
        "</table:table-row>"
        for row in rows
    )
    unused = (
        '<table:table-row table:number-rows-repeated="1048000">'
        '<table:table-cell table:number-columns-repeated="1024"/></table:table-row>'
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f"<manifest>{manifest}</manifest>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="One">{body}{unused}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def xls(path, strays=0):
    book = xlwt.Workbook()
    sheet = book.add_sheet("One")
    for row, cells in enumerate(TABLE):
        for column, cell in enumerate(cells):
            sheet.write(row + 2, column + 1, cell)
    for number in range(strays):
        sheet = book.add_sheet(f"Stray {number}")
        sheet.write(0, 0, "x")
        sheet.write(65535, 255, "x")
    book.save(path)
    return path


def load(path, **options):
    with read_table(path, **options) as table:
        return [table.header, *table.rows()]


def copy(source, target, added="ok"):
    with read_table(source) as table, write_table(target, [*table.header, "x"], like=table) as out:
        for row in table.rows():
            out.write(row, [added])
    return target


@pytest.mark.parametrize("save", [workbook, xls, ods])
def test_each_kind_is_read_from_a_file_and_from_a_pipe(tmp_path, monkeypatch, save):
    path = save(tmp_path / f"in.{'xlsx' if save is workbook else save.__name__}")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert load(path) == load("-") == TABLE


def test_titles_and_empty_rows_and_columns_are_skipped(tmp_path):
    rows = [[], [None, "March tickets"], [], *([None, a, None, b] for a, b in TABLE)]
    rows.insert(5, [])
    path = workbook(tmp_path / "in.xlsx", rows, lambda sheet: sheet.merge_cells("B2:D2"))
    assert load(path) == TABLE


def test_several_sheets_need_a_choice_unless_one_has_data(tmp_path):
    assert load(workbook(tmp_path / "one.xlsx", [], Readme=[["Made by us"]], Data=TABLE)) == TABLE
    path = workbook(tmp_path / "two.xlsx", [["text"], ["a"]], March=TABLE, Spare=[])
    with pytest.raises(TableError, match=r'"Sheet", "March"\. .*`sheet`'):
        load(path)
    with pytest.raises(TableError, match=r'no sheet "May".*"March"'):
        load(path, sheet="May")
    assert load(path, sheet=" march") == load(path, sheet="2") == TABLE


def test_values_keep_their_types_and_formats(tmp_path):
    values = [42, 0.1, 123456789012345, True, datetime(2026, 3, 1, 9, 30, 15), date(2026, 3, 1)]
    values += [time(9, 30), timedelta(hours=30), "007"]

    def pad(sheet):
        sheet["C3"].number_format = "00000"

    rows = [[], [None, "text", *"abcdefghi"], [None, "Late", *values]]
    path = workbook(tmp_path / "in.xlsx", rows, pad)
    assert load(path)[1][1:8] == [
        *("00042", "0.1", "123456789012345", "TRUE", "2026-03-01 09:30:15", "2026-03-01"),
        "09:30:00",
    ]
    written = openpyxl.load_workbook(copy(path, tmp_path / "out.xlsx")).active[2][1:-1]
    original = openpyxl.load_workbook(path).active[3][2:]
    assert [(c.value, c.data_type) for c in written] == [(c.value, c.data_type) for c in original]
    assert written[0].number_format == "00000"


def test_errors_and_uncalculated_formulas_are_not_lost(tmp_path):
    rows = [["id", "text"], ["a", "#N/A"], ["b", "=1+1"], [None, "=A1"]]
    assert [row[1] for row in load(workbook(tmp_path / "in.xlsx", rows))[1:]] == [
        *("#N/A", "=1+1", "=A1")
    ]


def test_nothing_written_is_a_formula_or_a_link(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("text,=B1\n=1+1,https://example.com\n")
    sheet = openpyxl.load_workbook(copy(source, tmp_path / "out.xlsx", "=A1")).active
    assert list(sheet.values) == [("text", "=B1", "x"), ("=1+1", "https://example.com", "=A1")]
    assert {(cell.data_type, cell.hyperlink) for row in sheet for cell in row} == {("s", None)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text\n" + "x" * 32_768, "32,767 characters.*data row 1"),
        ("text\n" + "😀" * 16_384, "32,767 characters"),
        pytest.param("text\n" + "a\n" * 1_048_576, "1,048,576 rows", marks=pytest.mark.slow),
    ],
    ids=["long cell", "emoji", "rows"],
)
def test_what_xlsx_cannot_hold_is_refused_before_any_work(tmp_path, content, message):
    (tmp_path / "in.csv").write_text(content, encoding="utf-8")
    with (
        read_table(tmp_path / "in.csv") as table,
        pytest.raises(TableError, match=message),
        write_table(tmp_path / "out.xlsx", table.header, like=table),
    ):
        pytest.fail("The block was entered.")
    assert not (tmp_path / "out.xlsx").exists()


def bomb(path):
    with zipfile.ZipFile(workbook(path), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", bytes(60_000_000))


def one_text_in_every_cell(path):
    text = "x" * 32_000
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_column(0, 0, ["text", *[text] * 32_000])


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.xlsx", bomb, "unpacks to 60 MB"),
        ("a.xlsx", lambda p: workbook(p, edit=lambda s: s.cell(1048576, 16384, "x")), "spans"),
        ("a.ods", lambda p: ods(p, repeat=100_000), "spans"),
        pytest.param(
            *("a.xlsx", one_text_in_every_cell, "limit of 1,000,000,000 characters"),
            marks=pytest.mark.slow,
        ),
        ("a.ods", lambda p: ods(p, [["x" * 1001]], 1000), "limit of 1,000,000,000 characters"),
        pytest.param(
            *("a.xls", lambda p: xls(p, strays=4), "limit of 2 GB"),
            marks=[
                pytest.mark.slow,
                pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the limit."),
            ],
        ),
        ("a.ods", lambda p: ods(p, manifest="<encryption-data/>"), "is encrypted"),
        ("a.xlsx", lambda p: p.write_bytes(workbook(p).read_bytes()[:900]), "damaged"),
        ("a.xls", lambda p: p.write_bytes(xls(p).read_bytes()[:700]), "damaged"),
        ("a.xlsx", lambda p: p.write_bytes(b"PK\x03\x04secret"), "damaged"),
        ("a.xlsx", lambda p: p.write_text("id,secret\n1,a\n"), "not a spreadsheet"),
        ("a.csv", workbook, "seems to be a spreadsheet"),
        ("a.xlsx", lambda p: workbook(p, []), "is empty"),
    ],
)
def test_a_bad_spreadsheet_gives_one_clear_error(tmp_path, name, make, message):
    make(tmp_path / name)
    with pytest.raises(TableError, match=message) as raised:
        load(tmp_path / name)
    assert "secret" not in str(raised.value)


def test_rows_of_a_long_sheet_keep_their_own_formats_and_are_found_by_number(tmp_path):
    path, codes = tmp_path / "in.xlsx", ["00000", "00000", "General"]
    with xlsxwriter.Workbook(path) as book:
        sheet, styles = book.add_worksheet(), [book.add_format({"num_format": c}) for c in codes]
        sheet.write_row(0, 0, ["id", "text"])
        for n in range(1, 3000):
            sheet.write_row(n, 0, [n, "late " * 20], styles[n % 3])
    expected = [str(n) if n % 3 == 2 else f"{n:05}" for n in range(1, 3000)]
    with read_table(path) as table:
        assert [row[0] for row in table.rows()] == expected
        assert [table.row(n)[0] for n in range(2999, 0, -1)] == expected[::-1]


@pytest.mark.parametrize("suffix", [".xlsx", ".csv"])
@pytest.mark.parametrize(
    "top", [[], [["Label ", "Description"]], [["Labels"], [], ["category", "description"]]]
)
def test_labels_come_from_tables_with_or_without_a_header(tmp_path, suffix, top):
    rows, path = [*top, ["no", "Refused"], [], ["007", "Agents"]], tmp_path / f"l{suffix}"
    if suffix == ".csv":
        path.write_text("\n".join(map(";".join, rows)))
    else:
        workbook(path, rows)
    assert read_labels(str(path)) == {"no": "Refused", "007": "Agents"}


def test_examples_come_from_a_spreadsheet(tmp_path):
    path = workbook(tmp_path / "e.xlsx", [["Examples"], [" Text", "LABEL"], ["Late", 7]])
    assert read_examples(path) == [("Late", "7")]
