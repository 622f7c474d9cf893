"""Placeholders on their way back."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coquina_privacy import Masker, PlaceholderError, Session

MASKER = Masker(known={"PERSON": ["Ilse", 'Bo "B" Ek']})


@pytest.fixture
def session() -> Session:
    session = MASKER.session()
    session.mask("Ilse")
    return session


@pytest.mark.parametrize(
    "spelling",
    [
        *("[PERSON_1]", "[person_1]", "[Person 1]", "[ PERSON-1 ]", "<PERSON_1>", "{{PERSON_1}}"),
        *("&lt;PERSON_1&gt;", r"\[PERSON\_1\]", "【PERSON_1】", "PERSON_1", "person_1"),
    ],
)
def test_a_respelled_placeholder_is_restored(session: Session, spelling: str) -> None:
    assert session.restore(f"Hi {spelling}.", strict=True) == "Hi Ilse."


@pytest.mark.parametrize(
    "text",
    [
        "[PERSON_10]",
        "PERSON_2",
        "[PERSON]",
        "[EMAIL_1]",
        "[NAME_1]",
        "[EXAMPLE_PET_1]",
        "[VAR_IP_1]",
    ],
)
def test_an_invented_placeholder_stays_or_is_flagged(session: Session, text: str) -> None:
    assert session.restore(text) == text
    with pytest.raises(PlaceholderError) as caught:
        session.restore(text, strict=True)
    assert "Ilse" not in str(caught.value)


def test_ordinary_text_is_never_flagged(session: Session) -> None:
    text = "[1] [TODO] <email>x</email> <PHONE> ERROR_404 [ERROR_404] [Card 4242] ip_4 person 1"
    assert session.restore(text, strict=True) == text


def test_numbers_are_read_whole() -> None:
    session = MASKER.session()
    session.mask(" ".join(f"u{number}@example.com" for number in range(1, 11)))
    assert session.restore("EMAIL_10 EMAIL_1") == "u10@example.com u1@example.com"


def test_a_lookalike_is_reserved_when_free_and_replaced_when_taken(session: Session) -> None:
    text = "[EMAIL_1] [PHONE] [PERSON_1] a@example.com"

    masked = session.mask(text)

    assert masked == "[EMAIL_1] [PHONE] [LITERAL_1] [EMAIL_2]"
    assert session.restore(masked, strict=True) == text
    assert session.values() == [("PERSON", "Ilse"), ("EMAIL", "a@example.com")]


def test_a_value_keeps_its_placeholder_and_is_masked_where_it_recurs() -> None:
    session = MASKER.session()
    assert session.mask("5550111? Yes, call 5550111") == "[PHONE_1]? Yes, call [PHONE_1]"
    assert session.mask("id5550111") == "id[PHONE_1]"


def test_escape_applies_to_values_only() -> None:
    session = MASKER.session()
    session.mask('Bo "B" Ek')
    restored = session.restore('["[PERSON_1]"]', escape=lambda value: json.dumps(value)[1:-1])
    assert json.loads(restored) == ['Bo "B" Ek']


def test_restoring_data_spares_field_names_and_loses_no_key(session: Session) -> None:
    assert session.restore_data({"person_1": ["[PERSON_1]", 1]}) == {"person_1": ["Ilse", 1]}
    assert session.restore_data({"[PERSON_1]": 1, "Ilse": 2}) == {"[PERSON_1]": 1, "Ilse": 2}


def test_a_shared_session_is_read_and_never_altered() -> None:
    variables = MASKER.session(prefix="VAR")
    assert variables.mask("call 5550111") == "call [VAR_PHONE_1]"
    row = MASKER.session(shared=variables)

    assert row.mask("Ilse 5550111 [VAR_PHONE_1]") == "[PERSON_1] [PHONE_1] [LITERAL_1]"
    assert row.restore("[VAR_PHONE_1] [LITERAL_1]") == "5550111 [VAR_PHONE_1]"
    assert variables.values() == [("PHONE", "5550111")]
    assert MASKER.session(shared=variables).restore("[PERSON_1]") == "[PERSON_1]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Ilse, <a@example.com>", True), ("Ilse 2", False), ("?!", False), ("[PERSON_1]", False)],
)
@pytest.mark.usefixtures("without_tagger")
def test_only_placeholders(text: str, expected: bool) -> None:
    session = MASKER.session()
    assert session.only_placeholders(session.mask(text)) is expected


def test_a_stream_holds_back_only_what_may_be_a_placeholder(session: Session) -> None:
    restorer = session.restorer()
    chunks = ["Hello", " [PER", "SON_1", "] see [1", "] and [note", " [PERS"]

    released = [restorer.feed(chunk) for chunk in chunks]

    assert released == ["Hello", " ", "", "Ilse see [1", "] and [note", " "]
    assert restorer.finish() == "[PERS"


FRAGMENTS = [
    *"[]<>{}\\_ -&;%10aé\n【】",
    *("PERSON", "person", "EMAIL", "LITERAL", "VAR_", "EXAMPLE_", "NAME", "_1", "_2", "\\_1"),
    *("[PERSON_1]", "[EMAIL_1]", "[LITERAL_1]", "PERSON_1", "[VAR_PERSON_1]", "&lt;", "&gt;"),
    *("Ilse", "ILSE", "a@example.com", "a%40example.com", "617-555-0111", "\\u0049lse", "\u200b"),
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=12).map("".join)
JSON = st.recursive(
    TEXTS | st.none() | st.integers(0, 999),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def row_session() -> Session:
    variables = MASKER.session(prefix="VAR")
    variables.mask("Ilse")
    return MASKER.session(shared=variables)


def streamed(session: Session, text: str, cuts: list[int], *, strict: bool) -> str:
    restorer = session.restorer(strict=strict)
    edges = [0, *sorted(cuts), None]
    pieces = [restorer.feed(text[edges[i] : edges[i + 1]]) for i in range(len(edges) - 1)]
    return "".join(pieces) + restorer.finish()


CUTS = st.lists(st.integers(0, 60)) | st.just(list(range(200)))


@seeded
@given(st.lists(TEXTS, min_size=1, max_size=3), CUTS)
def test_any_texts_come_back_exactly_however_they_are_cut(
    texts: list[str], cuts: list[int]
) -> None:
    session = row_session()
    masked = [session.mask(text) for text in texts]

    assert [session.restore(text, strict=True) for text in masked] == texts
    assert [streamed(session, text, cuts, strict=True) for text in masked] == texts


@seeded
@given(TEXTS, CUTS, st.booleans())
def test_a_stream_agrees_with_restore_on_any_answer(
    text: str, cuts: list[int], strict: bool
) -> None:
    session = row_session()
    session.mask("Ilse a@example.com")
    try:
        expected = session.restore(text, strict=strict)
    except PlaceholderError:
        with pytest.raises(PlaceholderError):
            streamed(session, text, cuts, strict=strict)
    else:
        assert streamed(session, text, cuts, strict=strict) == expected


@seeded
@given(JSON)
def test_any_json_value_comes_back_exactly(data: object) -> None:
    session = row_session()
    assert session.restore_data(session.mask_data(data), strict=True) == data


def test_a_placeholder_in_a_link_is_restored_in_any_two_pieces() -> None:
    session = Masker().session()
    session.mask("kim@example.com")
    text = "/find?q=%5BEMAIL_1%5D&off=5%"
    for cut in range(len(text)):
        restorer = session.restorer()
        pieces = restorer.feed(text[:cut]), restorer.feed(text[cut:]), restorer.finish()
        assert "".join(pieces) == "/find?q=kim@example.com&off=5%"


def test_a_placeholder_that_an_outsider_made_up_is_never_issued() -> None:
    session = Masker().session()
    assert session.echoing().mask("see [EMAIL_1]") == "see [EMAIL_1]"
    assert session.mask("kim@example.com") == "[EMAIL_2]"
