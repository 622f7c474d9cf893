import pytest

from coquina import Budget, Classifier, ConfigurationError, FailureKind, Journal, Meter
from coquina.models import FallbackModel, OpenAIModel
from coquina_privacy import Vault
from simulator import completion, error
from support import LABELS, Writer, kinds, model_at, tickets, true_labels, values


@pytest.fixture
def model(provider):
    return OpenAIModel("gpt-4o", base_url=provider.url)


def test_concurrent_calls_stay_within_it_and_a_rerun_goes_on(provider, model, tmp_path):
    provider.latency = 0.05
    texts, meter = tickets(400), Meter()
    journal = Journal(Vault(f"sqlite:///{tmp_path}/v.db", key=Vault.new_key()))
    classifier = Classifier(LABELS, model, pack_size=10, journal=journal)
    stopped = classifier.run_sync(texts, budget=0.03, meter=meter)
    assert set(kinds(stopped)) == {None, FailureKind.BUDGET}
    assert 0.024 < meter.cost <= 0.03
    assert provider.most_in_flight > 1
    assert values(classifier.run_sync(texts, budget=10)) == true_labels(texts)
    assert len(provider.items_asked) == len(texts)


def test_replies_far_dearer_than_guessed_do_not_overshoot(provider, model):
    def reason_at_length(call):
        usage = {"prompt_tokens": 300, "completion_tokens": 5000}
        return completion({"answers": provider.entries(call)}) | {"usage": usage}

    provider.intercept, provider.latency = reason_at_length, 0.05
    budget = Budget(0.3)
    Classifier(LABELS, model, pack_size=10, budget=budget).run_sync(tickets(300))
    assert 0.2 < budget.spent <= 0.3


def test_an_object_spans_runs_and_a_number_does_not(provider, model):
    usage = {"prompt_tokens": 10, "completion_tokens": 1000}
    provider.intercept = lambda call: completion("Done.") | {"usage": usage}
    shared, each = Writer(model, budget=Budget(0.015)), Writer(model, budget=0.015)
    assert kinds([shared.run_sync("x") for _ in range(2)]) == [None, FailureKind.BUDGET]
    assert kinds([each.run_sync("x") for _ in range(2)]) == [None, None]


def test_a_failed_call_costs_nothing(provider, model):
    provider.intercept, budget = lambda call: error(400), Budget(1)
    assert not Writer(model, budget=budget).run_sync("x")
    assert budget.spent == 0


def test_a_budget_of_nothing_sends_nothing(provider, model):
    assert kinds([Writer(model).run_sync("x", budget=0)]) == [FailureKind.BUDGET]
    assert not provider.calls


def test_every_model_of_a_chain_needs_a_price(provider, model):
    for unpriced in (model_at(provider), FallbackModel(model, model_at(provider))):
        with pytest.raises(ConfigurationError, match="No price is known for sim"):
            Writer(unpriced, budget=1).run_sync("x")
    assert not provider.calls


@pytest.mark.parametrize("amount", [-1, float("nan"), "5", True])
def test_a_budget_is_an_amount(model, amount):
    with pytest.raises(ConfigurationError, match="US dollars"):
        Writer(model, budget=amount)
