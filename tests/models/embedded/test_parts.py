"""The embedded model's parts that need no model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coquina.models.embedded.encoder import passages, unit
from coquina.models.embedded.labeller import as_words, is_catch_all, is_judgement
from coquina.models.embedded.protocol import ignore_progress
from coquina.models.embedded.scorer import KernelRidge


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("card_arrival", "card arrival"),
        ("cardArrival", "card arrival"),
        ("CARD-ARRIVAL", "card arrival"),
        ("ATMSupport", "atm support"),
        ("resetPIN", "reset pin"),
        ("APIs", "apis"),
        ("billing/refund?", "billing refund"),
        ("can't log in", "can't log in"),
        ("?", "?"),
    ],
)
def test_names_are_read_as_words(name: str, words: str) -> None:
    assert as_words(name) == words


def test_catch_all_names() -> None:
    assert all(map(is_catch_all, ["Other", "none_of_the_above", "N/A", "misc", "generalInquiry"]))
    assert not any(map(is_catch_all, ["other_bank_transfer", "unknown charge", "mother"]))


def test_judgement_names() -> None:
    assert all(map(is_judgement, ["Positive", "not_spam", "non-toxic", "high priority"]))
    assert not any(map(is_judgement, ["negative_balance", "spam filter settings", "low stock"]))


@given(st.lists(st.sampled_from([" ", " ", " ", " ", ". ", "\n\n"]), max_size=300))
def test_passages_are_short_and_lose_no_word(gaps: list[str]) -> None:
    text = "".join(f"w{number}{gap}" for number, gap in enumerate(gaps))

    parts = passages(text)

    assert {word for part in parts for word in part.split()} == set(text.split())
    assert max(len(part.split()) for part in parts) <= 48


def test_a_rare_label_survives_among_thousands_of_examples() -> None:
    labels = np.repeat([0, 1, 2], [1500, 1500, 3])
    centres = np.eye(16)[:3]
    vectors = unit(centres[labels] + np.random.default_rng(0).normal(0, 0.05, (len(labels), 16)))

    scores = KernelRidge(vectors, labels, 3, ignore_progress).scores(centres)

    assert scores.argmax(axis=1).tolist() == [0, 1, 2]
