import pytest
from pydantic import BaseModel

from coquina import Classifier, Decisions, Journal
from coquina.testing import ScriptedModel
from coquina_privacy import Vault
from support import LABELS, values

KIM, LEE = "Refund kim@example.com", "Refund lee@example.com"


@pytest.fixture
def vault(database_url):
    with Vault(database_url, key=Vault.new_key()) as made:
        yield made


def run(vault, items, labels=LABELS, client="acme", **options):
    model = ScriptedModel.for_items(lambda item: next(iter(labels)))
    classifier = Classifier(labels, model, journal=Journal(vault, fresh=True), **options)
    return classifier.run_sync(items, client=client)


def test_a_decision_lands_on_its_own_item_client_and_task_only(vault):
    Decisions(vault, labels=LABELS, client=" ACME").record([(KIM, "other")])
    outcomes = run(vault, [LEE, KIM, LEE], instructions="Another prompt.", review_share=1)
    assert [(o.value, o.source, o.needs_review) for o in outcomes] == [
        ("billing", "model", True),
        ("other", "human", False),
        ("billing", "model", True),
    ]
    assert values(run(vault, [KIM], labels=LABELS[::-1])) == ["other"]
    assert values(run(vault, [KIM], client="globex")) == ["billing"]
    assert values(run(vault, [KIM], labels=["spam", "ham", "other"])) == ["spam"]


def test_under_a_key_a_label_that_is_gone_sends_the_row_to_review(vault):
    Decisions(vault, key="triage", client="acme").record([(KIM, "other"), (LEE, "technical")])
    gone, kept = run(vault, [KIM, LEE], labels=["billing", "technical"], key="triage")
    assert (gone.value, gone.source, gone.needs_review) == ("billing", "model", True)
    assert '"other"' in gone.review_reason
    assert (kept.value, kept.source) == ("technical", "human")


def test_structured_items_and_items_that_mask_to_nothing(vault):
    class Ticket(BaseModel):
        customer: int
        body: str

    items = [Ticket(customer=1, body="hi"), Ticket(customer=2, body="hi"), "kim@example.com"]
    decisions = Decisions(vault, labels=LABELS, client="acme")
    decisions.record([(items[0], "other"), (items[2], "technical")])
    assert values(run(vault, items)) == ["other", "billing", "technical"]


def test_export_withdraw_forget_and_erase(vault):
    decisions = Decisions(vault, labels=LABELS, client="acme")
    decisions.record([(KIM, "billing"), (LEE, "other"), ("Hello", "other")])
    decisions.record([(KIM, "technical")])
    assert dict(decisions.examples()) == {KIM: "technical", LEE: "other", "Hello": "other"}
    assert "example.com" not in repr(decisions.export())
    assert vault.forget(["kim@example.com"], client="acme")["decisions"] == 1
    assert decisions.withdraw([LEE, KIM]) == 1
    assert [decision.text for decision in decisions.export()] == ["Hello"]
    vault.erase(client="acme")
    assert decisions.export() == []
