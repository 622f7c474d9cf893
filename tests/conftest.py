import os

import pytest

from simulator import Provider


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    """Keep the developer's keys, models and state out of every test."""
    prefixes = ("OPENAI_", "COQUINA_", "AZURE_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OLLAMA_")
    for name in list(os.environ):
        if name.startswith(prefixes):
            monkeypatch.delenv(name)
    monkeypatch.setenv("COQUINA_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def provider():
    with Provider() as running:
        yield running
