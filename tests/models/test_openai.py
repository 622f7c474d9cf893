"""The OpenAI code over real HTTP."""

import asyncio
import logging
import time
from dataclasses import dataclass
from typing import Literal

import pytest
from aiohttp import web
from pydantic import BaseModel, Field

from coquina import Classifier, ConfigurationError
from coquina.models import OpenAIModel
from simulator import completion, error
from support import LABELS, Judge, Triage, Writer, agent_for, kinds, model_at, tickets

GOOD = {"label": "billing", "reason": "Paid twice."}


def in_turn(*replies):
    """Intercept with each reply once, then let the provider answer as usual."""
    remaining = list(replies)
    return lambda call: remaining.pop(0) if remaining else None


@dataclass
class Line:
    sku: str
    count: int = 1


class Order(BaseModel):
    title: str = Field(max_length=20, description="A short name.")
    kind: Literal["order"]
    first: Line = Field(description="The main line.")
    rest: list[Line] | None = None


def test_what_goes_on_the_wire(provider, snapshot):
    provider.intercept = lambda call: completion("?")
    model = model_at(provider, headers={"X-Team": "support"})
    Writer(model, temperature=0, max_output_tokens=50).run_sync("write to kim@example.com")
    Judge(model, retries=1).run_sync("charged twice")
    agent_for(Order)(model, retries=0).run_sync({"text": "two bolts"})
    agent_for(dict[str, int])(model, retries=0).run_sync("count the words")
    Triage(model, retries=1).run_sync(["charged twice", {"body": "call +1 202-555-0143"}])
    labels = {"billing": "Money.", "other": ""}
    classifier = Classifier(labels, model, examples=[("refund", "billing")], retries=0)
    classifier.run_sync(["hello", "bye"])
    classifier.run_sync(["hello"])
    assert [call.body for call in provider.calls] == snapshot
    headers = provider.calls[0].headers
    assert (headers["Authorization"], headers["X-Team"]) == ("Bearer test-key", "support")
    assert headers["Content-Type"] == "application/json"
    assert "X-Stainless-OS" not in headers


@pytest.mark.parametrize("accepted", [{"json_object", None}, {None}])
def test_it_steps_down_from_a_schema_and_remembers(provider, accepted):
    def form(call):
        return call.body.get("response_format", {}).get("type")

    provider.intercept = lambda call: (
        completion(GOOD) if form(call) in accepted else error(400, "response_format is unsupported")
    )
    agent = Judge(model_at(provider), retries=0)
    assert agent.run_sync("x")
    before = len(provider.calls)
    assert agent.run_sync("y")
    assert len(provider.calls) == before + 1
    assert "JSON" in provider.calls[-1].system
    assert '"enum"' in provider.calls[-1].system


def test_the_output_limit_goes_under_the_name_the_server_takes(provider):
    refusal = error(400, "Use 'max_completion_tokens' instead.", param="max_tokens")
    provider.intercept = in_turn(refusal, completion("ok"))
    assert Writer(model_at(provider), max_output_tokens=9, retries=0).run_sync("x")
    assert provider.calls[-1].body["max_completion_tokens"] == 9


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (lambda: {"choices": []}, "provider_error"),
        (lambda: {"choices": None}, "provider_error"),
        (lambda: {"error": {"message": "Zebra upstream failed"}}, "provider_error"),
        (lambda: {"error": {"code": 402, "message": "Zebra"}}, "quota"),
        (lambda: web.Response(text="<html>Zebra</html>"), "provider_error"),
        (lambda: completion(None, refusal="Not for Zebra."), "refused"),
        (lambda: completion(None, "content_filter"), "refused"),
        (lambda: completion("Zeb", "length"), "truncated"),
        (lambda: completion(None), "invalid_reply"),
        (lambda: error(401, "Zebra"), "auth"),
        (lambda: error(429, type="insufficient_quota"), "quota"),
        (lambda: error(429, "Slow down, Zebra"), "rate_limited"),
        (lambda: error(404, "Zebra"), "bad_request"),
        (lambda: error(400, "Cannot read Zebra", code="Zebra"), "bad_request"),
        (lambda: error(400, "This model's maximum context length is 8192", code=400), "too_long"),
        (lambda: error(500, "Context size has been exceeded"), "too_long"),
        (lambda: error(529, "Zebra"), "provider_error"),
        (lambda: asyncio.sleep(30), "timeout"),
    ],
)
def test_every_fault_is_typed_and_quotes_nothing(provider, caplog, reply, kind):
    provider.intercept = lambda call: reply()
    with caplog.at_level(logging.DEBUG):
        outcome = Writer(model_at(provider, timeout=1), retries=0).run_sync("Zebra")
    assert outcome.failure.kind == kind
    assert len(provider.calls) == 1
    assert "Zebra" not in repr(outcome) + caplog.text


