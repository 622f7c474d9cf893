"""What is found by its shape, and what is left."""

import pytest

from coquina_privacy import Masker

pytestmark = pytest.mark.usefixtures("without_tagger")

VALUES = {
    "EMAIL": [
        "r.okafor+shop@lists.example.co.uk",
        "d'arcy@example.ie",
        "jörg@bücher.example",
        "иван@почта.рф",
        '"front desk"@example.com',
        "ines%40example.pt",
        "ines%2540example.pt",
        "ines&#64;example.pt",
        "ines&commat;example&period;pt",
        r"in\u00e9s\u0040example.pt",
        "ｉｎｅｓ＠ｅｘａｍｐｌｅ．ｐｔ",
        "in\u200bes@example.pt",
        "ines [at] example [dot] pt",
        "6175550111@text.example.com",
    ],
    "PHONE": [
        "(617) 555-0111",
        "617.555.0111 ext. 9",
        "1-800-555-0155",
        "6175550111",
        "555-0111",
        "+44 (0)161 496 0321",
        "0161 496 0321",
        "0044 161 496 0321",
        "+7 (495) 123-45-67",
        "(+34) 612 345 678",
        "+52 555-123-4567",
        "+55 11 91234-5678",
        "+33\u00a06\u00a039\u00a098\u00a012\u00a034",
        "06.39.98.12.34",
        "089/99998 123",
        "(02) 5550 4321",
        "98765 43210",
        "０９０－１２３４－５６７８",
        "٠٥٠١٢٣٤٥٦٧",
        "%2B441614960321",
    ],
    "CARD": [
        "5555 5555 5555 4444",
        "5555-5555-5555-4445",
        "5555555555554444",
        "3714 496353 98431",
        "371449635398431",
        "5555&nbsp;5555&nbsp;5555&nbsp;4444",
    ],
    "IBAN": [
        "GB82 WEST 1234 5698 7654 32",
        "gb82 west 1234 5698 7654 32",
        "FR1420041010050500013M02606",
        "AT00 1904 3002 3457 3209",
    ],
    "IP": ["198.51.100.7", "8.8.8.8", "2001:db8::8a2e:370:7334", "::ffff:192.0.2.1", "fe80::1"],
}
CASES = [(kind, value) for kind, values in VALUES.items() for value in values]


@pytest.mark.parametrize("frame", ["{}", "use {} FROM NOW", "see {}.", r'"a\n{}\n"', "请用{}谢谢"])
@pytest.mark.parametrize(("kind", "value"), CASES)
def test_a_value_is_replaced_whole(kind: str, value: str, frame: str) -> None:
    assert Masker().session().mask(frame.format(value)) == frame.format(f"[{kind}_1]")


@pytest.mark.parametrize(
    "text",
    [
        "version 2.14.0.3, v1.2.3.4, Chrome/120.0.0.0, 10.0.22621.1 and 120.0.6099.109",
        "we upgraded from 3.1.0.2 to 3.2.0.1",
        "paid 1,234,567.89, then 1.234.567,89, 2 400 000 kr and €1250000000",
        "2027-02-11T17:04:55.123456+02:00, 11/02/2027 09:30, 01.02.2027-15.02.2027",
        "at 1801234567 or 1801234567890 or 1801234567.25 or 20270211170455",
        "0xC0000142, KB5034441, CVE-2024-1234567, error -2147024891, codes 401 403 404",
        "order 55120, #7730412, INV-2027-000451, order number 4500012345",
        "trace 123e4567-e89b-12d3-a456-426614174000 at commit 9f3a4412345678901bc7",
        "react@18.2.0, icon@2x.png, ask @help.desk, std::vector, Face::add",
        "steps 1 2 3 4 5 6 7 8 9 in 2023 2024 2025 2026 at 48.856613, 2.352222",
    ],
)
def test_technical_text_is_left(text: str) -> None:
    assert Masker().find(text) == []


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("a@example.com,b@example.com", "[EMAIL_1],[EMAIL_2]"),
        ("0161 496 0321 0161 496 0322", "[PHONE_1] [PHONE_2]"),
        ("(617) 555-0111 (617) 555-0112", "[PHONE_1] [PHONE_2]"),
        ("order 55120 0161 496 0321", "order 55120 [PHONE_1]"),
        ("order 12 5555 5555 5555 4444 09/29", "order 12 [CARD_1] 09/29"),
        ("+44 161 496 0321 2027-02-11", "[PHONE_1] 2027-02-11"),
        ("error 404 0161 496 0321", "error 404 [PHONE_1]"),
        ("198.51.100.200 555-0111", "[IP_1] [PHONE_1]"),
        ("ring+441614960321now", "ring[PHONE_1]now"),
        ("?to=ines%40example.pt&lang=pt", "?to=[EMAIL_1]&lang=pt"),
        ("198.51.100.7:8080", "[IP_1]:8080"),
    ],
)
def test_neighbours_stay_apart(text: str, masked: str) -> None:
    assert Masker().session().mask(text) == masked


@pytest.mark.parametrize(
    "unit", ["1", "a", "a@", "[", "1 ", "1.", "\\", "a.", "a_", ":", "%4", "DE12", "\u0301"]
)
def test_a_long_hostile_text_neither_hangs_nor_hides_a_value(unit: str) -> None:
    session = Masker(known={"ACCOUNT": ["a " * 500 + "b"]}).session()
    text = unit * 30_000 + " and then ines@example.pt"

    masked = session.mask(text)

    assert "ines" not in masked
    assert session.restore(masked) == text


def test_a_card_on_the_next_line_takes_no_digits_from_a_phone_number():
    masked = Masker().session().mask("+44 20 7946 0958\n4111 1111 1111 1111")
    assert masked == "[PHONE_1]\n[CARD_1]"
