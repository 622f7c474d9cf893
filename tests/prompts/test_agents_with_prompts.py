import asyncio
import json
from pathlib import Path
from unittest.mock import Mock

import pytest

from coquina import BatchAgent, Classifier, ConfigurationError, load_agent, load_agents
from coquina.testing import ScriptedModel
from coquina_prompts import FolderPrompts, Prompt, PromptsUnavailable, SqlPrompts
from coquina_prompts.agent_file import AgentFile
from support import LABELS, Writer, agent_for, kinds, model_at, tickets, values

ROOT = Path(__file__).parents[2]


async def test_each_request_carries_only_its_own_clients_prompt_and_items(provider):
    store, clients = SqlPrompts("sqlite://"), [f"c{n}x" for n in range(30)]
    for name in clients:
        store.save("k", f"Wording of {name}.", client=name, labels=[f"{name}-a", f"{name}-b"])
    provider.latency = 0.01
    classifier = Classifier(None, model_at(provider), key="k", prompts=store, pack_size=7)
    jobs = [classifier.run([f"{c}-a error E{n}" for n in range(20)], client=c) for c in clients]
    for name, outcomes in zip(clients, await asyncio.gather(*jobs), strict=True):
        assert {(o.value, o.prompt_version) for o in outcomes} == {(f"{name}-a", f"{name}@1")}
    for call in provider.calls:
        assert sum(name in json.dumps(call.body) for name in clients) == 1


def test_one_job_uses_one_version(provider):
    store = SqlPrompts("sqlite://")
    store.save("k", "Old")
    provider.intercept = lambda call: store.save("k", "New") and None
    classifier = Classifier(LABELS, model_at(provider), key="k", prompts=store, concurrency=1)
    assert {o.prompt_version for o in classifier.iterate_sync(tickets(1200))} == {"shared@1"}
    assert not any("New" in call.system for call in provider.calls)


class Down:
    def get(self, key, *, client=None):
        raise PromptsUnavailable


def test_with_the_store_down_fallback_answers_need_review():
    outcome = Writer(ScriptedModel("ok"), prompts=Down()).run_sync("x", client="acme")
    assert (outcome.ok, outcome.needs_review, outcome.prompt_version) == (True, True, "fallback")


def test_nothing_is_sent_if_the_labels_or_model_were_to_come_from_the_store(provider, monkeypatch):
    monkeypatch.setenv("COQUINA_MODEL", "openai:sim")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    for labels, model in ((None, "openai:sim"), (LABELS, None)):
        outcomes = Classifier(labels, model, key="k", prompts=Down()).run_sync(["billing x"])
        assert kinds(outcomes) == ["unavailable"]
    assert provider.calls == []


def test_variables_are_masked_never_evaluated_and_restored_in_every_row():
    prompt = 'Sign as {{ agent }}. {{extra}} Form: {"a": {"b": 1}} \\{{kept}}'
    model = ScriptedModel.for_items(lambda item: f"{item} from [VAR_EMAIL_1]")
    agent = agent_for(str, BatchAgent, fallback_prompt=prompt)(model)
    variables = {"agent": "kim@example.com", "extra": "{{agent}}"}
    outcomes = agent.run_sync(["{{agent}}", "to lee@example.com"], variables=variables)
    assert values(outcomes) == [
        "{{agent}} from kim@example.com",
        "to lee@example.com from kim@example.com",
    ]
    system = model.requests[0].messages[0].text
    assert system.startswith('Sign as [VAR_EMAIL_1]. {{agent}} Form: {"a": {"b": 1}} {{kept}}')
    with pytest.raises(ConfigurationError, match="extra"):
        agent.run_sync(["x"], variables={"agent": "me"})
    assert len(model.requests) == 1


