"""Decisions, conversations, runs and outputs that were stored in format 1 still open."""

import shutil
from pathlib import Path

import pytest

from coquina import Conversations, Decisions
from coquina.teams import Gate, Runs, Sequential, Step
from coquina.testing import ScriptedModel
from coquina_privacy import Vault
from support import LABELS, Writer, coquina

KEY = bytes(range(32))


@pytest.fixture
def url(tmp_path):
    shutil.copy(Path(__file__).with_name("format-1-records.db"), tmp_path / "old.db")
    return f"sqlite:///{tmp_path / 'old.db'}"


def test_a_decision(url):
    decisions = Decisions(Vault(url, key=KEY), labels=LABELS, client="acme")
    assert decisions.find(["Refund kim@example.com"])[0].labels == ("other",)


def test_a_conversation(url):
    model = ScriptedModel("You are [EMAIL_1].")
    agent = Writer(model, conversations=Conversations(Vault(url, key=KEY)))
    outcome = agent.run_sync("Who am I?", client="acme", user="u", conversation="c")
    assert outcome.value == "You are kim@example.com."
    assert model.requests[0].messages[-2].text == "Hello [EMAIL_1]."


def test_a_waiting_run(url):
    draft = Step(Writer(ScriptedModel("Asked again.")), name="draft")
    team = Sequential(draft, Gate("check"), runs=Runs(Vault(url, key=KEY)))
    assert team.decide_sync("6198eacf07775ae0", True, client="acme").value == "Pay kim@example.com."


def test_the_record_of_an_output(url, tmp_path):
    (edited := tmp_path / "out.csv").write_text("text,label,status\nbilling question,other,ok\n")
    env = {"COQUINA_DATABASE_URL": url, "COQUINA_KEY": KEY.hex()}
    assert "1 changed" in coquina("correct", edited, "--client", "acme", env=env).stderr
