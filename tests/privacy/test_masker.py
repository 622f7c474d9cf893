"""The masker's settings, and what it and its sessions never give away."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from coquina_privacy import Masked, Masker, Span

pytestmark = pytest.mark.usefixtures("without_tagger")


def mask(text: str, **settings: Any) -> str:
    return Masker(**settings).session().mask(text)


def test_find_gives_offsets_into_the_original_text() -> None:
    assert Masker().find("a%20b ines%40example.pt!") == [Span(6, 23, "EMAIL")]


@pytest.mark.parametrize(
    ("value", "text", "masked"),
    [
        ("Globex", "GLOBEX's, not Globexia or Globex2", "[X_1]'s, not Globexia or Globex2"),
        ("Blue Sun", "/blue-sun/ Blue%20Sun", "/[X_1]/ [X_2]"),
        ("Straße", "STRASSE", "[X_1]"),
        ("Ёлка", "ЁЛКА и ёлками", "[X_1] и ёлками"),
        ("青岚", "我是青岚的客户", "我是[X_1]的客户"),
        ("राम", "राम रामायण", "[X_1] रामायण"),
        ("Zoé", "Zoe\u0301 Zo\\u00e9 Zo&eacute;", "[X_1] [X_2] [X_3]"),
        ("tom", r"C:\Users\tom", r"C:\Users\[X_1]"),
        ("AT&T", "at&amp;t at t", "[X_1] at t"),
    ],
)
def test_known_values_match_as_whole_words(value: str, text: str, masked: str) -> None:
    assert mask(text, known={"x": [value]}) == masked


def test_one_of_many_known_values_is_found() -> None:
    known = {"ACCOUNT": (f"ACC-{number}" for number in range(20_000))}
    assert mask("acc-19999 acc-20000", known=known) == "[ACCOUNT_1] acc-20000"


def test_overlapping_values_are_masked_as_one() -> None:
    assert mask("red oak hill", known={"X": ["red oak", "oak hill"]}) == "[X_1]"


def test_a_kept_phrase_passes_even_where_its_word_is_masked_nearby() -> None:
    masked = mask("Hudson broke hudson ci", known={"PERSON": ["Hudson"]}, keep=["Hudson CI"])
    assert masked == "[PERSON_1] broke hudson ci"


def test_a_kept_word_exposes_no_part_of_an_address() -> None:
    keep = ["example", "Hudson", "help@example.com"]
    masked = mask("hudson@example.com help@example.com al.help@example.com", keep=keep)
    assert masked == "[EMAIL_1] help@example.com [EMAIL_2]"


def test_an_allowed_kind_passes_whole() -> None:
    masked = mask("6175550111@example.com 8.8.8.8", allow=["email"])
    assert masked == "6175550111@example.com [IP_1]"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep": "Hudson"}, "keep takes a list"),
        ({"allow": "EMAIL"}, "allow takes a list"),
        ({"allow": ["EMALE"]}, "EMALE. Choose from ACCOUNT, ADDRESS"),
        ({"known": {"X": "Globex"}}, "takes a list"),
        ({"known": {"X": [None]}}, "strings only"),
        ({"known": ["Globex"]}, "maps kinds to values"),
        ({"known": {"a@b": []}}, "ASCII letters"),
        ({"known": {"VAR_X": []}}, "reserved"),
    ],
)
def test_a_mistaken_setting_is_named(settings: dict[str, Any], message: str) -> None:
    with pytest.raises((TypeError, ValueError), match=message):
        Masker(**settings)


def test_a_detector_that_raises_stops_the_masking(monkeypatch: pytest.MonkeyPatch) -> None:
    def broken(text: str) -> list[Span]:
        raise RuntimeError("broken detector")

    monkeypatch.setattr("coquina_privacy.masker.DETECTORS", (broken,))
    with pytest.raises(RuntimeError, match="broken detector"):
        mask("anything")


def test_off_changes_nothing() -> None:
    masker = Masker.off()
    session = masker.session()
    text = "ines@example.pt [EMAIL_1]"

    assert not masker.enabled
    assert masker.find(text) == session.values() == []
    assert isinstance(session.mask(text), Masked)
    assert session.mask(text) == session.restore(text, strict=True) == text
    assert session.mask_data([text]) == session.restore_data([text], strict=True) == [text]
    assert session.restorer(strict=True).feed("[EMA") == "[EMA"


def test_a_masker_pickles_and_shows_no_values() -> None:
    masker = pickle.loads(pickle.dumps(Masker(known={"ACCOUNT": ["Globex"]}, allow=["IP"])))

    assert masker.session().mask("Globex 8.8.8.8") == "[ACCOUNT_1] 8.8.8.8"
    assert "globex" not in repr(masker).lower()
    assert not pickle.loads(pickle.dumps(Masker.off())).enabled


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_a_session_cannot_be_duplicated_or_read_from_its_repr(duplicate: Any) -> None:
    session = Masker().session()
    session.mask("ines@example.pt")

    for holder in (session, session.restorer()):
        assert "ines" not in repr(holder)
        with pytest.raises(TypeError, match="cannot be pickled"):
            duplicate(holder)


def test_threads_that_share_a_masker_do_not_share_values() -> None:
    masker = Masker()
    addresses = [f"user{number}@example.com" for number in range(200)]

    def first_address(text: str) -> str:
        session = masker.session()
        session.mask(text)
        return session.restore("[EMAIL_1]")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(first_address, addresses)) == addresses


def test_importing_loads_nothing_heavy() -> None:
    code = "import sys, coquina_privacy; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "numpy", "coquina", "coquina_prompts"} & set(loaded)
