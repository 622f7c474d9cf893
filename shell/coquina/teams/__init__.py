"""Teams of agents. Each pattern is a short use of one graph runner."""

from coquina.teams.goals import Goal, Judgement
from coquina.teams.loading import load_team
from coquina.teams.patterns import GroupChat, Handoff, HubAndSpoke, Parallel, Sequential
from coquina.teams.results import StepEnded, StepResult, StepStarted, TeamOutcome
from coquina.teams.routing import Router
from coquina.teams.runs import Runs
from coquina.teams.steps import END, Edge, Gate, State, Step
from coquina.teams.team import Team, agent_tool

__all__ = [
    "END",
    "Edge",
    "Gate",
    "Goal",
    "GroupChat",
    "Handoff",
    "HubAndSpoke",
    "Judgement",
    "Parallel",
    "Router",
    "Runs",
    "Sequential",
    "State",
    "Step",
    "StepEnded",
    "StepResult",
    "StepStarted",
    "Team",
    "TeamOutcome",
    "agent_tool",
    "load_team",
]
