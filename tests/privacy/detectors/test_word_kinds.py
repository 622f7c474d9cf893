"""Words that only look like names or like part of an address, and their true neighbours."""

import pytest

from coquina_privacy import Masker


def masked(text: str) -> str:
    return Masker().session().mask(text)


@pytest.mark.parametrize(
    "text",
    [
        "Chrome shows ERR_CONN_RESET.",
        "We get KERN_INVALID_ADDRESS and DB_CONN_TIMEOUT.",
        "Log says ECONNRESET, then SIGSEGV.",
        "Die Mahngebühr ist falsch. Der Kundendienstmitarbeiter nannte den Fehlercode 17.",
        "Nach Angaben des Pressesprechers starb sie im Kloster.",
        "Rykkergebyret er forkert.",
        "Foutcode 8 bij het inloggen.",
        "Felkod 44 i bankappen.",
        "Pleaseee fix it, hahahaha",
        "my wife will call you",
        "login: fails / timeout again",
    ],
)
def test_a_rare_word_is_not_a_name(text: str) -> None:
    assert masked(text) == text


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("Doch Arbeitgeberpräsident {} lehnt ab.", "Hundt"),
        ("Statsminister {} mødte pressen.", "Frederiksen"),
        ("Mein Router ist defekt, Techniker {} war gestern da.", "Özdemir"),
        ("Herr {} wartet auf die Gutschrift.", "Wasserfuhr"),
        ("Das ist nicht mit Frau {} besprochen.", "van der Zwaluwe"),
        ("{} sagte, die Steuer sei zu hoch.", "Schnarrenberger"),
        ("See ERROR_{}.log", "SMITH"),
        ("I am {} and the app is down.", "Zorvath"),
        ("my wife {} booked it", "april"),
        ("this is {} from accounting", "will"),
        ("{} I think the export is broken.", "Dan"),
        ("The file {}_FAILED.pdf is empty.", "JOHN_MCALLISTER"),
    ],
)
def test_a_name_in_the_same_place_is_hidden(template: str, name: str) -> None:
    assert name.split()[-1] not in masked(template.format(name))
    assert masked(template.format(name)).startswith(template.partition("{}")[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DOB 12.03.1984 14 Alder Road, Leeds", "DOB [BIRTH_DATE_1] [ADDRESS_1]"),
        ("12 mill road leeds ls6 2ab router keeps dropping", "[ADDRESS_1] router keeps dropping"),
        ("9 Oak Ave, Reno NV 89501 Damaged Item", "[ADDRESS_1] Damaged Item"),
        ("Lindenstraße 4, 50674 Köln Mahngebühr zurück", "[ADDRESS_1] Mahngebühr zurück"),
        ("14 Alder Road\nLeeds LS6 2AB\nMartha Quill", "[ADDRESS_1]\n[PERSON_1]"),
        ("Lindenstraße 4, 50674 Köln\nPeter Maier", "[ADDRESS_1]\n[PERSON_1]"),
        ("77 Pine St, Denver, CO 80202\nUSA\nSam Ortiz", "[ADDRESS_1]\n[PERSON_1]"),
        ("77 Pine St, Denver, CO 80202 United States", "[ADDRESS_1]"),
        ("Send it to 4471 Maple Drive", "Send it to [ADDRESS_1]"),
        ("Apt 4, 4471 Maple Drive", "[ADDRESS_1]"),
        ("Unit 3, 1200 Harbor View", "[ADDRESS_1]"),
        ("Hauptstraße 3, 53604 Bad Honnef", "[ADDRESS_1]"),
        ("Vesterbrogade 41, 2. th, 1620 København V", "[ADDRESS_1]"),
    ],
)
def test_an_address_takes_its_own_parts_only(text: str, expected: str) -> None:
    assert masked(text) == expected


@pytest.mark.usefixtures("without_tagger")
@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("the wifi key is {}", "blue-horse-92"),
        ("login: kbrandt / {}", "Passw0rd!"),
        ("The credentials are admin:{}.", "s3cretPw"),
    ],
)
def test_a_password_under_another_name_is_hidden(template: str, secret: str) -> None:
    assert masked(template.format(secret)) == template.format("[SECRET_1]")


@pytest.mark.usefixtures("without_tagger")
def test_values_far_apart_in_a_long_text_are_all_found() -> None:
    values = ["078-05-1120", "LS6 2AB", "Dayton, OH 45402", "12 rue des Lilas", "AKIA" + "Q7" * 8]
    text = "".join(f"{'and so it goes on, ' * 20}then {value}; " for value in values * 2)

    assert [text[start:end] for start, end, _ in Masker().find(text)] == values * 2
