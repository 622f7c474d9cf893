"""Where the providers differ."""

import pickle
import sys
import time
from types import SimpleNamespace

import pytest

from coquina.errors import ConfigurationError
from coquina.models import AnthropicModel, AzureModel, OllamaModel, OpenAIModel
from coquina.models.openai import CompatibleModel
from coquina.models.specs import resolve_model
from models.wire import Raw, Say, ask, failure_of, fault, model_of, request
from support import Judge, Writer, agent_for


@pytest.mark.parametrize(
    ("spec", "variable", "path", "provider"),
    [
        ("openai:m", "OPENAI_BASE_URL", "/chat/completions", "openai"),
        ("openai:m-pro", "OPENAI_BASE_URL", "/chat/completions", "openai"),
        ("openai-responses:m", "OPENAI_BASE_URL", "/responses", "openai"),
        ("azure:m", "AZURE_OPENAI_ENDPOINT", "/openai/v1/chat/completions", "azure"),
        ("azure-responses:m", "AZURE_OPENAI_ENDPOINT", "/openai/v1/responses", "azure"),
        ("anthropic:m", "ANTHROPIC_BASE_URL", "/v1/messages", "anthropic"),
        ("google:m", "GOOGLE_BASE_URL", "/chat/completions", "google"),
        ("ollama:m:8b", "OLLAMA_HOST", "/v1/chat/completions", None),
    ],
)
def test_specs(server, monkeypatch, spec, variable, path, provider):
    if provider == "anthropic":
        pytest.importorskip("anthropic")
    monkeypatch.setenv(variable, server.url)
    model = resolve_model(spec)
    ask(model)
    [call] = server.calls
    assert (call.path, call.body["model"]) == (path, spec.partition(":")[2])
    assert model.provider == provider


@pytest.mark.parametrize(
    ("spec", "advice"),
    [("google:m", "GOOGLE_API_KEY"), ("azure:m", "AZURE_OPENAI_ENDPOINT"), ("ollama:", "no name")],
)
def test_a_missing_setting_is_named(spec, advice):
    with pytest.raises(ConfigurationError, match=advice):
        resolve_model(spec).check()


def test_a_missing_extra_names_its_command(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    monkeypatch.setitem(sys.modules, "azure.identity", None)
    with pytest.raises(ConfigurationError, match=r"coquina\[anthropic\]"):
        AnthropicModel("m", base_url=server.url).check()
    with pytest.raises(ConfigurationError, match=r"coquina\[azure\]"):
        AzureModel("m", base_url=server.url, entra=True).check()


@pytest.mark.parametrize(
    ("name", "field"), [("gpt-5.5", "messages"), ("gpt-5.5-pro", "input"), ("gpt-5-codex", "input")]
)
def test_openai_is_told_to_store_nothing_on_either_api(name, field):
    body = OpenAIModel(name).body(request())
    assert field in body
    assert body["store"] is False


def test_openai_can_send_a_new_model_to_responses(server, monkeypatch):
    monkeypatch.setattr(OpenAIModel, "_home", f"{server.url}/v1")
    only = fault(404, "This model is only supported in v1/responses.")
    server.reply = lambda seen: Say() if "input" in seen.body else only
    model = model_of("openai", server)
    assert [ask(model).text, ask(model).text] == ["Hi.", "Hi."]
    assert [call.path for call in server.calls] == ["/v1/chat/completions", *["/v1/responses"] * 2]


@pytest.mark.parametrize(
    ("tail", "version", "path"),
    [
        ("/openai/v1/", None, "/openai/v1/chat/completions"),
        ("/", "2024-10-21", "/openai/deployments/m/chat/completions?api-version=2024-10-21"),
        (
            "/openai/deployments/old/chat/completions?api-version=2025-01-01",
            None,
            "/openai/deployments/m/chat/completions?api-version=2025-01-01",
        ),
    ],
)
def test_azure_endpoints(server, tail, version, path):
    ask(AzureModel("m", base_url=server.url + tail, api_version=version, api_key="k"))
    [call] = server.calls
    assert (call.path, call.headers["api-key"], call.headers["Authorization"]) == (path, "k", None)


class FakeCredential:
    def __init__(self, lifetime):
        self.lifetime, self.issued = lifetime, 0

    def get_token(self, scope):
        if self.lifetime is None:
            raise RuntimeError("Zebra")
        self.issued += 1
        return SimpleNamespace(token=f"t{self.issued}", expires_on=time.time() + self.lifetime)


@pytest.mark.parametrize(("lifetime", "second"), [(3600, "t1"), (0, "t2")])
def test_an_entra_token_is_kept_until_it_nears_expiry(server, monkeypatch, lifetime, second):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "k")
    model = AzureModel("m", base_url=server.url, entra=FakeCredential(lifetime))
    ask(model)
    ask(model)
    sent = [(call.headers["Authorization"], call.headers["api-key"]) for call in server.calls]
    assert sent == [("Bearer t1", None), (f"Bearer {second}", None)]
    assert b"t1" not in pickle.dumps(model)


