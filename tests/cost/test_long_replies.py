"""No reply, however long, takes a run past its budget."""

import pytest

from coquina import Budget, Classifier, FailureKind
from coquina.models import OpenAIModel
from coquina.teams import Sequential
from simulator import completion, error
from support import LABELS, Writer, kinds, tickets


@pytest.fixture
def model(provider):
    return OpenAIModel("gpt-4o", base_url=provider.url)


def writing(call, tokens, content="Done."):
    """A reply of that many tokens, cut off where the request says."""
    limit = call.body.get("max_tokens") or tokens
    reply = completion(content) if tokens <= limit else completion("", "length")
    return reply | {"usage": {"prompt_tokens": 10, "completion_tokens": min(tokens, limit)}}


def test_a_first_reply_is_cut_off_where_the_money_ends(provider, model):
    provider.intercept, budget = lambda call: writing(call, 100_000), Budget(0.05)
    assert kinds([Writer(model).run_sync("x", budget=budget)]) == [FailureKind.BUDGET]
    assert 0.04 < budget.spent <= 0.05


def test_replies_that_turn_long_together_stay_within_it(provider, model):
    def reply(call):
        tokens = 100 if len(provider.calls) < 3 else 100_000
        return writing(call, tokens, {"answers": provider.entries(call)})

    provider.intercept, provider.latency, budget = reply, 0.02, Budget(0.5)
    Classifier(LABELS, model, pack_size=10).run_sync(tickets(300), budget=budget)
    assert budget.spent <= 0.5
    assert provider.most_in_flight > 1


def test_a_long_reply_that_the_budget_covers_still_comes(provider, model):
    writer = Writer(model, budget=Budget(5))
    for tokens in (10, 3000, 40_000):
        provider.intercept = lambda call, tokens=tokens: writing(call, tokens)
        assert writer.run_sync("x").value == "Done."


def test_a_model_with_a_lower_limit_of_its_own_still_answers(provider, model):
    def reply(call):
        is_too_much = call.body.get("max_tokens", 0) > 4096
        return error(400, "The limit is too large: 4096.") if is_too_much else writing(call, 10)

    provider.intercept = reply
    assert Writer(model).run_sync("x", budget=5).value == "Done."


@pytest.mark.parametrize(("of_team", "of_agent"), [(0.02, 5), (5, 0.02)])
def test_the_smaller_of_two_budgets_sets_the_limit(provider, model, of_team, of_agent):
    provider.intercept = lambda call: writing(call, 10)
    assert Sequential(Writer(model, budget=of_agent), budget=of_team).run_sync("x")
    assert 1500 < provider.calls[0].body["max_tokens"] <= 2000
