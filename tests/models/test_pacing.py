"""Rate limits and small servers."""

import asyncio

import pytest

from coquina import Classifier
from coquina_privacy import Masker
from simulator import RateLimit, error
from support import LABELS, model_at, tickets, true_labels, values

pytestmark = pytest.mark.usefixtures("clock")


def classifier(model, **options):
    return Classifier(LABELS, model, masker=Masker.off(), **options)


@pytest.mark.parametrize(
    "limits", [(60_000, 1_200_000), (2400, 10**9)], ids=["tokens bind", "requests bind"]
)
async def test_agents_on_one_model_share_the_pace_in_its_headers(provider, limits):
    provider.rate_limit, provider.latency = RateLimit(*limits, burst=0.3), 0.02
    model, texts = model_at(provider), tickets(1000)
    jobs = [classifier(model, pack_size=20).run(texts) for _ in range(2)]
    for outcomes in await asyncio.gather(*jobs):
        assert values(outcomes) == true_labels(texts)
    assert provider.rate_limit.refusals <= 12  # Of 100 calls; the rest is room for a busy machine.


def test_without_headers_a_rate_limit_still_fails_no_row(provider):
    provider.rate_limit = RateLimit(2400, 10**9, burst=0.5, headers=False)
    assert all(classifier(model_at(provider), pack_size=5, retries=1).run_sync(tickets(600)))
    assert 0 < provider.rate_limit.refusals < 60


def test_a_pace_set_by_hand_draws_no_refusal(provider):
    provider.rate_limit = RateLimit(1200, 10**9, burst=2, headers=False)
    model = model_at(provider, requests_per_minute=1200)
    assert all(classifier(model, pack_size=1).run_sync(tickets(70)))
    assert provider.rate_limit.refusals == 0


def test_a_pack_larger_than_the_burst_is_split(provider):
    provider.rate_limit = RateLimit(60_000, 240_000, burst=0.2)
    assert all(classifier(model_at(provider)).run_sync(tickets(100)))


def test_a_server_that_queues_is_not_buried(provider):
    one_at_a_time = asyncio.Lock()

    async def serve(call):
        async with one_at_a_time:
            await asyncio.sleep(0.05)

    provider.intercept = serve
    assert all(classifier(model_at(provider), pack_size=1).run_sync(tickets(60)))
    assert provider.most_in_flight < 20


def test_a_server_that_turns_calls_away_loses_no_row(provider):
    provider.intercept = lambda call: error(503) if provider.in_flight > 2 else asyncio.sleep(0.03)
    assert all(classifier(model_at(provider), pack_size=5).run_sync(tickets(300)))


def test_a_large_server_gets_many_calls_at_once(provider):
    provider.latency = 0.5
    assert all(classifier(model_at(provider), pack_size=1).run_sync(tickets(150)))
    assert provider.most_in_flight > 16


def test_a_refusal_as_a_window_ends_fails_no_row(provider):
    stated = {"limit": "100000", "remaining": "10", "reset": "20ms"}
    headers = {f"x-ratelimit-{name}-tokens": value for name, value in stated.items()}
    provider.intercept = lambda call: error(429, "", headers) if len(provider.calls) == 1 else None
    assert all(classifier(model_at(provider), retries=0).run_sync(tickets(1)))


def test_one_outsize_item_does_not_shrink_packs_for_good(provider):
    too_long = {"code": "context_length_exceeded"}
    provider.intercept = lambda call: error(400, **too_long) if 'E7"' in call.text else None
    classifier(model_at(provider), pack_size=50).run_sync(tickets(5000))
    assert len(provider.calls) < 250  # 100 is the least.
