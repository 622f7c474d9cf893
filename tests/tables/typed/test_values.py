"""Cells as people type them become the right value, or a problem of the right kind."""

import csv
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AwareDatetime, create_model

from coquina.tables import TableError, read_records

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
days = st.dates(date(1950, 1, 1), date(2049, 12, 31))


class Stage(Enum):
    IN_PROGRESS = "in progress"
    WAITING = "pending"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Each cell's value, or the kind of its problem."""
    path = tmp_path_factory.mktemp("typed") / "cells.csv"

    def read(kind, *cells, **options):
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("id", "cell"), *enumerate(cells)])
        model = create_model("Row", id=int, cell=kind)
        with read_records(path, model, encoding="utf-8", separator=",", **options) as records:
            return [r.value.cell if r else r.problems[0].kind for r in records]

    return read


def test_spellings_of_a_date(read):
    cells = (
        "2024-03-15|2024/3/15|20240315|45366|45366.0|15/03/24|15.3.2024|15-Mar-24|15MAR2024|"
        "Friday, March 15th, 2024|the 15th of March '24|15. März 2024|15 de marzo de 2024|"
        "vendredi 15 mars 2024|15 marca 2024 r.|2024年3月15日|2024-03-15T23:30:00-05:00"
    )
    assert set(read(date, *cells.split("|"))) == {date(2024, 3, 15)}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("3/15/2024 12:05 AM", "2024-03-15T00:05:00"),
        ("March 15, 2024 at 2 p.m.", "2024-03-15T14:00:00"),
        ("15 mars 2024 à 14h30", "2024-03-15T14:30:00"),
        ("15.03.2024, 14:30 Uhr MEZ", "2024-03-15T14:30:00+01:00"),
        ("Fri, 15 Mar 2024 14:30:00 -0530", "2024-03-15T14:30:00-05:30"),
        ("Fri Mar 15 14:30:00 UTC 2024", "2024-03-15T14:30:00+00:00"),
        ("20240315T143000Z", "2024-03-15T14:30:00+00:00"),
        ("1710513000", "2024-03-15T14:30:00+00:00"),
        ("45366,604166667", "2024-03-15T14:30:00"),
    ],
)
def test_times_and_zones(read, cell, expected):
    assert read(datetime, cell)[0].isoformat() == expected


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        (date, "31/02/2024|2023-02-29|31 April 2024|0224-03-15", "impossible_date"),
        (date, "1900-01-01|30.12.1899|0000-00-00|12/31/9999|1/0/1900|0|2958465", "sentinel_date"),
        (datetime, "1970-01-01T00:00:00Z|0001-01-01 00:00:00", "sentinel_date"),
        (date, "March 2024|2024|03/2024", "incomplete_date"),
        (datetime, "soon|1 jui 2024|2024-03-15 10:00 CST|7", "not_a_date"),
        (datetime, "2024-03-15 25:00|2024-03-15 13:00 am", "impossible_time"),
        (date, "1970-01-01", date(1970, 1, 1)),
        (date, "ongoing|T.B.D.", "open_ended"),
        (datetime, "2024-03-15 09:00-11:00", "not_a_time"),
        (time, "14:30|2:30 PM", time(14, 30)),
        (Decimal, "$1,234.50|1 234.5 USD|1'234.50|+1234.5|1.2345E3", Decimal("1234.5")),
        (float, "-1.234,5 €|(1.234,50)|1234,5-|−1\u202f234,5|€ -1234,5", -1234.5),
        (float, "12%|0.120", 0.12),
        (int, "12,34,567|1,234,567.00", 1234567),
        (float, "1,23,4|12 34|12€50|1-2|5k|inf|--5", "not_a_number"),
        (int, "1.5", "not_a_whole_number"),
        (int, "1.23457E+15", "rounded_number"),
        (bool, "Yes|JA|x|Sí", True),
        (bool, "no|Nein|0|FALSCH", False),
        (bool, "maybe", "not_a_boolean"),
        (Stage, "In-Progress|IN_PROGRESS| in progress ", Stage.IN_PROGRESS),
        (Stage | None, "Pending|waiting", Stage.WAITING),
        (Literal["A", "A-"], "a-", "A-"),
        (Literal["mb", "MB"], "Mb|gb", "not_a_choice"),
        (list[int], "[1, 2]", [1, 2]),
        (int | None, "|NULL|-|n/a", None),
        (str, "007", "007"),
        (str | None, "n/a", "n/a"),
    ],
)
def test_cells(read, kind, cells, expected):
    cells = cells.split("|")
    assert read(kind, *cells) == [expected] * len(cells)


def test_the_last_row_can_decide_for_the_first(read):
    assert read(date, *["01/02/2024"] * 3000, "01/25/2024")[0] == date(2024, 1, 2)
    assert read(date, "01/02/2024", "25/01/2024")[0] == date(2024, 2, 1)
    assert read(float, "1.234", "7,5") == [1234, 7.5]
    assert read(float, "1.234", "7.5") == [1.234, 7.5]


@pytest.mark.parametrize(
    ("kind", "cells", "message"),
    [
        (date, ["03/03/2024", "01/02/2024", "31/02/2024"], "row 2 could.*day_first="),
        (date, ["24-03-15"], "row 1 could.*day_first="),
        (date, ["01/25/2024", "25/01/2024"], "row 2 has the day.*row 1 has the month.*day_first="),
        (int, ["12", "1.234"], "row 2 could.*decimal="),
        (float, ["1,5", "1.5"], "row 1 has a decimal comma.*row 2.*decimal="),
    ],
)
def test_an_undecided_or_mixed_column_is_an_error(read, kind, cells, message):
    with pytest.raises(TableError, match=f'"cell": data {message}') as raised:
        read(kind, *cells)
    assert not any(cell in str(raised.value) for cell in cells)


def test_options_decide_and_flag_what_does_not_fit(read):
    dates = read(date, "01/02/2024", "01/25/2024", day_first=True)
    assert dates == [date(2024, 2, 1), "impossible_date"]
    assert read(float, "1.234", "1.5", decimal={"cell": ","}) == [1234, "not_a_number"]
    with pytest.raises(ValueError, match="decimal="):
        read(float, "1", decimal={"misspelt": ","})


@seeded
@given(
    st.lists(days, max_size=8), st.sampled_from(["%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%b %d %Y"])
)
def test_a_column_of_dates_comes_back(read, dates, form):
    dates = [*dates, date(2024, 3, 25)]
    assert read(date, *(day.strftime(form) for day in dates)) == dates


@seeded
@given(st.datetimes(datetime(1971, 1, 1), datetime(2090, 1, 1)), st.integers(-720, 840))
def test_iso_times_come_back(read, moment, minutes):
    text = moment.replace(tzinfo=timezone(timedelta(minutes=minutes))).isoformat()
    assert read(AwareDatetime, text)[0].isoformat() == text


@seeded
@given(st.decimals(-(10**12), 10**12, places=3), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_number_is_read_rightly_or_refused(read, number, marks):
    text = f"{number:,}".translate(str.maketrans(",.", marks))
    assert read(Decimal, text, decimal=marks[1]) == [number]
    if 1 <= abs(number) < 1000:
        with pytest.raises(TableError, match="decimal="):
            read(Decimal, text)
    else:
        assert read(Decimal, text) == [number]


@seeded
@given(st.lists(st.text("0123456789٣²/-.,: +()%€etzapm", max_size=24), min_size=30, max_size=30))
def test_no_cell_loses_its_row(read, cells):
    for kind in (datetime, time, int, float):
        assert len(read(kind, *cells, day_first=True, decimal=",")) == len(cells)
