"""Decisions are events: nobody's is replaced unseen, and each belongs to one task."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from coquina import Classifier, ConfigurationError, Decisions, Journal
from coquina.batch.decision_events import Choice
from coquina.batch.journal import RowText
from coquina.testing import ScriptedModel
from coquina_privacy import Vault

LABELS, TEXT = ["yes", "no"], "The payment page crashes"


@pytest.fixture
def vault():
    return Vault("sqlite://", key=Vault.new_key())


def labelled(vault, item=TEXT, labels=LABELS, **options):
    last = labels[-1:] if options.get("multi") else labels[-1]
    model = ScriptedModel.for_items(lambda _: last)
    return Classifier(labels, model, journal=Journal(vault), **options).run_sync([item])[0]


def test_people_who_differ_unseen_conflict_until_somebody_has_seen_both(vault):
    decisions = Decisions(vault, labels=LABELS)
    both = decisions.add([Choice(TEXT, "yes", saw=["no"])], reviewer="anna")
    both += decisions.add([Choice(TEXT, "no", saw=["no"])], reviewer="ben")
    outcome = labelled(vault)
    assert outcome.needs_review and "Conflict" in outcome.review_reason
    assert [(d.reviewer, d.labels, d.saw, d.is_conflict) for d in decisions.export()] == [
        ("anna", ("yes",), ("no",), True),
        ("ben", ("no",), ("no",), True),
    ]
    assert decisions.examples() == []

    (settled,) = decisions.add([Choice(TEXT, "no", seen=both)], reviewer="cleo")
    outcome = labelled(vault)
    assert (outcome.value, outcome.source, outcome.needs_review) == ("no", "human", False)
    decisions.undo([(TEXT, settled)], reviewer="cleo")
    (history,) = decisions.histories([TEXT])
    assert history.is_conflict
    assert [event.reviewer for event in history.events] == ["anna", "ben", "cleo", "cleo"]


def test_people_who_agree_unseen_do_not_conflict_and_each_undoes_only_their_own(vault):
    decisions = Decisions(vault, labels=LABELS)
    (annas,) = decisions.add([Choice(TEXT, "yes")], reviewer="anna")
    decisions.add([Choice(TEXT, "yes")], reviewer="ben")
    assert [d.reviewer for d in decisions.export()] == ["anna"]
    decisions.undo([(TEXT, annas)])
    assert [d.reviewer for d in decisions.export()] == ["ben"]


def test_undoing_a_decision_that_was_replaced_changes_nothing(vault):
    decisions, ids = Decisions(vault, labels=LABELS), []
    for label in ("yes", "no", "no"):
        ids += decisions.add([Choice(TEXT, label, seen=ids[-1:])])
    decisions.undo([(TEXT, ids[1])])
    assert [d.labels for d in decisions.export()] == [("no",)]


def test_a_choice_that_is_sent_twice_is_saved_once(vault):
    decisions = Decisions(vault, labels=LABELS)
    for _ in range(2):
        decisions.add([Choice(TEXT, "yes", id="one")])
    assert len(decisions.histories([TEXT])[0].events) == 1


def test_no_event_is_lost_between_writers(database_url):
    key = Vault.new_key()
    Vault(database_url, key=key)

    def decide(seed):
        own = Decisions(Vault(database_url, key=key), labels=LABELS, instructions="Urgent?")
        chance = random.Random(seed)
        choices = (Choice(f"row {chance.randrange(3)}", chance.choice(LABELS)) for _ in range(8))
        return [own.add([choice], reviewer=f"person {seed}")[0] for choice in choices]

    with ThreadPoolExecutor(4) as pool:
        made = [id for ids in pool.map(decide, range(4)) for id in ids]
    stored = Decisions(Vault(database_url, key=key), labels=LABELS).all_histories()
    assert sorted(event.id for _, history in stored for event in history.events) == sorted(made)


@pytest.mark.parametrize(
    ("other", "source"),
    [
        ({"instructions": "is it  URGENT?"}, "human"),
        ({"instructions": "Is it urgent?", "labels": [*LABELS, "maybe"]}, "human"),
        ({"instructions": "Is it urgent?", "labels": ["yes", "later", "never"]}, "model"),
        ({"instructions": "Is it urgent?", "multi": True}, "model"),
        ({"instructions": "Is it spam?"}, "model"),
        ({}, "model"),
    ],
)
def test_a_task_is_its_question_and_outlasts_a_new_label(vault, other, source):
    Decisions(vault, labels=LABELS, instructions="Is it urgent?").record([(TEXT, "yes")])
    assert labelled(vault, **other).source == source


def test_labels_alone_name_a_task_only_if_that_is_clear(vault):
    Decisions(vault, labels=LABELS, instructions="Urgent?").record([(TEXT, "yes")])
    assert Decisions(vault, labels=LABELS).examples() == [(TEXT, "yes")]
    Decisions(vault, labels=LABELS, instructions="Spam?").record([(TEXT, "no")])
    with pytest.raises(ConfigurationError, match="Several tasks"):
        Decisions(vault, labels=LABELS).export()


def test_a_decision_follows_its_ticket_and_is_doubted_once_the_text_has_changed(vault):
    Decisions(vault, labels=LABELS).record([(RowText(TEXT, id="T-1"), "yes")])

    def state(item):
        outcome = labelled(vault, item)
        return outcome.value, outcome.source, outcome.needs_review

    assert state(RowText(TEXT, id="T-1")) == ("yes", "human", False)
    assert state(RowText("Now it works", id="T-1")) == ("yes", "human", True)
    assert state(RowText(f"Help\n{TEXT}", id="T-1", formerly=[TEXT])) == ("yes", "human", False)
    assert state(RowText(TEXT, id="T-2")) == ("no", "model", False)
