"""Headers find their fields, and every row is kept with its problems."""

import subprocess
import sys
from datetime import date

import pytest
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from coquina.tables import Problem, TableError, read_records


class Contract(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    customer_id: str = Field(alias="Kundennr.")
    start_date: date
    end_date: date | None
    seats: int = Field(default=1, gt=0)

    @field_validator("customer_id")
    @classmethod
    def is_numeric(cls, value):
        if not value.isdecimal():
            raise ValueError(f"{value} is no id")
        return value

    @model_validator(mode="after")
    def ends_after_start(self):
        if self.end_date and self.end_date < self.start_date:
            raise ValueError("ends too early")
        return self


HEADER = "Customer ID,START-DATE,end date:,Seats\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "contracts.csv"
        path.write_text(text, encoding="utf-8")
        with read_records(path, Contract) as records:
            return list(records)

    return read


def test_headers_match_by_alias_below_a_title(read):
    [record] = read("Contracts\n\nNote;KUNDENNR;Start Date;End_Date\nhi;007;2024-01-05;\n")
    expected = {"customer_id": "007", "start_date": date(2024, 1, 5), "end_date": None, "seats": 1}
    assert record.value.model_dump() == record.fields == expected
    assert record.cells == ("hi", "007", "2024-01-05", "")


def test_a_missing_column_is_named_with_a_suggestion(read):
    with pytest.raises(TableError, match=r'"start_date" \(did you mean "Strat date"\?\)'):
        read("customer_id,Strat date,end_date\n1,2024-01-05,\n")


def test_two_columns_for_one_field_are_named(read):
    with pytest.raises(TableError, match='"customer_id": "customer id", "Kundennr"'):
        read("customer id,Kundennr,start_date,end_date\n1,2,2024-01-05,\n")


def test_open_ended_differs_from_blank(read):
    running, blank = read(HEADER + "1,2024-01-05,Ongoing,\n2,2024-01-05,,\n")
    assert running.value.end_date is blank.value.end_date is None
    assert (running.open_ended, blank.open_ended) == ({"end_date"}, set())


def test_bad_rows_keep_their_place_and_their_good_fields(read):
    records = read(
        HEADER + "1,2024-02-31,2025-01-05,\n"
        "2,2024-01-05,9999-12-31,0\n"
        "3,2024-01-05,2023-01-05,4\n"
        "4,2024-01-05,,1,200\n"
        ",2024-01-05,,4\n"
        "6,2024-01-05,,4\n"
    )
    assert [record.problems for record in records] == [
        (Problem("start_date", "impossible_date"),),
        (Problem("end_date", "sentinel_date"), Problem("seats", "greater_than")),
        (Problem(None, "value_error"),),
        (Problem(None, "extra_cells"),),
        (Problem("customer_id", "blank"),),
        (),
    ]
    assert [record.row for record in records] == [1, 2, 3, 4, 5, 6]
    assert [record.value is None for record in records] == [True] * 5 + [False]
    assert records[0].fields == {"customer_id": "1", "end_date": date(2025, 1, 5), "seats": 1}


def test_no_repr_shows_a_cell(read):
    records = read(HEADER + "4711,2024-01-05,,\nMarguerite,2024-01-05,Marguerite,\n")
    assert {problem.field for problem in records[1].problems} == {"customer_id", "end_date"}
    assert not any(cell in repr(records) for cell in ("4711", "Marguerite", "2024"))


def test_importing_tables_does_not_import_pydantic():
    code = "import sys, coquina.tables; print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
