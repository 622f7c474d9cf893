"""Runs that Python and the command line start for each other."""

import json
from pathlib import Path

import pytest

from coquina import ConfigurationError, Workspace
from coquina.origin import Origin, StoredRun, make_ready
from models.turns import Turn, in_order
from support import coquina

REFUND = Path(__file__).parents[1] / "samples/desk/refund"
TICKET = "Dana Whitlock was charged twice."


@pytest.fixture
def vault(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    handoff = Turn(calls=[("transfer_to_billing", {})])
    in_order(server, handoff, Turn("Refund it."), Turn("Done."))
    return Workspace().vault


def test_the_command_approves_a_run_from_python_under_its_masking_rules(vault, server):
    origin = Origin(REFUND, "openai:sim", keep=["Dana Whitlock"])
    waiting = origin.team(vault).run_sync(TICKET, client="acme", origin=origin.data)
    assert coquina("approve", waiting.run_id).stdout == "Done.\n"
    assert TICKET in server.calls[-1].last_turn


def test_python_approves_a_run_from_the_command(vault, server):
    ran = coquina("run", REFUND, TICKET, "--model", "openai:sim", "--client", "acme", "--json")
    run = StoredRun(vault, json.loads(ran.stdout)["run_id"])
    assert (run.client, run.status().pending, run.needs_gate) == ("acme", "Refund it.", False)
    assert run.team().decide_sync(run.id, True, client=run.client).value == "Done."
    assert "Dana" not in server.calls[-1].last_turn
    with pytest.raises(ConfigurationError, match="of client globex"):
        StoredRun(vault, run.id, client="globex")


def test_a_run_without_an_origin_can_be_cancelled_but_not_loaded(vault):
    run = StoredRun(vault, Origin(REFUND, "openai:sim").team(vault).run_sync(TICKET).run_id)
    with pytest.raises(ConfigurationError, match="started from Python"):
        run.team()
    assert (run.cancel(), run.status().status) == (True, "cancelled")


def test_a_missing_api_key_is_found_before_any_step():
    with pytest.raises(ConfigurationError, match="needs an API key"):
        make_ready(Origin(REFUND, "openai:sim").team(None))


def test_a_team_cannot_talk(vault):
    with pytest.raises(ConfigurationError, match="is a team"):
        Origin(REFUND).chat_agent(vault)
