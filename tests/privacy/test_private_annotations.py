"""A `Private` marker is honoured wherever it can be reached, and never silently missed."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Annotated, Generic, Literal, NamedTuple, TypedDict, TypeVar

import pytest
from pydantic import BaseModel, computed_field

from coquina_privacy import Masker, Private

if TYPE_CHECKING:
    from collections.abc import Sequence
    from decimal import Decimal

    from not_installed import Colour

    Hidden = Annotated[str, Private("CODE")]

pytestmark = pytest.mark.usefixtures("without_tagger")

T = TypeVar("T")
Code = Annotated[str, Private("CODE")]


class Row(TypedDict):
    code: Code


class Wrapped(TypedDict, Generic[T]):
    inner: T


class Pair(NamedTuple):
    topic: str
    code: Code


@dataclass
class Box(Generic[T]):
    content: list[T]


class CodeBox(Box[Code]):
    pass


@dataclass
class Shelf:
    box: Box[Code] | None = None
    row: Box[Row] | None = None
    codes: Sequence[Code] = ()


class Computed(BaseModel):
    @computed_field
    @property
    def code(self) -> Code:
        return "teal"


class Guarded(BaseModel):
    _code: Code = "teal"


@dataclass
class WithProperty:
    @property
    def code(self) -> Code:
        return "teal"


@pytest.mark.parametrize(
    ("item", "annotation"),
    [
        ({"code": "teal"}, Row),
        ([{"code": "teal"}], list[Row]),
        ({"inner": "teal"}, Wrapped[Code]),
        (("plain", "teal"), Pair),
        ("teal", Code),
        (Pair("plain", "teal"), None),
        (Box[Code](["teal"]), None),
        (CodeBox(["teal"]), None),
        (Shelf(box=Box(["teal"])), None),
        (Shelf(row=Box([{"code": "teal"}])), None),
        (Shelf(codes=["teal"]), None),
        (Computed(), None),
        (Guarded(), None),
        (WithProperty(), None),
    ],
)
def test_a_marker_is_reached(item: object, annotation: object) -> None:
    session = Masker().session()
    session.declare(item, annotation)
    assert session.mask("plain teal") == "plain [CODE_1]"


def test_a_marker_that_cannot_be_read_stops_the_masking() -> None:
    Local = Annotated[str, Private("CODE")]
    Several = list[Code]

    class LocalRow(TypedDict):
        code: Code

    @dataclass
    class A:
        value: Local

    @dataclass
    class B:
        value: Several | None

    @dataclass
    class C:
        value: LocalRow

    @dataclass
    class D:
        value: Hidden

    for cls in (A, B, C, D):
        with pytest.raises(TypeError, match=r"\.value, which may be marked Private"):
            Masker().session().declare(cls("teal"))


def test_ordinary_annotations_need_not_resolve() -> None:
    Size = Literal["small", "large"]

    @dataclass
    class Order:
        code: Code
        size: Size = "small"
        price: Decimal | None = None
        colour: Colour[int] | None = None

    session = Masker().session()
    session.declare(Order("teal"))

    assert session.mask("small teal") == "small [CODE_1]"


@pytest.mark.parametrize(
    "written",
    [
        "9 March 1988",
        "March 9th, 1988",
        "09/03/1988",
        "3/9/88",
        "9. März 1988",
        "19880309",
        "9 Mar",
    ],
)
def test_a_declared_date_is_hidden_however_it_is_written(written: str) -> None:
    session = Masker().session()
    session.declare(date(1988, 3, 9), Annotated[date, Private("DAY")])
    assert session.mask(f"{written}, not 10 March 1988") == "[DAY_1], not 10 March 1988"
