"""Saved answers, and what they are found by: the task and the model, not the shell's wording."""

import asyncio
import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from coquina import BatchAgent, Classifier, Journal
from coquina.batch import packs
from coquina.models import FallbackModel, OpenAIModel
from coquina.testing import ScriptedModel
from coquina_privacy import Masker, Vault, VaultError
from simulator import Provider, completion, error
from support import LABELS, Writer, agent_for, model_at, tickets, true_labels, values

KEY = bytes(range(32))


@pytest.fixture
def vault(tmp_path):
    return Vault(f"sqlite:///{tmp_path / 'vault.db'}", key=KEY)


def sources(outcomes):
    return [outcome.source for outcome in outcomes]


def test_a_rerun_asks_only_for_new_and_failed_items(database_url, provider):
    texts = tickets(120)

    def run(items):
        journal = Journal(Vault(database_url, key=KEY))
        provider.calls.clear()
        return Classifier(LABELS, model_at(provider), journal=journal).run_sync(items, client="a")

    assert not run([*texts, "other POISON"])[-1]
    again = run(texts)
    assert (values(again), provider.calls) == (true_labels(texts), [])
    assert {(outcome.source, outcome.usage.total_tokens) for outcome in again} == {("cache", 0)}
    provider.poison = "nothing now"
    assert all(run(["billing new", *texts, "other POISON"]))
    assert provider.items_asked == ["billing new", "other POISON"]


@pytest.mark.parametrize(
    ("change", "source"),
    [
        ({"max_output_tokens": 999, "pack_size": 3, "retries": 1}, "cache"),
        ({"client": " ACME"}, "cache"),
        ({"client": "globex"}, "model"),
        ({"client": None}, "model"),
        ({"labels": [*LABELS, "sales"]}, "model"),
        ({"labels": {"billing": "Money", "technical": "", "other": ""}}, "model"),
        ({"instructions": "Be strict."}, "model"),
        ({"examples": [("refund", "billing")]}, "model"),
        ({"temperature": 0.5}, "model"),
        ({"name": "larger"}, "model"),
        ({"fresh": True}, "model"),
        ({"max_age": timedelta()}, "model"),
    ],
)
def test_what_bears_on_an_answer_invalidates_it(vault, provider, change, source):
    def run(labels=LABELS, client="acme", name="sim", fresh=False, max_age=None, **options):
        model, journal = model_at(provider), Journal(vault, fresh=fresh, max_age=max_age)
        model.name = name
        return Classifier(labels, model, journal=journal, **options).run_sync(
            ["billing x"], client=client
        )

    run()
    assert sources(run(**change)) == [source]


def test_another_endpoint_is_another_model(vault, provider):
    with Provider() as second:
        for server in (provider, second):
            Classifier(LABELS, model_at(server), journal=Journal(vault)).run_sync(["billing x"])
        assert len(second.calls) == 1


def test_a_saved_answer_is_restored_for_whoever_asks(vault):
    model = ScriptedModel("Dear [EMAIL_1]")
    agent = Writer(model, journal=Journal(vault))
    outcomes = [agent.run_sync(f"from {name}@example.com") for name in ("kim", "lee")]
    assert values(outcomes) == ["Dear kim@example.com", "Dear lee@example.com"]
    assert len(model.requests) == 1


@pytest.mark.parametrize("masker", [Masker(), Masker(allow=["EMAIL"]), Masker.off()], ids=repr)
def test_forget_reaches_entries_however_they_were_masked(vault, tmp_path, masker):
    model = ScriptedModel.for_items(lambda item: f"about {item}")
    agent = agent_for(str, BatchAgent)(model, journal=Journal(vault), masker=masker)
    texts = ["refund kim@example.com", "cancel lee@example.com"]
    agent.run_sync(texts, client="acme")
    stored = (tmp_path / "vault.db").read_bytes()
    assert [word for word in (b"refund", b"about", b"example") if word in stored] == []
    assert vault.forget(["kim@example.com"], kind="EMAIL", client="acme")["journal"] == 1
    assert sources(agent.run_sync(texts, client="acme")) == ["model", "cache"]


async def test_two_jobs_share_one_database(database_url, provider):
    def job():
        journal = Journal(Vault(database_url, key=KEY))
        return Classifier(LABELS, model_at(provider), journal=journal).run(tickets(500))

    for outcomes in await asyncio.gather(job(), job()):
        assert values(outcomes) == true_labels(tickets(500))
    assert set(sources(await job())) == {"cache"}


def test_local_labels_do_not_depend_on_what_the_journal_has_seen(vault):
    labels = ["billing", "delivery", "login"]
    texts = ["I was charged twice", "Where is my parcel", "Reset my password", "Hmm"]
    journalled = Classifier(labels, "local", journal=Journal(vault))
    journalled.run_sync(texts[:2])
    assert journalled.run_sync(texts) == Classifier(labels, "local").run_sync(texts)
    assert journalled.run_sync(texts) == Classifier(labels, "local").run_sync(texts)
    assert Journal(vault).expire(timedelta()) == 6


