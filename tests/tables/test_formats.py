"""JSON, Parquet and plain lines, and trips between all the formats."""

import io
import json
import re
import subprocess
import sys
import tracemalloc
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coquina.tables import TableError, default_output, read_labels, read_table, write_table

quick = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load(path, **options):
    with read_table(path, **options) as table:
        return [table.header, *table.rows()]


def copy(source, target, edit=list):
    with read_table(source) as table, write_table(target, table.header, like=table) as writer:
        for row in table.rows():
            writer.write(edit(row))
    return target


@pytest.mark.parametrize("name", ["in.json", "in.jsonl", "in.txt", "-"])
@pytest.mark.parametrize(
    "content",
    [
        '[{"id": 1, "text": "é"}, {"text": "b", "id": 2}]',
        '\ufeff{"id": 1, "text": "é"}\r\n\r\n{"id": 2, "text": "b"}',
        '{\n "id": 1,\n "text": "é"\n}\n{\n "id": 2,\n "text": "b"\n}\n',
        '[{"id": 1, "text": "é"},\n{"id": 2, "text": "b"}]'.encode("utf-16"),
        '{\n"count": 2, "tickets": [{"id": 1, "text": "é"}, {"id": 2, "text": "b"}]}',
    ],
)
def test_json_is_told_by_its_content(tmp_path, monkeypatch, name, content):
    path = saved(tmp_path / name, content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert load("-" if name == "-" else path) == [["id", "text"], ["1", "é"], ["2", "b"]]


def test_json_lines_come_back_as_written(tmp_path):
    content = (
        '{"text": "a", "id": 1234567890123456789012345, "n": 1.10, "o": {"k": [1e400, null]}}\n'
        '{}\n{"text": null, "late": true}\n{"text": "", "id": "007"}\n'
    )
    assert copy(saved(tmp_path / "a.jsonl", content), tmp_path / "b.jsonl").read_text() == content


def test_the_object_around_the_records_is_kept(tmp_path):
    export = {"page": 1, "tickets": [{"text": "a"}], "users": [{"id": 2}], "next": None}
    path = saved(tmp_path / "a.json", json.dumps(export))
    with pytest.raises(TableError, match=r'`sheet`.*"tickets", "users"'):
        load(path)
    assert load(path, sheet="users") == [["id"], ["2"]]
    del export["users"]
    saved(path, json.dumps(export))
    assert json.loads(copy(path, tmp_path / "b.json").read_text()) == export


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "secret', "line 2.*not valid JSON"),
        ("a.json", '[{"text": "secret", "text": "b"}]', "same key twice"),
        ("a.json", '[{"a": ' + "[" * 200 + "]" * 200 + "}]", "100 levels"),
        pytest.param("a.json", "[" * 100_000, "100 levels", id="very deep"),
        ("a.json", '[["secret"]]', "record 1 is neither"),
        ("a.json", '{"text": {"0": "secret"}}', "no list of records"),
        ("a.json", "id,text\n1,secret", "not valid JSON"),
        ("a.json", " ", "is empty"),
        ("a.txt", "\n\n", "is empty"),
        ("a.csv", '[{"text": "secret"}]', "seems to be JSON"),
        ("a.parquet", "secret", "not Parquet|coquina.parquet"),
    ],
)
def test_bad_input_names_the_cause_but_no_value(tmp_path, name, content, message):
    with pytest.raises(TableError, match=message) as raised:
        load(saved(tmp_path / name, content))
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "lines",
    [
        ["late parcel", "refund please"],
        ["Hi, my parcel is late", "Hello, refund please", "Thanks, all good"],
        ['"Express" was slow', '"unclosed', "  indented"],
        ["[urgent] late", "1,200 is too much"],
    ],
)
def test_text_with_one_item_a_line_has_no_header(tmp_path, lines):
    path = saved(tmp_path / "in.txt", "\r\n\r\n".join(lines))
    assert load(path) == [["text"], *([line] for line in lines)]


def test_a_txt_that_is_a_table_is_read_as_one(tmp_path):
    path = saved(tmp_path / "in.txt", 'Nr\tAnliegen\r\n007\t"a\nb"\r\n'.encode("utf-16"))
    assert load(path) == [["Nr", "Anliegen"], ["007", "a\nb"]]


def test_in_one_column_a_quoted_empty_cell_is_a_row_and_a_blank_line_is_not(tmp_path):
    assert load(saved(tmp_path / "in.csv", 'text\na\n""\n\nb\n')) == [["text"], ["a"], [""], ["b"]]


def test_repeated_column_names_lose_nothing_in_json(tmp_path):
    target = copy(saved(tmp_path / "a.csv", "text,note,note\na,b,c"), tmp_path / "b.jsonl")
    assert json.loads(target.read_text()) == {"text": "a", "note": "b", "note_2": "c"}


def test_labels_may_be_json_records(tmp_path):
    path = saved(tmp_path / "l.json", '[{"label": "no", "description": "x"}, {"label": "007"}]')
    assert read_labels(str(path)) == {"no": "x", "007": ""}


