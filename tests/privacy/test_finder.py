"""A guess at a name yields to what is known, and shelters nothing."""

from coquina_privacy import Masker


def whole_text_as_name(text: str) -> list[tuple[int, int, str]]:
    return [(0, len(text), "PERSON")]


def test_a_known_value_keeps_its_kind_inside_a_guessed_name() -> None:
    masker = Masker(known={"ACCOUNT": ["Globex"]}, detectors=[whole_text_as_name])
    assert masker.session().mask("Ilse Globex") == "[PERSON_1] [ACCOUNT_1]"


def test_an_allowed_name_lets_no_number_pass_with_it() -> None:
    masker = Masker(allow=["PERSON"], detectors=[whole_text_as_name])
    assert masker.session().mask("Ilse: (617) 555-0111") == "Ilse: [PHONE_1]"
