"""What can be a member of a team or a tool, and what a team's subclass may do."""

import pytest

from coquina import ConfigurationError
from coquina.teams import Goal, Router, Sequential, Team, agent_tool
from coquina.testing import ScriptedModel, calling
from support import agent_for
from teams.members import agent, path


@pytest.mark.parametrize("base", [Team, Sequential, Router, Goal])
def test_a_subclass_may_use_any_undocumented_name(base):
    names = "_run_one _shaped _keep _members _steps _check _task _answer _rounds plan graph key"
    own = type("Own", (base,), dict.fromkeys(names.split(), "mine"))
    members = [agent("a", keywords=["x"]), agent("b", "ACCEPTED")]
    team = own(*members[: 1 if base is Team else 2])
    assert path(Sequential(team).run_sync("x"))[-1] == "own"
    assert {getattr(team, name) for name in names.split()} == {"mine"}
    assert {*vars(team)} <= {"coquina_definition", "_Goal__rounds"}


@pytest.mark.parametrize("work", [agent_for(str), Sequential, "analyst"])
def test_a_class_of_agent_is_not_taken_for_a_function(work):
    with pytest.raises(ConfigurationError, match="must be an agent object"):
        Sequential(work)


def test_a_setting_that_changes_after_the_team_was_made_holds():
    member = agent("a")
    team = Sequential(member)
    member.model = ScriptedModel("Changed.")
    assert team.run_sync("x").value == "Changed."


def test_a_router_reads_what_a_function_says_of_itself():
    def parcels(text):
        """Deliveries and couriers."""
        return "parcels"

    def legal(text):
        return "legal"

    legal.keywords = ["lawsuit"]
    router = Router(parcels, legal, by="keywords")
    assert router.run_sync("A lawsuit about a courier").value == "legal"
    assert router.run_sync("Where is the courier?").value == "parcels"


def test_a_cycle_of_tools_ends_though_it_leads_through_a_team():
    def reply(request):
        is_first = len(request.messages) == 2
        return calling(("again", {"request": "x"})) if is_first else "Done."

    again = agent_tool(lambda: Sequential(Sequential(member)), name="again", max_depth=2)
    member = agent("member", reply, tools=[again])
    assert member.run_sync("x").value == "Done."
    assert sum(len(request.messages) == 2 for request in member.requests) == 3
