"""Users' own patterns and detectors."""

import pickle
import re
from typing import Any

import pytest

from coquina_privacy import Masker, PlaceholderError, Span

pytestmark = pytest.mark.usefixtures("without_tagger")


def badges(text: str) -> list[tuple[int, int, str]]:
    return [(*match.span(), "badge") for match in re.finditer(r"B#\d+", text)]


def test_patterns_add_to_the_defaults_and_read_decoded_text() -> None:
    masker = Masker(patterns={"order": [r"ORD-\d+", re.compile("x*", re.I)], "LOT": r"L/\d"})
    masked = pickle.loads(pickle.dumps(masker)).session().mask("ORD-7 X L%2F4 8.8.8.8")
    assert masked == "[ORDER_1] [ORDER_2] [LOT_1] [IP_1]"


def test_a_pattern_names_the_kind_of_what_a_default_finds_too() -> None:
    assert Masker(patterns={"METER": r"\d{10}"}).find("6175550111") == [Span(0, 10, "METER")]


def test_an_undeclared_kind_restores_and_can_be_allowed() -> None:
    session = Masker(detectors=[badges]).session()

    assert session.mask("B#12 8.8.8.8") == "[BADGE_1] [IP_1]"
    assert session.restore("<badge_1>", strict=True) == "B#12"
    assert Masker(detectors=[badges], allow=["BADGE"]).find("B#12") == []


def test_an_invented_placeholder_of_an_undeclared_kind_is_flagged() -> None:
    session = Masker(detectors=[badges]).session()
    stream = session.restorer(strict=True)

    with pytest.raises(PlaceholderError):
        session.restore("[BADGE_1]", strict=True)
    assert stream.feed("see [BAD") == "see "
    with pytest.raises(PlaceholderError):
        stream.feed("GE_1].")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patterns": {"ORDER": "ORD-("}}, r'patterns\["ORDER"\] is no valid'),
        ({"patterns": {"ORDER": re.compile(b"x")}}, "takes strings"),
        ({"patterns": ["ORD"]}, "maps kinds"),
        ({"detectors": badges}, "square brackets"),
        ({"detectors": ["ORD"]}, "list of functions"),
    ],
)
def test_a_mistaken_setting_is_named(settings: dict[str, Any], message: str) -> None:
    with pytest.raises((TypeError, ValueError), match=message):
        Masker(**settings)


@pytest.mark.parametrize(
    "found", [None, [(0, 99, "X")], [(-1, 2, "X")], [(2, 1, "X")], [(0, 1)], [(0, 1, "a@b")]]
)
def test_a_faulty_span_stops_the_masking(found: Any) -> None:
    with pytest.raises((TypeError, ValueError), match=r"detector|kind"):
        Masker(detectors=[lambda text: found]).session().mask("text")
