import pytest

from coquina import ConfigurationError
from coquina.teams import Gate, Sequential
from teams.members import agent


@pytest.mark.parametrize("approved", [True, False])
def test_a_repeated_decision_does_not_answer_the_next_gate(approved):
    team = Sequential(Gate("check"), agent("draft"), Gate("send"), payer := agent("pay"))
    run_id = team.run_sync("x").run_id
    assert team.decide_sync(run_id, True).gate == "send"
    with pytest.raises(ConfigurationError, match='name the gate: `gate="send"`'):
        team.decide_sync(run_id, approved)
    assert (team.status(run_id).status, payer.requests) == ("waiting", [])
    assert team.decide_sync(run_id, True, gate="send").value == "pay(draft(x))"
