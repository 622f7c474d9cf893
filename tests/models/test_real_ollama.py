"""A real Ollama server, as .ci/ollama.sh starts it: the model "smol" with a 512-token window.

These test the path to the model and back, not its skill: .ci/Modelfile shows it the answers.
"""

import os
from typing import Literal

import pytest
from pydantic import BaseModel

from coquina import Classifier
from coquina.models import AnthropicModel, OllamaModel, OpenAIModel
from support import Writer, agent_for, values

URL = os.environ.get("TEST_OLLAMA_URL")
pytestmark = pytest.mark.skipif(not URL, reason="TEST_OLLAMA_URL is not set")


class Mood(BaseModel):
    mood: Literal["happy", "sad"]


@pytest.fixture(params=["openai", "anthropic", "ollama"])
def model(request):
    if request.param == "anthropic":
        pytest.importorskip("anthropic")
        return AnthropicModel("smol", base_url=URL)
    if request.param == "openai":
        return OpenAIModel("smol", base_url=f"{URL}/v1")
    return OllamaModel("smol", base_url=URL)


@pytest.fixture
def settings(model):
    # On its OpenAI endpoint, Ollama samples unless the request itself says not to.
    greedy = {} if isinstance(model, AnthropicModel) else {"temperature": 0}
    return {"max_output_tokens": 80, **greedy}


def test_text(model, settings):
    outcome = Writer(model, **settings).run_sync("Mood of: What a lovely day!")
    assert "happy" in outcome.value
    assert outcome.usage.input_tokens > outcome.usage.output_tokens > 0
    assert model.context_window == 512


def test_typed(model, settings):
    outcome = agent_for(Mood)(model, **settings).run_sync("Mood of: What a lovely day!")
    assert outcome.value == Mood(mood="happy")


def test_packed(model, settings):
    classifier = Classifier(["happy", "sad"], model, pack_size=2, **settings)
    assert values(classifier.run_sync(["I am happy.", "I am sad."])) == ["happy", "sad"]


def test_overflow(model):
    outcome = Writer(model, max_output_tokens=2).run_sync("The printer is broken again. " * 100)
    assert outcome.failure.kind == "too_long"


def test_streamed(model, settings):
    *events, finished = Writer(model, **settings).stream_sync("Mood of: What a lovely day!")
    assert len(events) > 1
    assert "".join(event.text for event in events) == finished.outcome.value
    assert finished.outcome.usage.input_tokens > finished.outcome.usage.output_tokens > 0


def test_confidence(model, settings):
    (outcome,) = Classifier(["happy", "sad"], model, **settings).run_sync(["I am happy."])
    if isinstance(model, AnthropicModel):
        assert outcome.confidence is None
    else:
        assert 0 < outcome.confidence < 1
