"""Keys as cues, and values that are known from one field or turn."""

from dataclasses import dataclass
from typing import Annotated, Any

import pytest

from coquina_privacy import Masker, Private

pytestmark = pytest.mark.usefixtures("without_tagger")


@pytest.mark.parametrize(
    ("key", "value", "kind"),
    [
        ("phone", "5550143", "PHONE"),
        ("homePhoneNumber", 5550143, "PHONE"),
        ("dob", "1990-02-03", "BIRTH_DATE"),
        ("Date of Birth", "3 Feb 1990", "BIRTH_DATE"),
        ("password", "fakeword", "SECRET"),
        ("X-API-Key", "fake0000", "SECRET"),
        ("cvv", 123, "SECRET"),
        ("first_name", "will", "PERSON"),
        ("customerName", "hope green", "PERSON"),
        ("zip", 90210, "ADDRESS"),
        ("billing_address_line_1", "the old mill", "ADDRESS"),
        ("account_no", 31926819, "ACCOUNT"),
        ("SSN", "078051120", "NATIONAL_ID"),
        ("card_last4", "4242", "CARD"),
    ],
)
def test_a_key_marks_its_value(key: str, value: object, kind: str) -> None:
    session = Masker().session()

    masked = session.mask_data({"rows": [{key: value}]})

    assert list(masked["rows"][0].values()) == [f"[{kind}_1]"]
    assert session.restore_data(masked) == {"rows": [{key: str(value)}]}


@pytest.mark.parametrize(
    "data",
    [
        {"name": "Widget", "product_name": "Widget", "file_name": "report"},
        {"phone": "iPhone 15", "mobile": True, "zip": "archive.zip", "zip_size": 90210},
        {"password": "", "token": "expired", "max_tokens": 100_000, "pin": "blocked"},
        {"password_reset": "failed", "memory_address": "0x7ffe", "key": "colour", "pass": "yes"},
    ],
)
def test_other_keys_and_unfitting_values_are_left(data: dict[str, Any]) -> None:
    assert Masker().session().mask_data(data) == data


def test_the_enclosing_key_counts() -> None:
    data = {"customer": {"name": "young"}, "address": {"city": "ely"}, "phones": [5550143]}
    assert Masker().session().mask_data(data) == {
        "customer": {"name": "[PERSON_1]"},
        "address": {"city": "[ADDRESS_1]"},
        "phones": ["[PHONE_1]"],
    }


def test_keep_and_allow_apply_to_values_marked_by_key() -> None:
    data = {"phone": 5550143, "username": "deploybot"}
    assert Masker(allow=["PHONE"], keep=["deploybot"]).session().mask_data(data) == data


def test_the_words_of_a_name_are_hidden_in_other_fields_and_later_turns() -> None:
    session = Masker().session()

    masked = session.mask_data({"note": "the quorvel file", "full_name": "Ysolde van Quorvel"})

    assert masked["note"] == "the [PERSON_1] file"
    assert session.mask("a van for ysolde") == "a van for [PERSON_3]"


def test_an_everyday_word_in_a_name_is_hidden_only_where_it_is_the_name() -> None:
    session = Masker().session()
    session.mask_data({"customer_name": "Will Baker"})

    assert session.mask("Will you check? It will fail") == "Will you check? It will fail"
    assert "will" not in session.mask("Refund Will today. thanks, will").lower()


def test_a_birth_date_is_hidden_in_its_other_spellings() -> None:
    masked = Masker().session().mask_data({"dob": "1990-02-03", "note": "3 Feb 1990, 4 Feb 1990"})
    assert masked["note"] == "[BIRTH_DATE_2], 4 Feb 1990"


def test_a_field_given_as_label_and_value_is_masked_by_its_label() -> None:
    given = [{"label": "Date of birth", "value": "04/11/89"}, {"name": "Due", "value": "02/03/26"}]
    masked = Masker().session().mask_data(given)
    assert [field["value"] for field in masked] == ["[BIRTH_DATE_1]", "02/03/26"]


@pytest.mark.parametrize("written", ["52,000.50", "52.000,5", "52 000", "52000", "TableLamp"])
def test_a_declared_value_is_hidden_as_it_is_usually_written(written: str) -> None:
    @dataclass
    class Pay:
        who: Annotated[str, Private("PERSON")]
        salary: Annotated[float, Private("AMOUNT")]

    session = Masker().session()
    session.declare(Pay("Table Lamp", 52000.5))
    assert session.mask(f"It says {written} for 520 days") in (
        "It says [AMOUNT_1] for 520 days",
        "It says [PERSON_1] for 520 days",
    )