def test_there_is_one_retry_layer(provider):
    provider.intercept = lambda call: error(500)
    assert not Writer(model_at(provider), retries=2).run_sync("x")
    assert len(provider.calls) == 3


def test_all_workers_wait_out_a_rate_limit_and_no_row_fails(provider):
    async def limit_once(call):
        if call is provider.calls[0]:
            return error(429, headers={"retry-after-ms": "700"})
        await asyncio.sleep(0.3 if len(provider.calls) <= 2 else 0)
        return None

    provider.intercept = limit_once
    assert all(Classifier(LABELS, model_at(provider), concurrency=2).run_sync(tickets(300)))
    assert min(call.at for call in provider.calls[2:]) - provider.calls[0].at >= 0.7


def test_rate_limits_use_up_no_retries(provider):
    provider.intercept = in_turn(*[error(429, headers={"retry-after": "0"}) for _ in range(6)])
    assert all(Classifier(LABELS, model_at(provider), retries=1).run_sync(tickets(3)))


@pytest.mark.parametrize(
    ("stop", "kind", "most_calls"),
    [(lambda: error(401), "auth", 15), (lambda: error(429, type="insufficient_quota"), "quota", 3)],
)
def test_a_dead_key_stops_sending_and_keeps_finished_results(
    provider, clock, stop, kind, most_calls
):
    provider.intercept = lambda call: stop() if len(provider.calls) > 2 else None
    model = model_at(provider)
    classifier = Classifier(LABELS, model, concurrency=1, pack_size=50)
    assert kinds(classifier.run_sync(tickets(3000))) == [None] * 100 + [kind] * 2900
    assert Writer(model).run_sync("x").failure.kind == kind
    assert len(provider.calls) <= most_calls
    provider.intercept = None
    assert all(classifier.run_sync(tickets(200)))


def test_a_dead_key_stops_the_other_models_that_use_it(provider):
    provider.intercept = lambda call: completion("ok")
    first, second = Writer(model_at(provider)), Writer(model_at(provider))
    assert second.run_sync("x")
    provider.intercept = lambda call: error(401)
    assert kinds([first.run_sync("x"), second.run_sync("x")]) == ["auth", "auth"]
    assert len(provider.calls) == 2


@pytest.mark.slow
def test_an_outage_stops_a_large_job_and_the_next_run_recovers(provider):
    provider.intercept = lambda call: error(503)
    model = model_at(provider)
    outcomes = Classifier(LABELS, model).run_sync(tickets(20_000))
    assert set(kinds(outcomes)) <= {"unavailable", "provider_error"}
    assert len(provider.calls) < 60
    provider.intercept = lambda call: completion("Back.")
    assert Writer(model).run_sync("x")


def test_a_short_outage_loses_nothing(provider, clock):
    provider.intercept = lambda call: (
        error(503) if time.monotonic() - provider.calls[0].at < 2 else None
    )
    assert all(Classifier(LABELS, model_at(provider)).run_sync(tickets(2000)))


def test_a_request_that_is_always_rejected_is_not_halved_to_the_end(provider):
    provider.intercept = lambda call: error(400, "No.", param="temperature")
    outcomes = Classifier(LABELS, model_at(provider)).run_sync(tickets(5000))
    assert set(kinds(outcomes)) == {"bad_request"}
    assert "temperature" in outcomes[0].failure.message
    assert len(provider.calls) < 500  # Halving every pack would take 9,900.


@pytest.mark.parametrize(
    ("reason", "kind"),
    [("MAX_TOKENS", "truncated"), ("SAFETY", "refused"), ("network_error", "provider_error")],
)
def test_half_a_text_is_no_answer_in_any_vendors_words(provider, reason, kind):
    provider.intercept = lambda call: completion("Half a sent", reason)
    assert kinds([Writer(model_at(provider), retries=0).run_sync("x")]) == [kind]


def test_a_clients_own_key_replaces_one_given_as_a_header(provider):
    provider.intercept = lambda call: completion("Hello")
    shared = model_at(provider, headers={"Authorization": "Bearer shared", "X-Team": "support"})
    Writer(shared.with_credentials(api_key="own")).run_sync("x")
    headers = provider.calls[0].headers
    assert (headers["Authorization"], headers["X-Team"]) == ("Bearer own", "support")


def test_a_key_that_was_pasted_badly_is_not_taken_for_an_outage(provider):
    with pytest.raises(ConfigurationError, match="one line of ASCII"):
        OpenAIModel("sim", base_url=provider.url, api_key="sk-abc\u200b")
