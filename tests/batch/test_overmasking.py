"""Rows in which masking left too little. All that is hidden here is listed, and none guessed."""

import logging
import time
from dataclasses import dataclass, replace
from typing import Annotated

import pytest

from coquina import BatchAgent, Classifier, Workspace
from coquina.batch.columns import status_of
from coquina.testing import ScriptedModel
from coquina_privacy import Masker, Private
from support import LABELS, Triage, agent_for, tickets

SHOPS = ["Wells Fargo", "Initech", "Globex", "Umbrella"]
NAMES = ["Dana Whitlock", "Ilse Varga", "Kim Berg", "Omar Haddad"]
THINGS = ["Drucker", "Colis", "プリンター"]
PAYMENTS = [f"Card payment to {shop}" for shop in SHOPS]
MASKER = Masker(allow=["PERSON", "ADDRESS"]).adding(known={"PERSON": SHOPS + NAMES + THINGS})


def classifier(**options):
    model = ScriptedModel.for_items(lambda item: "billing")
    return Classifier(LABELS, model, **{"masker": MASKER, "pack_size": 50} | options)


def statuses(outcomes):
    return [status_of(outcome) for outcome in outcomes]


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("Drucker defekt", ("Drucker",)),
        ("Colis perdu !", ("Colis",)),
        ("Drucker 4711 defekt, kim@example.com", ("Drucker",)),
        ("Initech's refund", ("Initech",)),
        ("プリンター 故障", ("プリンター",)),
        ({"subject": "Drucker defekt", "priority": 2}, ("Drucker",)),
    ],
)
def test_a_short_row_that_lost_half_its_words_keeps_its_label_and_needs_review(text, hidden):
    (outcome,) = classifier().run_sync([text])
    assert (outcome.value, status_of(outcome)) == ("billing", "review")
    assert outcome.hidden_words == hidden
    assert "too little" in outcome.review_reason
    assert "`keep`" in outcome.review_reason
    assert hidden[0] not in repr(replace(outcome, item=None))


def test_a_row_with_nothing_left_has_no_label_and_goes_to_review():
    (outcome,) = classifier().run_sync(["Drucker"])
    assert (outcome.value, status_of(outcome)) == (None, "review")
    assert outcome.hidden_words == ("Drucker",)
    assert "allow" not in outcome.failure.message
    assert "Drucker" not in outcome.failure.message


@pytest.mark.parametrize(
    "template",
    [
        "Hi, I am {name}, my parcel is lost",
        "Parcel lost. {name}",
        "{name}: my parcel is lost",
        "Please reset the password of {name}",
        "unsubscribe {email}",
        "{name} 注文した荷物がまだ届いていません",
    ],
)
def test_rows_that_rightly_differ_in_a_name_stay_ok_and_are_asked_once(template):
    agent = classifier()
    texts = [template.format(name=name, email=f"u{n}@example.com") for n, name in enumerate(NAMES)]
    assert statuses(agent.run_sync(texts)) == ["ok"] * 4
    assert [len(request.items) for request in agent.model.requests] == [1]


def test_different_rows_that_became_one_short_question_go_to_review():
    agent = classifier()
    outcomes = agent.run_sync(PAYMENTS)
    assert statuses(outcomes) == ["review"] * 4
    assert all("look alike" in outcome.review_reason for outcome in outcomes)
    assert [len(request.items) for request in agent.model.requests] == [1]
    assert statuses(agent.run_sync(PAYMENTS[:2] * 9)) == ["ok"] * 18
    amounts = [f"{text} {n}.50" for n, text in enumerate(PAYMENTS)]
    assert statuses(agent.run_sync(amounts)) == ["review"] * 4
    kept = classifier(masker=MASKER.adding(keep=SHOPS))
    assert statuses(kept.run_sync(PAYMENTS)) == ["ok"] * 4


def test_the_first_such_row_waits_for_those_far_behind_it():
    texts = [PAYMENTS[0], *tickets(300), *PAYMENTS[1:]]
    outcomes = list(classifier(pack_size=2, concurrency=1).iterate_sync(iter(texts)))
    assert statuses(outcomes) == ["review", *["ok"] * 300, *["review"] * 3]


@pytest.mark.slow
def test_a_slow_source_is_not_kept_waiting():
    def live():
        yield PAYMENTS[0]
        for text in tickets(40):
            time.sleep(0.25)
            yield text
        raise AssertionError("It was read to its end.")

    outcomes = classifier().iterate_sync(live())
    assert next(outcomes).value == "billing"
    outcomes.close()


def test_the_cascade_and_a_review_share_keep_the_reason():
    for options in ({"cascade": 0.98}, {"review_share": 0}):
        outcomes = classifier(**options).run_sync([*PAYMENTS, "billing x"])
        assert ["Masking" in each.review_reason for each in outcomes] == [True] * 4 + [False]


def test_a_frame_has_the_status_and_the_note():
    pandas = pytest.importorskip("pandas")
    frame = classifier().run_frame(pandas.DataFrame({"text": [*PAYMENTS, "Colis", "billing x"]}))
    assert list(frame["status"]) == ["review"] * 5 + ["ok"]
    assert all("`keep`" in note for note in frame["note"][:5])


def test_only_an_agent_that_judges_is_doubted():
    verdict = ScriptedModel.for_items(lambda item: {"label": "other", "reason": ""})
    assert Triage(verdict, masker=MASKER).run_sync(["Drucker defekt"])[0].needs_review
    copier = agent_for(str, BatchAgent)(ScriptedModel.for_items(str), masker=MASKER)
    (copied,) = copier.run_sync(["Drucker defekt"])
    assert (copied.value, copied.needs_review) == ("Drucker defekt", False)


def test_a_private_value_is_no_word_to_keep():
    @dataclass
    class Ticket:
        customer: Annotated[str, Private("PERSON")]
        body: str

    assert statuses(classifier().run_sync([Ticket("Ilse Varga", "refund")])) == ["ok"]


def test_a_file_names_each_clients_words_on_every_run_and_stores_none(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    rows = [*(f"acme,{text}" for text in PAYMENTS), "stark,Drucker", f"stark,{PAYMENTS[0]}"]
    (path := tmp_path / "in.csv").write_text("\n".join(["client,text", *rows]))
    workspace, agent = Workspace(tmp_path / "state"), classifier()
    preview = workspace.dry_run(path, agent, client_column="client")
    reports = [workspace.label(path, agent, client_column="client") for _ in range(2)]
    for report in (preview, *reports):
        acme, stark = (notice for notice in report.notices if "too little" in notice)
        assert "4 rows of client acme" in acme
        assert all(f'"{shop}"' in acme for shop in SHOPS)
        assert stark.endswith('`keep`: "Drucker".')
        assert "Initech" not in repr(report)
    assert [(each.ok, each.review, each.failed) for each in reports] == [(1, 5, 0)] * 2
    assert reports[1].sources["cache"] == 5
    stored = b"".join(file.read_bytes() for file in workspace.folder.iterdir())
    assert b"Initech" not in stored
    assert "Initech" not in caplog.text


def test_what_a_person_decided_is_ok(tmp_path):
    (path := tmp_path / "in.csv").write_text("text\nUmbrella\nUmbrella broken\n")
    workspace = Workspace(tmp_path / "state")
    output = workspace.label(path, classifier()).output
    with workspace.review(output, reviewer="anna") as review:
        while item := review.next():
            review.decide(item, "technical")
    report = workspace.label(path, classifier())
    assert (report.ok, report.review) == (2, 0)
    assert not any("`keep`" in notice for notice in report.notices)
