"""Output is whole or absent, gives the input back untouched, and adds no formula."""

import csv
import io
import os
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coquina.tables import TableError, read_table, write_table
from coquina.tables.target import write_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("id,text\n007,=1+1\n")
    return path


def label(source, target, added="ok", **options):
    with (
        read_table(source, **options) as table,
        write_table(target, [*table.header, "label"], like=table) as writer,
    ):
        for row in table.rows():
            writer.write(row, [added])


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        (b"id,text\n1,a", "out.csv", "id,text,label\r\n1,a,ok\r\n"),
        ("id|text\n1|é".encode(), "out.csv", "id,text,label\r\n1,é,ok\r\n"),
        (b"id;text\n1;a", "out.csv", "id;text;label\r\n1;a;ok\r\n"),
        (b"id;text\n1;a", "out.TSV", "id\ttext\tlabel\r\n1\ta\tok\r\n"),
        ("text\né".encode("utf-8-sig"), "out.csv", "\ufefftext,label\r\né,ok\r\n"),
        ("text\né".encode("utf-16"), "out.csv", "\ufefftext,label\r\né,ok\r\n"),
        ("text\nun café".encode("cp1252"), "out.csv", "\ufefftext,label\r\nun café,ok\r\n"),
    ],
)
def test_the_output_opens_where_the_input_did(source, content, name, expected):
    source.write_bytes(content)
    label(source, source.with_name(name))
    assert source.with_name(name).read_bytes().decode() == expected


@pytest.mark.parametrize("added", ["=A1", "+A1", "-1+A1", "@SUM(A1)", " =A1", "\t=A1", "＝A1"])
def test_only_added_cells_are_kept_from_being_formulas(source, capsys, added):
    label(source, "-", added)
    assert capsys.readouterr().out.splitlines()[1] == f"007,=1+1,'{added}"


def test_a_negative_number_stays_a_number(source, capsys):
    label(source, "-", "-1")
    assert capsys.readouterr().out.splitlines()[1] == "007,=1+1,-1"


def test_a_terminal_gets_no_raw_control_characters(source, monkeypatch):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    terminal = Terminal()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(terminal))
    source.write_text("text\n\x1b[2J\n")
    label(source, "-", encoding="utf-8")
    assert terminal.getvalue() == b"text,label\r\n\\x1b[2J,ok\r\n"


def test_an_interrupted_write_leaves_the_old_output_and_nothing_else(source, tmp_path):
    target = tmp_path / "out.csv"
    target.write_text("old")
    with (
        read_table(source) as table,
        pytest.raises(KeyboardInterrupt),
        write_table(target, table.header, like=table) as writer,
    ):
        writer.write(["1", "a"])
        raise KeyboardInterrupt
    assert target.read_text() == "old"
    assert set(tmp_path.iterdir()) == {source, target}


@posix_only
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("in.csv", "is the input"),
        ("soft.csv", "is the input"),
        ("hard.csv", "is the input"),
        ("gone/out.csv", "folder does not exist"),
        (".", "is a folder"),
        ("out.xls", r"Name a \.csv"),
    ],
)
def test_a_bad_target_is_refused_at_entry(source, tmp_path, name, message):
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    with (
        read_table(source) as table,
        pytest.raises(TableError, match=message),
        write_table(tmp_path / name, table.header, like=table),
    ):
        pytest.fail("The block was entered.")


@posix_only
def test_a_private_input_gives_a_private_output(source, tmp_path):
    source.chmod(0o600)
    label(source, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600


@posix_only
def test_a_named_pipe_is_written_to_and_not_replaced(source, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        label(source, pipe)
        assert reader.read() == b"id,text,label\r\n007,=1+1,ok\r\n"


CELLS = st.text(st.sampled_from(",;\t|\"' \r\n=0aé荐") | st.characters(codec="utf-8"), max_size=12)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    rows=st.lists(st.lists(CELLS, min_size=3, max_size=3), max_size=6),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_cells_come_back_untouched(tmp_path_factory, rows, separator, encoding):
    folder = tmp_path_factory.mktemp("trip")
    with (folder / "in.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["id", "text", "team"], *rows])

    label(folder / "in.csv", folder / "out.csv", encoding=encoding)

    with (folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *written = csv.reader(file, delimiter=";" if separator == ";" else ",")
    assert header == ["id", "text", "team", "label"]
    assert written == [[*row, "ok"] for row in rows if "".join(row).strip()]


def test_a_taken_name_is_replaced_only_on_request(tmp_path):
    path = tmp_path / "note"
    write_atomically(path, b"first", overwrite=False)

    with pytest.raises(FileExistsError):
        write_atomically(path, b"second", overwrite=False)
    assert path.read_bytes() == b"first"

    write_atomically(path, io.BytesIO(b"third"))
    assert path.read_bytes() == b"third"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_new_file_is_private_and_a_replaced_one_keeps_its_permissions(tmp_path):
    path = tmp_path / "note"
    write_atomically(path, b"first")
    assert path.stat().st_mode & 0o777 == 0o600

    path.chmod(0o664)
    write_atomically(path, b"second")
    assert path.stat().st_mode & 0o777 == 0o664
