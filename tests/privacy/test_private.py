"""Declared values and structured items."""

import json
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, NamedTuple, TypedDict

import pytest
from pydantic import BaseModel, SecretStr

from coquina_privacy import Masker, Private

Name = Annotated[str, Private("PERSON")]


@dataclass
class Contact:
    name: Name
    friends: "list[Contact]" = field(default_factory=list)


class Row(TypedDict):
    name: Name


class Pair(NamedTuple):
    topic: str
    name: Name


class Ticket(BaseModel):
    body: str = ""
    owner: Name | None = None
    copied: list[Name] = []
    roles: dict[str, Name] = {}
    contact: Contact | None = None
    aliases: Annotated[list[str], Private("PERSON")] = []
    password: Annotated[SecretStr | None, Private("SECRET")] = None


def masked_after(item: object, text: str, masker: Masker | None = None) -> str:
    session = (masker or Masker()).session()
    session.declare(item)
    return session.mask(text)


@pytest.mark.parametrize(
    "item",
    [
        Ticket(owner="Ilse Varga"),
        Ticket(copied=["Ilse Varga"]),
        Ticket(roles={"boss": "Ilse Varga"}),
        Ticket(aliases=["Ilse Varga"]),
        Ticket(contact=Contact("Bo", [Contact("Ilse Varga")])),
        {"rows": [Contact("Ilse Varga")]},
        SimpleNamespace(contact=Contact("Ilse Varga")),
        Pair("boss", "Ilse Varga"),
    ],
)
def test_a_private_name_is_hidden_whole_and_by_word(item: object) -> None:
    masked = masked_after(item, "boss ILSE VARGA, or ms varga")
    assert masked == "boss [PERSON_1], or ms [PERSON_2]"


def test_local_classes_typed_dicts_and_cycles_are_read() -> None:
    @dataclass
    class Node:
        row: Row
        name: "Annotated[str, Private('PERSON')]"
        parent: "Node | None" = None

    node = Node({"name": "Ilse"}, "Varga")
    node.parent = node

    assert masked_after(node, "Ilse, Varga") == "[PERSON_1], [PERSON_2]"


@pytest.mark.parametrize("write", [json.dumps, repr, ascii, lambda v: json.dumps(json.dumps(v))])
@pytest.mark.parametrize("secret", ['zé"q\\tz\nq', "zq\\u0041zq", "zq%41😀'zq", "zq\x07zq"])
def test_an_escaped_private_value_is_hidden(write, secret: str) -> None:
    masked = masked_after(Ticket(password=SecretStr(secret)), write(secret))
    assert masked.strip("\"'\\") == "[SECRET_1]"


def test_declared_values_override_keep_and_allow() -> None:
    masker = Masker(keep=["Hudson"], allow=["PERSON"])
    assert masked_after(Contact("Hudson"), "Hudson", masker) == "[PERSON_1]"


def test_private_numbers_and_dates_become_placeholders() -> None:
    class Patient(BaseModel):
        number: Annotated[int, Private("ID")] = 4471
        weight: Annotated[float, Private("WEIGHT")] = 71.5
        debt: Annotated[Decimal, Private("SUM")] = Decimal("12.30")
        born: Annotated[date, Private("BORN")] = date(1988, 3, 9)
        seen: Annotated[datetime, Private("SEEN")] = datetime(2026, 1, 2, 3, 4, tzinfo=UTC)
        note: str = "file 4471"
        others: list[float] = [4471.25, 44710]

    session = Masker().session()
    session.declare(Patient())

    assert session.mask_data(Patient().model_dump(mode="json")) == {
        "number": "[ID_1]",
        "weight": "[WEIGHT_1]",
        "debt": "[SUM_1]",
        "born": "[BORN_1]",
        "seen": "[SEEN_1]",
        "note": "file [ID_1]",
        "others": [4471.25, 44710],
    }


def test_only_card_shaped_numbers_are_masked_undeclared() -> None:
    harmless = [1801234567890, 5368709120, 0.5555555555554444, True, None]
    assert Masker().session().mask_data([5555555555554444, *harmless]) == ["[CARD_1]", *harmless]


def test_a_value_found_in_a_later_field_is_masked_in_an_earlier_one() -> None:
    masked = Masker().session().mask_data({"a": "5550111", "n": 5550111, "b": "call 5550111"})
    assert masked == {"a": "[PHONE_1]", "n": "[PHONE_1]", "b": "call [PHONE_1]"}


def test_keys_are_masked_and_never_collapse() -> None:
    data = {"a@example.com": 1, "A@example.com": 2, "[EMAIL_1]": 3}
    session = Masker().session()

    masked = session.mask_data(data)

    assert masked == {"[EMAIL_2]": 1, "[EMAIL_3]": 2, "[EMAIL_1]": 3}
    assert session.restore_data(masked, strict=True) == data
    assert len(session.mask_data({5555555555554444: 1, "5555555555554444": 2})) == 2


def test_what_is_not_json_is_refused_rather_than_passed() -> None:
    with pytest.raises(TypeError, match="not Contact"):
        Masker().session().mask_data({"contact": Contact("Ilse")})
