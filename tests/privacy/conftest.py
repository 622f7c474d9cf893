"""Fixtures for the tests of masking."""

import pytest

from coquina_privacy.tagger import Tagger


@pytest.fixture
def without_tagger(monkeypatch: pytest.MonkeyPatch) -> None:
    """For tests of exact rules, which the tagger's guesses could spoil, or pass in their place."""
    monkeypatch.setattr(Tagger, "__call__", lambda self, text: [])