def test_a_journal_written_in_format_1_answers(tmp_path):
    """This also fails if the built-in wording changes, which makes users pay for answers again."""
    shutil.copy(Path(__file__).parents[1] / "privacy/vault/format-1.db", tmp_path / "old.db")
    journal = Journal(Vault(f"sqlite:///{tmp_path / 'old.db'}", key=KEY))
    outcomes = Classifier(LABELS, ScriptedModel("?"), journal=journal).run_sync(["refund"])
    assert (values(outcomes), sources(outcomes)) == (["billing"], ["cache"])


@pytest.mark.parametrize("value", ["kim@example.com", "lee@example.org", "4471"])
def test_forget_reaches_unmasked_examples_answers_and_fields(vault, value):
    agent = agent_for(str, BatchAgent, fallback_prompt="As for kim@example.com.")(
        ScriptedModel.for_items(lambda item: "ask lee@example.org"),
        journal=Journal(vault),
        masker=Masker.off(),
    )
    assert agent.run_sync([{"password": 4471}])[0]
    assert vault.forget([value]) == {"tokens": 0, "journal": 1}


def test_twins_that_need_different_answers_are_each_paid_for_once(vault):
    def parse(self, raw):
        if raw not in ("A kim@example.com", "B lee@example.com"):
            raise ValueError
        return raw

    model = ScriptedModel("A [EMAIL_1]", "B [EMAIL_1]")
    agent = agent_for(str, parse=parse)(model, journal=Journal(vault))
    outcomes = [agent.run_sync(f"from {name}@example.com") for name in ("kim", "lee") * 2]
    assert sources(outcomes) == ["model", "model", "cache", "cache"]
    assert all(outcomes)


def test_a_read_only_journal_answers_and_pays_for_nothing(vault, tmp_path, provider):
    Classifier(LABELS, model_at(provider), journal=Journal(vault)).run_sync(["billing x"])
    read_only = Vault(f"sqlite:///file:{tmp_path / 'vault.db'}?mode=ro&uri=true", key=KEY)
    classifier = Classifier(LABELS, model_at(provider), journal=Journal(read_only))
    assert sources(classifier.run_sync(["billing x"])) == ["cache"]
    with pytest.raises(VaultError, match="readonly"):
        classifier.run_sync(["billing y"])
    assert len(provider.calls) == 1


TEXTS = tickets(60)


@pytest.fixture
def journal(tmp_path):
    with Vault(f"sqlite:///{tmp_path / 'vault.db'}", key=Vault.new_key()) as vault:
        yield Journal(vault)


@pytest.fixture
def chain(provider):
    def made(names):
        models = [OpenAIModel(name, base_url=provider.url) for name in names]
        return FallbackModel(*models) if len(models) > 1 else models[0]

    return made


def answered_by(model, journal):
    return {(o.model, o.source) for o in Classifier(LABELS, model, journal=journal).run_sync(TEXTS)}


@pytest.mark.parametrize(("before", "after"), [("a", "ab"), ("ab", "a"), ("ab", "acb")])
def test_the_first_models_answers_outlast_a_change_of_fallbacks(chain, journal, before, after):
    answered_by(chain(before), journal)
    assert answered_by(chain(after), journal) == {("a", "cache")}


def test_an_agents_answer_outlasts_one_too(provider, chain, journal):
    provider.intercept = lambda call: completion("Hello")
    assert Writer(chain("a"), journal=journal).run_sync("x").source == "model"
    assert Writer(chain("ab"), journal=journal).run_sync("x").source == "cache"


def test_a_new_first_model_is_asked_though_the_old_one_stays_as_a_fallback(chain, journal):
    answered_by(chain("b"), journal)
    assert answered_by(chain("ab"), journal) == {("a", "model")}


def test_a_stand_ins_answers_serve_the_chain_but_not_the_first_model(provider, chain, journal):
    provider.intercept = lambda call: error(503) if call.body["model"] == "a" else None
    answered_by(chain("ab"), journal)
    provider.intercept = None
    assert answered_by(chain("abc"), journal) == {("b", "cache")}
    assert answered_by(chain("a"), journal) == {("a", "model")}


def test_answers_outlast_a_change_of_the_built_in_wording(provider, chain, journal, monkeypatch):
    answered_by(chain("a"), journal)
    reworded = replace(packs.PACKED, task="Sort these.", labels="Choices:")
    monkeypatch.setattr(packs, "PACKED", reworded)
    assert answered_by(chain("a"), journal) == {("a", "cache")}
    Classifier(LABELS, chain("a")).run_sync(TEXTS)
    assert "Sort these." in provider.calls[-1].system
