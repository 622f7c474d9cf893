"""Unnamed columns, and values that a format stores with a type."""

from decimal import Decimal

import pandas as pd
import pytest
from pydantic import BaseModel

from coquina.tables import read_records, read_table

LONG = "The seam on the cushion has split after one wash."


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (["", "Ticket"], [["SUP-1", "Feedback"], ["SUP-2", "Thanks"]]),
        (["", "", "text"], [["Question", "Feedback", LONG], ["Incident", "Chat", LONG]]),
        (
            ["Ref", "Art", "Kanal", ""],
            [["A-1", "Question", "Text", "vip"]] * 2 + [["A-2", "a", "b", "c"]],
        ),
    ],
)
def test_an_unnamed_column_does_not_make_a_ticket_the_header(tmp_path, name, header, rows):
    frame = pd.DataFrame(rows, columns=header)
    (frame.to_csv if name == "in.csv" else frame.to_excel)(tmp_path / name, index=False)
    with read_table(tmp_path / name) as table:
        assert list(table.rows()) == rows


def test_text_stored_as_bytes_reads_as_text_so_that_it_can_be_masked(tmp_path):
    pytest.importorskip("pyarrow")
    pd.DataFrame({"text": ["Søren".encode(), b"\xff\x00"]}).to_parquet(tmp_path / "in.parquet")
    with read_table(tmp_path / "in.parquet") as table:
        assert list(table.rows()) == [["Søren"], ["/wA="]]


class Fee(BaseModel):
    fee: Decimal


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("name", ["in.json", "in.xlsx"])
def test_a_stored_number_has_one_meaning(tmp_path, name, decimal):
    frame = pd.DataFrame({"id": [1, 2, 3], "fee": [1.234, "7,5", 0.5]})
    if name == "in.json":
        frame.to_json(tmp_path / name, orient="records")
    else:
        frame.to_excel(tmp_path / name, index=False)
    with read_records(tmp_path / name, Fee, decimal=decimal) as records:
        assert [str(record.value.fee) for record in records] == ["1.234", "7.5", "0.5"]


def test_a_header_that_reads_like_data_is_found_by_a_column(tmp_path):
    (tmp_path / "in.csv").write_text("Report,Sales\nRegion,2023,2024\nNorth,1,2\nSouth,3,4\n")
    with read_table(tmp_path / "in.csv", columns=["region"]) as table:
        assert table.header == ["Region", "2023", "2024"]
