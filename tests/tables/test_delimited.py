"""The same data gives the same table, however it was saved."""

import csv
import io
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from coquina.tables import TableError, read_table

HEADER = ["id", "text", "team"]
ROWS = [
    ["007", "Ma commande est arrivée cassée, je suis très déçue; ça coûte 20 €", "a"],
    ["008", 'Le café "spécial" n’est\npas livré | où est-il ?', "b"],
    ["009", "", "c"],
]


def saved(rows=(HEADER, *ROWS), **options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\r\n", **options}).writerows(rows)
    return text.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(content, name="in.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with read_table(path, **options) as table:
            rows = list(table.rows())
            assert len(rows) == len(table)
            return [table.header, *rows]

    return load


FORMS = {
    "plain": saved(),
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "pipes": saved(delimiter="|"),
    "sep line": "sep=;\r\n" + saved(delimiter=";"),
    "sep line after a mark": "\ufeffsep=;\r\n" + saved(delimiter=";"),
    "all quoted after a mark": "\ufeff" + saved(quoting=csv.QUOTE_ALL),
    "utf-16": saved(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": saved().encode("utf-16-le"),
    "windows-1252": saved().encode("cp1252"),
    "mac roman": saved().encode("mac-roman"),
    "lf": saved().replace("\r\n", "\n"),
    "cr": saved().replace("\r\n", "\r"),
    "no final line end": saved().rstrip(),
    "title": "Ticket export\n\n" + saved(),
    "title with a comma": "Tickets, March\n" + saved(delimiter=";"),
    "title that is a column name": "Feedback\n" + saved(),
    "padded title": "Feedback,,\n,,\n" + saved(),
    "export details": "Title,March tickets\nExported,2026-03-01\n\n" + saved(),
    "group names": "Ticket,,Owner\n" + saved(),
    "empty rows": saved([[], HEADER, ROWS[0], [], ["  "], *ROWS[1:], ["", "", ""]]),
    "empty columns": saved([["", *row[:2], "", row[2], ""] for row in (HEADER, *ROWS)]),
    "spaces after separators": "\n".join(
        ", ".join(saved([[cell]]).rstrip() for cell in row) for row in (HEADER, *ROWS)
    ),
}


@pytest.mark.parametrize("columns", [(), ("TEXT",)])
@pytest.mark.parametrize("form", FORMS)
def test_every_saved_form_gives_the_same_table(load, form, columns):
    assert load(FORMS[form], columns=columns) == [HEADER, *ROWS]


@pytest.mark.parametrize("above", ["", "Export\n", "Export,,\n\n", "Von,Anna\nAm,1.3.2026\n\n"])
def test_a_header_with_unfamiliar_names_is_found(load, above):
    rows = [["Nr", "Anliegen", "Kanal"], *[[f"A{n}", "Paket fehlt", "message"] for n in range(4)]]
    assert load(above + saved(rows)) == rows


@pytest.mark.parametrize("above", ["Exported by,Ann\nDate,2026-03-01\n\n", "Report:,Tickets\n"])
def test_export_details_above_two_columns_are_skipped(load, above):
    assert load(above + "id,text\n1,Late\n") == [["id", "text"], ["1", "Late"]]


@pytest.mark.parametrize(
    "text",
    [
        "nr,anliegen\nA,late\n\nB,message\nC,lost\n",
        "id,text\nA,late,comment\nB,lost,comment\n",
        "nr,anliegen,ref\nA,late,n/a\nB,lost,5\nC,lost,6\n",
        "nr,anliegen\r\r\n1,late\r\r\n2,lost\r\r\n",
        "id,text\n1,\n2,\n3,late\n",
        ",text\n0,late\n1,lost\n",
        "nr,anliegen,\nA,late,x\nB,lost,y\n",
        "text\nlate\n\nfeedback\nlost\n",
    ],
)
def test_a_data_row_is_not_taken_for_the_header(load, text):
    assert len(load(text)) == len(text.split())


@pytest.mark.parametrize("name", ["text", "Kundenanliegen"])
@pytest.mark.parametrize(
    "texts",
    [
        ["Hello, world", "Late, again", "Broken, sadly"],
        ["Hi, my parcel is late, again", "No commas", "a; b | c"],
        ['"Express" was slow, sadly', 'A 12" pan'],
    ],
)
def test_one_column_keeps_its_commas_and_quotes(load, name, texts):
    assert load("\n".join([name, *texts])) == [[name], *[[text] for text in texts]]


def test_one_column_may_have_a_title_and_quoted_cells(load):
    assert load('March\n\ntext\n"a,\nb"\nc, d\n') == [["text"], ["a,\nb"], ["c, d"]]


def test_a_survey_may_name_a_column_with_a_sentence(load):
    rows = [["Timestamp", "Tell us what went wrong."], ["2026-03-01", "Late"]]
    assert load(saved(rows)) == rows


def test_ragged_rows_lose_nothing(load):
    assert load("id,text\n1\n2,b,extra,more\n3,c\n") == [
        ["id", "text", "column_3", "column_4"],
        ["1", "", "", ""],
        ["2", "b", "extra", "more"],
        ["3", "c", "", ""],
    ]


def test_quotes_that_belong_to_the_text_stay(load):
    rows = load('id,text\n1,"Express" was slow\n2,a 12" pan\n')
    assert [row[1] for row in rows[1:]] == ['"Express" was slow', 'a 12" pan']


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accents_after_a_long_ascii_start_are_read(load, encoding):
    text = "id,text,team\n" + "1,My parcel is late,a\n" * 20_000 + saved(ROWS)
    assert load(text.encode(encoding))[-3:] == ROWS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Здравствуйте, моя посылка до сих пор не пришла"),
        ("cp1250", "Dzień dobry, przesyłka nie dotarła, proszę o zwrot pieniędzy"),
        ("cp932", "注文した商品がまだ届いていません。確認してください。"),
        ("cp1252", "I paid £42 and it’s not here"),
        ("utf-8", "Ring +1-202-555-0143 or +AGE- ~{ok~}"),
        ("utf-8", "A \x1b[31mred\x1b[0m warning\x00" + " is shown when I pay" * 20),
    ],
)
def test_text_in_other_scripts_is_read(load, encoding, text):
    assert load(saved([["id", "text"], ["1", text]]).encode(encoding))[1] == ["1", text]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\n \n", {}, "is empty"),
        ('id,text\n1,"a\nb"\n2,"secret\n3,c\n', {}, "line 4: a quote"),
        ('id,text\n1,"secret\n2,b\n3,"c, d"\n', {}, "line 2: a quote"),
        ('text\n"secret\nb\n', {}, "line 2: a quote"),
        ('"id,text\n1,secret\n', {}, "line 1: a quote"),
        ("a,b;c\nsecret,2;3\n", {}, "comma and by semicolon.*`separator`"),
        ("posts\nhi,secret\nyo,you\n", {}, 'one column of texts.*`separator="none"`'),
        ("1,My secret parcel is late\n2,So is mine\n", {}, "no header.*`columns`"),
        ("My secret parcel is late.\nSo is mine.\n", {}, "no header"),
        ("```csv\nid,text\n1,secret\n```\n", {}, "code fence"),
        (b"id,text\n1,a\n2,secret\xe9\n", {"encoding": "utf-8"}, "line 3.*`encoding`"),
        (b"\x89PNG\r\n\x1a\n" + bytes(200), {}, "not a text file"),
        ("id,text\n", {"encoding": "klingon"}, "`encoding` klingon is unknown"),
        ("id,text\n", {"separator": "ab"}, "`separator` takes"),
        ("<text>secret</text>", {"name": "in.xml"}, "Save it as CSV"),
    ],
)
def test_bad_input_names_the_file_and_cause_but_no_cell(load, content, options, message):
    with pytest.raises(TableError, match=message) as raised:
        load(content, **options)
    assert "in." in str(raised.value)
    assert "secret" not in str(raised.value)


