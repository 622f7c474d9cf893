"""A chain of models."""

import pickle

import pytest

from coquina.errors import ConfigurationError
from coquina.models import FallbackModel
from coquina.models.specs import resolve_model
from models.wire import Say, ask, failure_of, fault, model_of, request
from support import Writer


@pytest.fixture
def chain(server, second_server):
    first = model_of("openai", server, "first", timeout=30)
    return FallbackModel(first, model_of("google", second_server, "second", api_key="other"))


def test_the_first_answers_while_it_can(chain, server, second_server):
    assert ask(pickle.loads(pickle.dumps(chain))).model == "first"
    assert (server.calls[0].body, second_server.calls) == (chain.body(request()), [])


@pytest.mark.parametrize(
    "reply",
    [fault(503), fault(401), fault(429, type="insufficient_quota"), fault(404), None],
)
def test_it_moves_on(chain, server, second_server, reply):
    server.reply = reply
    chain.members[0].timeout = 30 if reply else 0.1
    outcome = Writer(chain, retries=0).run_sync("x")
    assert (outcome.value, outcome.model) == ("Hi.", "second")
    assert second_server.calls[0].headers["Authorization"] == "Bearer other"


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (fault(429), "rate_limited"),
        (fault(400, code="content_filter"), "refused"),
        (Say("No.", "refusal"), "refused"),
    ],
)
def test_a_working_model_s_no_stands(chain, server, second_server, reply, kind):
    server.reply = reply
    assert Writer(chain, retries=0).run_sync("x").failure.kind == kind
    assert not second_server.calls


def test_each_member_has_its_own_breaker(chain, server, second_server):
    server.reply = fault(401)
    assert all(Writer(chain).run_sync(text) for text in "abc")
    assert (len(server.calls), len(second_server.calls)) == (1, 3)


@pytest.mark.parametrize("statuses", [(401, 503), (503, 401)])
def test_one_dead_key_does_not_end_the_retries(chain, server, second_server, statuses):
    server.reply, second_server.reply = map(fault, statuses)
    error = failure_of(chain)
    assert (error.kind, error.lasting) == ("provider_error", False)


def test_a_spec_with_commas_takes_the_strictest_member_s_limits(server, monkeypatch):
    for variable in ("ANTHROPIC_BASE_URL", "OLLAMA_HOST"):
        monkeypatch.setenv(variable, server.url)
    chain = resolve_model("anthropic:a, ollama:b:8b")
    assert [member.name for member in chain.members] == ["a", "b:8b"]
    assert (chain.pack_size, chain.unsupported) == (1, ("temperature",))


@pytest.mark.parametrize("spec", ["openai:a,", "openai:a,b", "openai:a,local"])
def test_a_bad_chain_is_refused(spec):
    with pytest.raises(ConfigurationError):
        resolve_model(spec)


def test_one_key_serves_only_a_chain_at_one_provider(chain, server):
    with pytest.raises(ConfigurationError, match="different providers"):
        chain.with_credentials(api_key="theirs")
    alike = FallbackModel(model_of("openai", server, "a"), model_of("openai", server, "b"))
    ask(alike.with_credentials(api_key="theirs"))
    assert server.calls[0].headers["Authorization"] == "Bearer theirs"


def test_a_stand_in_is_logged_once(chain, server, caplog):
    server.reply = fault(401)
    assert all(Writer(chain).run_sync("x") for _ in range(2))
    assert caplog.text.count("second stands in for first, which failed (auth).") == 1