def test_parquet_keeps_its_schema_and_values(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    original = arrow.table(
        {
            "text": ["a", None, ""],
            "id": arrow.array([2**64 - 1, None, 0], arrow.uint64()),
            "price": [Decimal("1.10"), None, Decimal("2.00")],
            "share": arrow.array([0.1, None, float("inf")], arrow.float32()),
            "day": [date(2026, 3, 1), None, None],
            "at": [datetime(2026, 3, 1, tzinfo=UTC), None, None],
            "fine": arrow.array([1_700_000_000_000_000_001, None, 5000], arrow.timestamp("ns")),
            "tags": [[{"k": 1}], None, []],
            "map": arrow.array([[("k", 1)], None, []], arrow.map_(arrow.string(), arrow.int8())),
            "team": arrow.array(["x", None, "x"]).dictionary_encode(),
            "raw": [b"\xff", None, b""],
        }
    )
    source = tmp_path / "a.parquet"
    parquet.write_table(original, source)
    assert parquet.read_table(copy(source, tmp_path / "b.parquet")) == parquet.read_table(source)


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(TableError, match=r"pip install 'coquina\[parquet\]'"):
        copy(saved(tmp_path / "a.csv", "text\na"), tmp_path / "b.parquet")


def convert(source, suffix):
    if suffix == ".parquet":
        pytest.importorskip("pyarrow")
    return copy(source, source.with_name(f"converted{suffix}"))


@pytest.mark.parametrize("suffix", [".xlsx", ".json", ".jsonl", ".parquet"])
def test_a_replaced_cell_is_written_as_text(tmp_path, suffix):
    source = convert(saved(tmp_path / "a.jsonl", '{"text": "a", "phone": 5550143}'), suffix)
    target = copy(source, tmp_path / f"b{suffix}", lambda row: [row[0], "12"])
    assert json.loads(copy(source, tmp_path / "c.json").read_text())[0]["phone"] == 5550143
    assert json.loads(copy(target, tmp_path / "c.json").read_text())[0]["phone"] == "12"


PIECES = st.sampled_from(
    [*'=<&"\r\n\t \x00\x1b0', "_x000D_", "_x005F_", "007", "a & b", "@A(", "-1|"]
)
TEXTS = st.lists(PIECES | st.characters(codec="utf-8"), max_size=6).map("".join)
# An equals sign, or another sign before a function call or a pipe.
FORMULA = re.compile(r"[\s\0]*(=|[-+@].*([A-Za-z]\s*\(|\|))", re.DOTALL)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize("suffix", [".xlsx", ".json", ".jsonl", ".parquet", ".tsv"])
@quick
@given(texts=st.lists(TEXTS, min_size=1, max_size=5))
def test_any_text_survives_each_format(tmp_path_factory, suffix, texts):
    records = [{"id": f"00{number}", "text": text} for number, text in enumerate(texts)]
    source = saved(tmp_path_factory.mktemp("trip") / "a.json", json.dumps(records))
    if suffix == ".tsv":
        for record in records:
            record["text"] = "'" * bool(FORMULA.match(record["text"])) + record["text"]
    rows = load(convert(source, suffix), encoding="utf-8")[1:]
    assert rows == [list(record.values()) for record in records]


def test_text_from_another_format_does_not_become_a_formula_in_csv(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "-1+cmd|x", "+44 (0)20 7946", "- a point"]
    source = saved(tmp_path / "a.json", json.dumps([{"text": text} for text in texts]))
    written = [text for (text,) in load(convert(source, ".csv"))[1:]]
    assert written == [*(f"'{text}" for text in texts[:3]), *texts[3:]]


@quick
@given(records=st.lists(st.dictionaries(TEXTS, VALUES, max_size=3), max_size=4))
def test_any_json_records_come_back(tmp_path_factory, records):
    source = saved(tmp_path_factory.mktemp("trip") / "a.json", json.dumps(records))
    written = json.loads(convert(source, ".json").read_bytes())
    assert json.dumps(written, sort_keys=True) == json.dumps(records, sort_keys=True)


def test_json_lines_are_copied_with_flat_memory(tmp_path):
    line = json.dumps({"id": 1, "text": "late " * 400}) + "\n"
    copy(saved(tmp_path / "a.jsonl", line), tmp_path / "b.jsonl")  # so imports are not counted
    source = saved(tmp_path / "a.jsonl", line * 5000)
    tracemalloc.start()
    try:
        copy(source, tmp_path / "b.jsonl")
        assert tracemalloc.get_traced_memory()[1] < source.stat().st_size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("given_suffix", "written"),
    [(".XLSX", ".xlsx"), (".ods", ".xlsx"), (".jsonl", ".jsonl"), (".txt", ".csv")],
)
def test_the_default_output_has_the_format_of_the_input(given_suffix, written):
    assert default_output(f"a{given_suffix}") == f"a.labelled{written}"


def test_the_default_output_of_a_folder_is_beside_it(tmp_path):
    assert default_output(f"{tmp_path}/") == f"{tmp_path}.labelled.csv"


@pytest.mark.parametrize(("name", "module"), [("a.csv", "delimited"), ("a.jsonl", "json_rows")])
def test_only_the_format_of_the_file_is_imported(tmp_path, name, module):
    path = saved(tmp_path / name, "text\nhello\n" if module == "delimited" else '{"text": "a"}\n')
    code = (
        "import sys; from coquina.tables.formats import FORMATS, read_table\n"
        "read_table(sys.argv[1]).close()\n"
        "print(*[f.module for f in FORMATS if f'coquina.tables.{f.module}' in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == module
