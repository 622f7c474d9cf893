"""LLM agents that behave like software components."""

from typing import TYPE_CHECKING

from coquina.lazy import lazy_names

if TYPE_CHECKING:
    from coquina.agent import Agent
    from coquina.batch.agent import BatchAgent
    from coquina.batch.classifier import Classifier
    from coquina.batch.decisions import Decisions
    from coquina.batch.journal import Journal
    from coquina.conversations import Conversations
    from coquina.cost import Budget, Meter
    from coquina.credentials import Credentials
    from coquina.declared import load_agent, load_agents
    from coquina.errors import ConfigurationError, Failure, FailureKind, RunFailed
    from coquina.outcome import Interrupted, Outcome, Usage
    from coquina.workspace import Workspace
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "agent": "Agent",
            "batch.agent": "BatchAgent",
            "batch.classifier": "Classifier",
            "batch.decisions": "Decisions",
            "batch.journal": "Journal",
            "conversations": "Conversations",
            "cost": "Budget Meter",
            "credentials": "Credentials",
            "declared": "load_agent load_agents",
            "errors": "ConfigurationError Failure FailureKind RunFailed",
            "outcome": "Interrupted Outcome Usage",
            "workspace": "Workspace",
        },
    )

__all__ = [
    "Agent",
    "BatchAgent",
    "Budget",
    "Classifier",
    "ConfigurationError",
    "Conversations",
    "Credentials",
    "Decisions",
    "Failure",
    "FailureKind",
    "Interrupted",
    "Journal",
    "Meter",
    "Outcome",
    "RunFailed",
    "Usage",
    "Workspace",
    "load_agent",
    "load_agents",
]