def test_an_output_schema_is_sent_and_enforced():
    model = ScriptedModel({"summary": "x"}, {"summary": "From [EMAIL_1]", "urgent": True})
    agent = load_agents(ROOT / "samples/agents", model)["summary"]
    outcome = agent.run_sync("mail kim@example.com", variables={"language": "French"})
    assert outcome.value == {"summary": "From kim@example.com", "urgent": True}
    first, second = model.requests
    assert (first.schema.strict, first.max_output_tokens) == (True, 400)
    assert "required" in second.messages[-1].text.partition(".")[0]
    assert agent.description == "Summarises a ticket."


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"agent.yaml": "temprature: 1"}, r"agent\.yaml: temprature .* Did you mean temperature"),
        ({"clients/b/agent.yaml": "lables: [a, b]"}, r"b/agent\.yaml: .* Did you mean labels"),
        ({"agent.yaml": "temperature: warm"}, r"agent\.yaml: temperature: .*number"),
        ({"agent.yaml": "model: a\nmodel: b"}, "line 2: model is given twice"),
        ({"agent.yaml": "model: local\nlabels:\xa0[a, b]\n"}, "line 2: a non-breaking space"),
        ({"agent.yaml": "labels: [a, A]"}, "labels: .*twice"),
        ({"agent.yaml": "prompt_file: system-promt.md"}, "Did you mean system-prompt.md"),
        ({"system-prompt.md": None, "sytem-prompt.md": "Hi"}, "Rename it to system-prompt.md"),
        ({"client/b/system-prompt.md": "Hi"}, "Rename it to clients"),
        ({"agent.yaml": "description: 2020-13-45"}, "quotes"),
        ({"agent.yml": "model: local"}, "Rename it to agent.yaml"),
        ({"agent.yaml": "model: gpt"}, r"agent\.yaml: model: .*openai:NAME"),
        ({"agent.yaml": "{model: local, labels: [a, b], temperature: 0}"}, "cannot apply"),
        ({"agent.yaml": "output_schema: {type: text}"}, "output_schema"),
        ({"agent.yaml": "output_schema: {$ref: 'other.json'}"}, r"own \$defs"),
        ({"agent.yaml": "tools: [lookup]"}, "no tool named lookup"),
        ({"system-prompt.md": None}, "no system-prompt.md"),
    ],
)
def test_a_mistake_fails_at_load_and_names_its_place(tmp_path, files, message):
    for name, text in {"system-prompt.md": "Help.", **files}.items():
        (path := tmp_path / "a" / name).parent.mkdir(parents=True, exist_ok=True)
        if text is not None:
            path.write_text(text)
    with pytest.raises(ConfigurationError, match=message):
        load_agent(tmp_path / "a")


def test_the_published_schema_is_current():
    published = json.loads((ROOT / "docs/agent.schema.json").read_text())
    assert published == AgentFile.model_json_schema()


@pytest.mark.parametrize(
    ("prompts", "advice"),
    [
        ("agents", "FolderPrompts"),
        ({"test.agent": "Text"}, "FolderPrompts"),
        (Mock(["get"], get=Mock(return_value="Text")), "must return a Prompt"),
        (Mock(["get"], get=Mock(return_value=Prompt("k", "Text", 1, "globex"))), "another client"),
    ],
)
def test_a_mistaken_source_is_an_error_before_any_call(prompts, advice):
    with pytest.raises(ConfigurationError, match=advice):
        Writer(ScriptedModel("Hello"), prompts=prompts).run_sync("x", client="acme")


def test_a_users_own_source_that_loses_its_connection_is_an_outage():
    source = Mock(["get"], get=Mock(side_effect=ConnectionError))
    outcome = Writer(ScriptedModel("Hello"), prompts=source).run_sync("x")
    assert (outcome.value, outcome.needs_review) == ("Hello", True)


def test_a_release_that_moves_a_link_is_picked_up(tmp_path):
    link = tmp_path / "current"
    for release in ("old", "new"):
        (tmp_path / release / "k").mkdir(parents=True)
        (tmp_path / release / "k" / "system-prompt.md").write_text(release)
    link.symlink_to("old")
    store, model = FolderPrompts(link, cache_seconds=0), ScriptedModel("Hello")
    agent = load_agent(link / "k", model)
    link.unlink()
    link.symlink_to("new")
    SqlPrompts("sqlite://").save("other", "A save empties every cache of this process.")
    agent.run_sync("x")
    assert (store.get("k").text, model.requests[0].messages[0].text) == ("new", "new")