def test_entra_is_used_only_when_asked_for(server, second_server, monkeypatch):
    identity = SimpleNamespace(DefaultAzureCredential=lambda: FakeCredential(3600))
    monkeypatch.setitem(sys.modules, "azure.identity", identity)
    with pytest.raises(ConfigurationError, match="AZURE_OPENAI_API_KEY"):
        AzureModel("m", base_url=server.url).check()
    monkeypatch.setenv("COQUINA_AZURE_ENTRA", "1")
    model = AzureModel("m", base_url=server.url)
    ask(model)
    ask(model.with_credentials(base_url=second_server.url))
    assert server.calls[0].headers["Authorization"] == "Bearer t1"
    assert second_server.calls[0].headers["Authorization"] is None


def test_a_failed_sign_in_sends_and_quotes_nothing(server):
    error = failure_of(AzureModel("m", base_url=server.url, entra=FakeCredential(None)))
    assert (error.kind, server.calls) == ("auth", [])
    assert "Zebra" not in str(error)


def test_anthropic_caches_the_system_text_and_takes_no_temperature(server):
    model = model_of("anthropic", server)
    ask(model)
    assert server.calls[0].body == {
        "model": "sim",
        "max_tokens": 8192,
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": "Hello."}],
    }
    with pytest.raises(ConfigurationError, match="temperature"):
        Writer(model, temperature=0).run_sync("x")


def test_anthropic_gets_free_keys_in_the_prompt(server):
    server.reply = Say({"a": 1})
    assert agent_for(dict[str, int])(model_of("anthropic", server)).run_sync("x").value == {"a": 1}
    assert not server.calls[0].asks_for_a_format


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("schema_enforcement_failed", "invalid_reply"),
        ("model_context_window_exceeded", "truncated"),
        ("pause_turn", "provider_error"),
    ],
)
def test_anthropic_stop_reasons(server, reason, kind):
    server.reply = Say("Hi.", reason)
    assert Writer(model_of("anthropic", server), retries=0).run_sync("x").failure.kind == kind


def test_anthropic_is_sent_no_blank_turn(server):
    server.reply = Say("")
    Judge(model_of("anthropic", server), retries=1).run_sync("x")
    assert len(server.calls) == 2
    assert all(turn["content"].strip() for turn in server.calls[1].body["messages"])


def test_google_s_filter_and_thinking_tokens(server):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50}
    choice = {"finish_reason": "content_filter: PROHIBITED_CONTENT"}
    server.reply = Raw(200, {"choices": [choice], "usage": usage})
    reply = ask(model_of("google", server))
    assert (reply.finish, reply.usage.output_tokens) == ("refusal", 40)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9000", "http://127.0.0.1:9000/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://localhost/ollama/v1/", "https://localhost/ollama/v1"),
    ],
)
def test_the_forms_of_ollama_host(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    model = OllamaModel("m")
    assert (model.endpoint, model.pack_size, model.context_window) == (url, 1, None)


def test_a_new_provider_names_its_own_variables(server, monkeypatch):
    class AcmeModel(CompatibleModel):
        provider = None
        spec_prefix = "acme"
        key_variables = ("ACME_API_KEY",)
        _url_variable = "ACME_BASE_URL"

    monkeypatch.setenv("ACME_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("acme_api_key", " their-key\n")

    ask(AcmeModel("m"))

    assert server.calls[0].headers["authorization"] == "Bearer their-key"
