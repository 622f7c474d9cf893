"""Which rows the embedded model doubts, and what it says of them."""

import csv
from pathlib import Path

import pytest
import yaml

from coquina import Classifier, Workspace
from coquina.models.embedded import LocalModel

SAMPLES = Path(__file__).parents[3] / "samples"
LABELS = {
    "billing": "Charges, payments and invoices",
    "delivery": "A parcel that is late or lost",
    "login": "Cannot sign in, or forgot the password",
}
PLAIN, TORN, STRAY = (
    "I forgot my password",
    "I paid and my order is late",
    "Jupiter has dozens of moons",
)
LIKE_NONE = "The model is not sure: the text is like none of the labels."


def names_both(note: str) -> bool:
    pairs = ("'billing' and 'delivery'", "'delivery' and 'billing'")
    return note in [f"The model is not sure: {pair} were close." for pair in pairs]


@pytest.mark.parametrize("multi", [False, True])
def test_a_doubtful_row_says_why_also_from_the_journal(tmp_path: Path, multi: bool) -> None:
    for _ in range(2):
        classifier = Classifier(LABELS, model="local", multi=multi, workspace=Workspace(tmp_path))
        plain, torn, stray = classifier.run_sync([PLAIN, TORN, STRAY])

        assert (plain.needs_review, plain.review_reason) == (False, "")
        assert names_both(torn.review_reason)
        assert stray.review_reason == LIKE_NONE


def test_a_clause_that_hints_at_another_label_is_named() -> None:
    classifier = Classifier(LABELS, model="local", multi=True)

    [outcome] = classifier.run_sync(["I forgot my password. Where is my stuff"])

    assert outcome.value == ["login"]
    assert outcome.review_reason == "The model is not sure: 'login' and 'delivery' were close."


def test_a_stray_text_in_the_catch_all_says_so() -> None:
    [guess] = LocalModel().learn({**LABELS, "other": ""}).label([STRAY])

    assert (guess.label, guess.sure) == ("other", False)
    assert guess.reason in LIKE_NONE


def test_copies_of_a_template_do_not_make_each_other_sure() -> None:
    openings = ("Hi.", "Help!", "Sorry,", "So", "Hello,", "Well,")
    copies = [f"{opening} my gift voucher was not taken off the sale price" for opening in openings]

    guesses = LocalModel().learn(LABELS).label([*copies, PLAIN])

    assert [guess.sure for guess in guesses] == [False] * len(copies) + [True]


def test_a_name_that_holds_the_theme_of_the_job_does_not_take_its_rows_for_sure() -> None:
    troubles = {
        "my card was stolen": "fraud",
        "somebody used my card": "fraud",
        "my card stopped working": "declined",
        "my card does not work abroad": "declined",
        "the machine rejected my card": "declined",
        "I need a new card": "new card",
        "is there a fee for the card": "fees",
    }
    rows = {
        f"{hi} {text}": label for hi in ("Help,", "Hi,", "So") for text, label in troubles.items()
    }

    guesses = LocalModel().learn(dict.fromkeys(troubles.values(), "")).label(list(rows))

    sure = [(g.label, label) for g, label in zip(guesses, rows.values(), strict=True) if g.sure]
    assert set(sure) == {("new card", "new card"), ("fees", "fees")}


def test_a_job_of_one_topic_may_be_sure_of_it() -> None:
    texts = [f"I forgot my password {when}" for when in ("today", "again", "at work", "in May")]
    texts += [f"{hi} {text}" for hi in ("Help,", "Hi,", "So") for text in texts]

    guesses = LocalModel().learn(dict.fromkeys(LABELS, "")).label(texts)

    assert {(guess.label, guess.sure) for guess in guesses} == {("login", True)}


def test_examples_that_contradict_each_other_make_few_rows_sure() -> None:
    texts = [
        f"{trouble} {when}"
        for trouble in ("I was charged twice", "My parcel got lost", "I could not sign in")
        for when in ("today", "again", "on Monday", "last week", "in May", "this morning")
    ]
    examples = list(zip(texts, "ABC" * 6, strict=True))
    labeller = LocalModel().learn(dict.fromkeys("ABC", ""), examples)

    assert sum(guess.sure for guess in labeller.label([f"Help, {t}" for t in texts])) <= 2


def sample_tickets() -> list[dict[str, str]]:
    with (SAMPLES / "tickets.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
@pytest.mark.parametrize(
    "names", ["weather,play music,set alarm,rate book", "Sport,Politik,Gesundheit,Reisen,Erdkunde"]
)
def test_a_job_about_something_else_goes_to_review(names: str) -> None:
    labeller = LocalModel().learn(dict.fromkeys(names.split(","), ""))

    guesses = labeller.label([row["text"] for row in sample_tickets()])

    assert sum(guess.sure for guess in guesses) <= 2


@pytest.mark.slow
def test_most_of_the_demo_needs_no_review() -> None:
    rows = sample_tickets()
    labels = yaml.safe_load((SAMPLES / "labels.yaml").read_text(encoding="utf-8"))

    guesses = LocalModel().learn(labels).label([row["text"] for row in rows])

    right = [g.label == row["expected"] for g, row in zip(guesses, rows, strict=True) if g.sure]
    assert len(right) >= len(rows) * 2 / 3
    assert right.count(False) <= 0.06 * len(rows)
