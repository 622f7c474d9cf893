"""What every provider's model does alike, over real HTTP."""

import json
import logging
import pickle

import pytest

from coquina import Classifier
from coquina.models import ReplySchema
from coquina.outcome import Usage
from models.wire import KINDS, Raw, Say, ask, failure_of, fault, model_of, request
from support import LABELS, Judge, Writer, tickets, true_labels, values

pytestmark = pytest.mark.parametrize("kind", KINDS)

GOOD = {"label": "billing", "reason": "Paid twice."}
LIMITS = {"X-RateLimit-Limit-Requests": 60, "X-RateLimit-Remaining-Requests": 7}


def test_text_usage_and_limits(kind, server):
    server.reply = Say("Hi.", headers=LIMITS)
    reply = ask(model_of(kind, server))
    assert (reply.text, reply.finish, reply.usage) == ("Hi.", "stop", Usage(30, 5, 4, 3))
    assert (reply.limits.requests.limit, reply.limits.requests.remaining) == (60, 7)


def test_the_body_is_what_is_posted(kind, server):
    model = model_of(kind, server, headers={"X-Team": "support"})
    shape = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    settings = {"schema": ReplySchema("a", shape, True), "max_output_tokens": 77}
    ask(model, **settings)
    [call] = server.calls
    assert call.body == model.body(request(**settings))
    assert call.asks_for_a_format
    assert 77 in call.body.values()
    assert (call.headers["X-Team"], call.headers["Content-Type"]) == ("support", "application/json")
    assert "X-Stainless-OS" not in call.headers


def test_a_typed_result_is_masked_and_restored(kind, server):
    server.reply = lambda seen: Say({"label": "billing", "reason": seen.last_turn})
    outcome = Judge(model_of(kind, server)).run_sync("Write to kim@example.com")
    assert "kim@example.com" in outcome.value.reason
    assert "kim@" not in json.dumps(server.calls[0].body)


def test_a_pack(kind, server):
    def answer(seen):
        pack = json.loads(seen.last_turn).items()
        return Say({"answers": [{"id": int(n), "label": text.split()[0]} for n, text in pack]})

    server.reply, texts = answer, tickets(6)
    outcomes = Classifier(LABELS, model_of(kind, server), pack_size=6).run_sync(texts)
    assert (values(outcomes), len(server.calls)) == (true_labels(texts), 1)


def test_it_steps_down_to_a_schema_in_the_prompt_and_remembers(kind, server):
    server.reply = lambda seen: fault(400, "Bad schema.") if seen.asks_for_a_format else Say(GOOD)
    agent = Judge(model_of(kind, server), retries=0)
    assert agent.run_sync("x")
    before = len(server.calls)
    assert len({json.dumps(call.body) for call in server.calls}) == before
    assert agent.run_sync("y")
    assert len(server.calls) == before + 1
    assert "technical" in json.dumps(server.calls[-1].body)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Say("Zebra", "length"), "truncated"),
        (Say("Zebra", "refusal"), "refused"),
        (Raw(200, b"<html>Zebra</html>"), "provider_error"),
        (Raw(200, {"content": "Zebra", "output": "Zebra", "choices": "Zebra"}), "provider_error"),
        (Raw(307, {}, {"Location": "/elsewhere"}), "bad_request"),
        (fault(400, "prompt is too long: Zebra"), "too_long"),
        (fault(401, "Zebra test-key"), "auth"),
        (fault(402, "Zebra"), "quota"),
        (fault(429, "Zebra", type="enforced_spend_limit_reached"), "quota"),
        (fault(404, "Zebra"), "bad_request"),
        (fault(529, "Zebra"), "provider_error"),
    ],
)
def test_a_fault_is_typed_asked_once_and_quotes_nothing(kind, server, caplog, reply, expected):
    server.reply = reply
    with caplog.at_level(logging.DEBUG):
        outcome = Writer(model_of(kind, server), retries=0).run_sync("Zebra")
    assert (outcome.failure.kind, len(server.calls)) == (expected, 1)
    for secret in ("Zebra", "test-key"):
        assert secret not in repr(outcome) + caplog.text


def test_a_rate_limit_carries_its_wait_and_limits(kind, server):
    server.reply = fault(429, headers={"Retry-After": 3, **LIMITS})
    error = failure_of(model_of(kind, server))
    assert (error.kind, error.retry_after, error.limits.requests.limit) == ("rate_limited", 3, 60)


def test_a_timeout_holds_no_request(kind, server):
    server.reply = None
    error = failure_of(model_of(kind, server, timeout=0.1))
    assert (error.kind, error.__context__) == ("timeout", None)


def test_a_used_model_can_be_pickled(kind, server):
    model = model_of(kind, server, requests_per_minute=9, tokens_per_minute=99, context_window=999)
    model.check()
    ask(model)
    twin = pickle.loads(pickle.dumps(model))
    assert ask(twin).text == "Hi."
    assert (twin.account, twin.endpoint) == (model.account, model.endpoint)
    assert (twin.requests_per_minute, twin.tokens_per_minute, twin.context_window) == (9, 99, 999)
    assert repr(twin) == f"sim at {server.url.removeprefix('http://')}"


def test_other_credentials(kind, server, second_server):
    model = model_of(kind, server, headers={"X-Secret": "test-header"})
    rekeyed = model.with_credentials(api_key="their-key")
    moved = model.with_credentials(base_url=second_server.url + KINDS[kind][1])
    for each in (rekeyed, moved, model):
        ask(each)
    assert type(rekeyed) is type(moved) is type(model)
    assert len({model.account, rekeyed.account, moved.account}) == 3
    theirs, ours = (str(call.headers) for call in server.calls)
    assert "their-key" in theirs
    assert "test-key" not in theirs
    assert "test-key" in ours
    assert second_server.calls[0].path == server.calls[0].path
    assert "test-" not in str(second_server.calls[0].headers)


@pytest.mark.parametrize("api_key", [None, "test-key"])
def test_no_other_provider_s_settings_are_sent(kind, server, monkeypatch, api_key):
    variables = {
        "openai": ["OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"],
        "anthropic": ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        "azure": ["AZURE_OPENAI_API_KEY"],
        "google": ["GOOGLE_API_KEY", "GEMINI_API_KEY"],
    }
    for owner, names in variables.items():
        for name in names:
            monkeypatch.setenv(name, f"of-{owner}")
        lines = [f"{header}: of-{owner}" for header in ("authorization", "API-Key", "X-Gateway")]
        monkeypatch.setenv(f"{owner.upper()}_CUSTOM_HEADERS", "\n".join(lines))
    model = model_of(kind, server, api_key=api_key)
    ask(model)
    ask(model.with_credentials(api_key="their-key"))
    ours, theirs = (str(call.headers) for call in server.calls)
    assert {owner for owner in variables if f"of-{owner}" in ours} <= {model.provider}
    assert "of-" not in theirs
    assert "their-key" in theirs
