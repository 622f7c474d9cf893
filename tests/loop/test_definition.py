"""A subclass's attributes: settings take effect or are refused, and the rest are its own."""

import copy

import pytest

from coquina import Agent, BatchAgent, Classifier, ConfigurationError
from coquina.testing import ScriptedModel
from coquina_privacy import Masker
from support import LABELS, agent_for


@pytest.mark.parametrize("base", [Agent, BatchAgent])
@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("top_p", 0.1, "No model is sent"),
        ("seed", 7, "No model is sent"),
        ("stop", ["END"], "No model is sent"),
        ("max_tokens", 50, "`max_output_tokens`"),
        ("max_retries", 1, "`retries`"),
        ("temprature", 0, "`temperature`"),
        ("maxOutputTokens", 50, "`max_output_tokens`"),
        ("modle", "openai:x", "`model`"),
        ("input_check", [len], "`input_checks`"),
        ("shape_imput", lambda self, item: "", "`shape_input`"),
    ],
)
def test_a_setting_that_would_be_dropped_is_refused(base, name, value, advice):
    with pytest.raises(ConfigurationError, match=f"Made.{name}` would have no effect.*{advice}"):
        agent_for(str, base, **{name: value})(ScriptedModel("x"))


def test_a_classifiers_own_settings_are_refused_as_attributes():
    class Tags(Classifier):
        multi = True

    with pytest.raises(ConfigurationError, match="Pass multi="):
        Tags(LABELS, ScriptedModel("x"))


def test_a_subclass_is_free_to_have_attributes_of_its_own():
    class Searching(Agent[str, str]):
        TEMPERATURE, MODEL = 0.2, "a constant"
        fallback_prompt, temperature = "Answer.", TEMPERATURE
        top_k, seed, batch_size = 2, 7, 10
        mode, marker, entries, keyword, prompt, models, threshold = "abcdefg"

        @property
        def start(self):
            return self.seed

        def shape_input(self, item):
            return " ".join(word[: self.top_k] for word in item.split())

        def stop(self):
            pass

        def on_failure(self, item):
            return ""

    echo = ScriptedModel(lambda request: request.messages[-1].text)
    assert Searching(echo).run_sync("one two").value == "on tw"


@pytest.mark.parametrize("base", [Agent, BatchAgent, Classifier])
def test_a_subclass_may_use_any_underscore_name(base):
    names = "_complete _start _model _masker _journal _prompts _fallback _guide _job _run_one"
    parent = base if base is Classifier else agent_for(str, base)
    own = type("Own", (parent,), dict.fromkeys(names.split(), "mine"))
    ours = [name for each in base.__mro__[:-3] for name in vars(each) if name[0] == "_" != name[1]]
    assert ours == ["_abc_impl"] * len(ours)

    label = next(iter(LABELS))
    model = ScriptedModel(label) if base is Agent else ScriptedModel.for_items(lambda _: label)
    agent = own(LABELS, model) if base is Classifier else own(model)
    outcome = agent.run_sync("Hello") if base is Agent else agent.run_sync(["Hello"])[0]
    assert outcome.value == label
    assert [name for name in vars(agent) if name.startswith("_")] == []


def test_an_agent_gives_back_what_was_passed():
    model, masker = ScriptedModel("x"), Masker(keep=["Acme"])
    agent = agent_for(str)(model, masker=masker, retries=1)
    assert (agent.model, agent.masker, agent.retries) == (model, masker, 1)
    assert agent_for(str)("ollama:small").model == "ollama:small"


def test_a_copy_runs_its_own_hooks():
    echo = ScriptedModel(lambda request: request.messages[-1].text)
    agent = agent_for(str, shape_input=lambda self, item: self.opening + item)(echo)
    twin = copy.copy(agent)
    agent.opening, twin.opening = "first ", "second "
    assert [each.run_sync("try").value for each in (agent, twin)] == ["first try", "second try"]
