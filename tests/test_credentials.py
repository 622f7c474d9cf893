import pytest

from coquina import Classifier, ConfigurationError, Credentials, FailureKind
from coquina.models import FallbackModel, OpenAIModel
from coquina.models.batch_api import BatchApiModel
from coquina_privacy import Vault
from simulator import Provider, error
from support import LABELS, Writer, kinds, model_at, tickets

KEY = "sk-acme-0123456789-wxyz"


@pytest.fixture
def vault(database_url):
    with Vault(database_url, key=Vault.new_key()) as opened:
        yield opened


@pytest.fixture
def credentials(vault):
    return Credentials(vault)


def keys_seen(provider):
    return [call.headers["Authorization"].removeprefix("Bearer ") for call in provider.calls]


def test_a_rejected_key_stops_only_its_client(provider, credentials):
    credentials.set("openai", client="Acme", api_key=KEY)
    provider.intercept = lambda call: error(401) if KEY in call.headers["Authorization"] else None
    classifier = Classifier(LABELS, model_at(provider), credentials=credentials)
    results = [kinds(classifier.run_sync(tickets(1), client=c)) for c in ("acme", "zeta", None)]
    assert results == [[FailureKind.AUTH], [None], [None]]
    assert keys_seen(provider) == [KEY, "test-key", "test-key"]


def test_an_own_endpoint_never_gets_the_shared_key(provider, credentials):
    classifier = Classifier(LABELS, model_at(provider), credentials=credentials)
    with Provider() as own:
        for url in (own.url, provider.url):
            credentials.set("openai", client="acme", base_url=url)
            assert all(classifier.run_sync(tickets(1), client="acme"))
    assert keys_seen(own) == keys_seen(provider) == ["none"]


@pytest.mark.parametrize("spec", ["openai:sim", "azure:sim"])
def test_a_client_with_its_own_key_needs_no_shared_one(provider, credentials, spec, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", provider.url)
    credentials.set(spec.partition(":")[0], client="acme", api_key=KEY, base_url=provider.url)
    classifier = Classifier(LABELS, spec, credentials=credentials)
    assert classifier.run_sync([], client="acme") == []
    assert classifier.model_for("acme").endpoint.startswith(provider.url.removesuffix("/v1"))
    with pytest.raises(ConfigurationError, match="needs an"):
        classifier.run_sync([], client="zeta")


def test_equal_credentials_share_one_model(provider, credentials):
    for client, key in (("a", KEY), ("b", KEY), ("c", "other")):
        credentials.set("openai", client=client, api_key=key)
    model_for = Classifier(LABELS, model_at(provider), credentials=credentials).model_for
    assert model_for("a") is model_for("b") is not model_for("c")


def test_a_chain_changes_only_that_provider(credentials):
    credentials.set("openai", client="acme", base_url="http://localhost:1/v1")
    chain = FallbackModel(OpenAIModel("first"), "ollama:second")
    own = credentials.apply(chain, "acme")
    assert own.members[0].endpoint == "http://localhost:1/v1"
    assert own.members[1] is chain.members[1]
    assert credentials.apply(chain, "acme") is own


def test_the_batch_api_goes_to_the_clients_endpoint(provider, vault, credentials):
    credentials.set("openai", client="acme", base_url="http://localhost:1/v1")
    model = BatchApiModel(model_at(provider), vault, client="acme")
    assert credentials.apply(model, "acme").endpoint == "http://localhost:1/v1"


def test_removing_and_erasing_take_effect_at_once(provider, vault, credentials):
    classifier = Classifier(LABELS, model_at(provider), credentials=credentials)
    for client in ("acme", "zeta"):
        credentials.set("openai", client=client, api_key=KEY)
        classifier.run_sync(tickets(1), client=client)
    assert KEY not in repr(credentials.list())
    assert credentials.remove("openai", client="acme")
    assert not credentials.remove("openai", client="acme")
    assert vault.erase(client="zeta")["credentials"] == 1
    for client in ("acme", "zeta"):
        classifier.run_sync(tickets(1), client=client)
    assert keys_seen(provider) == [KEY, KEY, "test-key", "test-key"]
    assert credentials.list() == []


@pytest.mark.parametrize(
    "given", [{}, {"api_key": f"{KEY}\nmore"}, {"base_url": KEY}, {"base_url": f"http://a:{KEY}"}]
)
def test_mistakes_are_refused_without_quoting_them(credentials, given):
    with pytest.raises(ConfigurationError) as raised:
        credentials.set("openai", client="acme", **given)
    assert KEY not in str(raised.value)


def test_a_wrapper_cannot_send_a_clients_data_to_the_shared_endpoint(provider, credentials):
    class Wrapper:
        def __init__(self, model):
            self.name, self.complete = model.name, model.complete

    credentials.set("openai", client="acme", base_url="http://localhost:1/v1")
    wrapper = Wrapper(OpenAIModel("sim", base_url=provider.url))
    for model in (wrapper, FallbackModel(wrapper, OpenAIModel("sim", base_url=provider.url))):
        with pytest.raises(ConfigurationError, match="inside Wrapper"):
            Writer(model, credentials=credentials).run_sync("x", client="acme")
    assert not provider.calls
    assert credentials.apply(wrapper, "globex") is wrapper
    wrapper.provider = None
    assert credentials.apply(wrapper, "acme") is wrapper