def test_options_settle_what_is_ambiguous(load):
    assert load("a,b;c\n1,2;3\n", separator="semicolon") == [["a,b", "c"], ["1,2", "3"]]
    assert load("a,b\n1,2\n", separator="none") == [["a,b"], ["1,2"]]
    assert load("2025,2026\n1,2\n", columns=["2026"]) == [["2025", "2026"], ["1", "2"]]
    assert load("text\né\n".encode("mac-roman"), encoding="mac-roman") == [["text"], ["é"]]


def test_large_cells_are_read_up_to_the_limits(load):
    assert len(load("id,text\n1," + "x" * 1_000_000)[1][1]) == 1_000_000
    with pytest.raises(TableError, match=r"line 2.*40,000,000 characters"):
        load("id,text\n1," + "x" * 40_000_001)
    with pytest.raises(TableError, match="20,000 columns"):
        load("id,text\n1,a\n2,b\n" + "x," * 20_001)


def test_a_missing_file_and_an_empty_folder_are_refused(tmp_path):
    with pytest.raises(TableError, match=r"gone\.csv: No such file"):
        read_table(tmp_path / "gone.csv")
    with pytest.raises(TableError, match="holds no files"):
        read_table(tmp_path)


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved().encode("utf-16"))))
    with read_table("-") as table:
        assert list(table.rows()) == list(table.rows()) == ROWS


def test_passes_are_independent_of_each_other_and_of_later_edits(tmp_path):
    path = tmp_path / "in.csv"
    rows = [[str(number), "My parcel is late"] for number in range(30_000)]
    path.write_bytes(saved([["id", "text"], *rows]).encode())
    with read_table(path) as table, ThreadPoolExecutor(3) as pool:
        path.write_text("edited")
        assert list(pool.map(list, [table.rows() for _ in range(3)])) == [rows] * 3


def test_memory_stays_far_below_the_size_of_the_file(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("id,text\n1,a\n")
    read_table(path).close()  # so that imports are not counted
    path.write_text("id,text\n" + f"1,{'late ' * 200}\n" * 20_000)
    tracemalloc.start()
    try:
        with read_table(path) as table:
            assert sum(1 for _ in table.rows()) == 20_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()
