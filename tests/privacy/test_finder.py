"""A guess at a name yields to what is known, and shelters nothing."""

import pytest

from coquina_privacy import Masker


def whole_text_as_name(text: str) -> list[tuple[int, int, str]]:
    return [(0, len(text), "PERSON")]


def test_a_known_value_keeps_its_kind_inside_a_guessed_name() -> None:
    masker = Masker(known={"ACCOUNT": ["Globex"]}, detectors=[whole_text_as_name])
    assert masker.session().mask("Ilse Globex") == "[PERSON_1] [ACCOUNT_1]"


def test_an_allowed_name_lets_no_number_pass_with_it() -> None:
    masker = Masker(allow=["PERSON"], detectors=[whole_text_as_name])
    assert masker.session().mask("Ilse: (617) 555-0111") == "Ilse: [PHONE_1]"


def mask_with_guess(guess: str, text: str) -> str:
    """Mask as if only the first occurrence of `guess` were detected."""
    span = (text.index(guess), text.index(guess) + len(guess), "PERSON")
    return Masker(detectors=[lambda _: [span]]).session().mask(text)


@pytest.mark.usefixtures("without_tagger")
@pytest.mark.parametrize(
    ("guess", "rest"),
    [
        ("Ring Doorbell", "the doorbell does not ring, a problem with doorbell and ring doorbell"),
        ("Toner", "the toner is empty"),
        ("Colis", "mon colis est perdu"),
        ("Paczka", "moja paczka nie doszła, nie mam paczki"),
        ("Заказ", "мой заказ не пришёл, нет заказа"),
        ("Kargo", "kargo gelmedi"),
        ("Bill Marks", "two bills came"),
        ("Dan", "moje dane, a dance"),
        ("Ben", "va bene"),
    ],
)
def test_a_name_does_not_spread_to_everyday_words(guess: str, rest: str) -> None:
    assert mask_with_guess(guess, f"{guess}\n{rest}") == f"[PERSON_1]\n{rest}"


@pytest.mark.usefixtures("without_tagger")
@pytest.mark.parametrize(
    ("guess", "text", "again"),
    [
        ("Quenneville", "Quenneville here. is quenneville on the list", "quenneville"),
        ("Dana Mason", "Dana Mason rang, and mason never came", "mason"),
        ("Dana Ring", "Dana Ring rang, and ring never came", "ring"),
        ("Lock", "Mr Lock rang, and lock never came", "lock"),
        ("Lock", "Lock rang. lock said so", "lock"),
        ("Ивану", "Ивану написали, ивану звонили", "ивану"),
    ],
)
def test_a_real_name_spreads_in_lower_case(guess: str, text: str, again: str) -> None:
    assert again not in mask_with_guess(guess, text)


INFLECTED = [
    ("Kowalski", "Kowalskiego"),
    ("Kowalskiego", "Kowalski"),
    ("Kowalska", "kowalską"),
    ("Marek", "Markiem"),
    ("Piotr", "piotrowi"),
    ("Agnieszka", "Agnieszce"),
    ("Paweł", "Pawła"),
    ("Jan Nowak", "Janem Nowakiem"),
    ("Иван", "Ивану"),
    ("Иван", "ивана"),
    ("Сергей", "сергею"),
    ("Мария Петрова", "Марии Петровой"),
    ("Достоевский", "Достоевского"),
    ("Peter", "Peters"),
    ("Mette", "mettes"),
    ("Ayşe", "ayşenin"),
    ("Mehmet", "Mehmete"),
    ("Virtanen", "Virtaselle"),
]


@pytest.mark.usefixtures("without_tagger")
@pytest.mark.parametrize(("name", "form"), INFLECTED)
def test_a_found_or_known_name_is_hidden_when_inflected(name: str, form: str) -> None:
    assert mask_with_guess(name, f"{name}: 1 {form} 2") == "[PERSON_1]: 1 [PERSON_2] 2"

    session = Masker(known={"PERSON": [name]}).session()
    assert session.mask(f"1 {form} 2") == "1 [PERSON_1] 2"
    assert session.restore("[PERSON_1]") == form


@pytest.mark.usefixtures("without_tagger")
def test_a_value_recurs_whole_where_a_part_was_taken_for_a_name() -> None:
    masker = Masker(detectors=[lambda _: [(0, 10, "ADDRESS"), (15, 19, "PERSON")]])
    assert masker.session().mask("Pari Chowk, at Pari Chowk") == "[ADDRESS_1], at [ADDRESS_1]"
