"""What a saved answer is found by: the task and the model that gave it, not the shell's wording."""

from dataclasses import replace

import pytest

from coquina import Classifier, Journal
from coquina.batch import packs
from coquina.models import FallbackModel, OpenAIModel
from coquina_privacy import Vault
from simulator import completion, error
from support import LABELS, Writer, tickets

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
