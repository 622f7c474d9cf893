"""Choosing columns, and naming ours."""

import pytest

from coquina.tables import TableError, added_names, printable, read_table

PROSE = "my parcel has still not arrived"


@pytest.fixture
def table_of(tmp_path):
    def table_of(text):
        path = tmp_path / "in.csv"
        path.write_text(text, encoding="utf-8")
        return read_table(path)

    return table_of


def test_a_column_is_found_whatever_its_case_and_spaces(table_of):
    with table_of("ID,Ticket\xa0 Text \n1,a\n") as table:
        assert [table.column("id"), table.column("ticket_text")] == [0, 1]


def test_an_exact_name_wins_and_a_loose_one_is_ambiguous(table_of):
    with table_of("Text,text\na,b\n") as table:
        assert table.column("text") == 1
        with pytest.raises(TableError, match='2 columns called "TEXT"'):
            table.column("TEXT")


def test_a_missing_column_lists_names_but_no_data_or_control_characters(table_of):
    with (
        table_of("text,a\x1b[2Jb,ann@example.com\n" + f"{PROSE},2,3\n" * 9) as table,
        pytest.raises(TableError) as raised,
    ):
        table.column("body")
    assert str(raised.value).endswith(r'Its columns are "text", "a\x1b[2Jb", column 3.')


@pytest.mark.parametrize(
    "text",
    [
        f"id,Text,reply\n1,late,{PROSE}\n",
        f"customer,anliegen,created\nAnn Marie Lee,{PROSE},31 Jan 2026 10:00\n",
        "id,message,team\n1,late,a\n",
        "id,内容\n1,注文した商品がまだ届いていません\n",
        "id,text\n",
    ],
)
def test_the_obvious_text_column_is_chosen(table_of, text):
    with table_of(text) as table:
        assert table.text_column() == 1


def test_two_text_columns_are_listed(table_of):
    with (
        table_of(f"id,subject,body\n1,Late,{PROSE}\n") as table,
        pytest.raises(TableError, match=r'`column` from "subject", "body"\.'),
    ):
        table.text_column()


def test_added_names_never_collide():
    assert added_names(["Label ", "STATUS", "coquina_status"], ["label", "status", "note"]) == [
        "coquina_label",
        "coquina_coquina_status",
        "note",
    ]


def test_printable_spells_out_controls_and_keeps_other_text():
    assert printable("é 荐\x1b[0m\r\n\x9b\u202e") == r"é 荐\x1b[0m\r\n\x9b\u202e"
