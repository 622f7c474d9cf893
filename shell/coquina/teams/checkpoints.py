"""Finished steps as JSON data, and back."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from coquina.errors import Failure, FailureKind
from coquina.outcome import ToolUse
from coquina.teams.results import StepResult
from coquina.teams.values import as_data, packed, unpacked
from coquina.usage import Usage


def failure_data(failure: Failure | None) -> list[str] | None:
    return [failure.kind, failure.message] if failure else None


def failure_from(data: list[str] | None) -> Failure | None:
    return Failure(FailureKind(data[0]), data[1]) if data else None


def stored(step: StepResult) -> dict[str, Any]:
    return vars(step) | {
        "output": packed(step.output),
        "failure": failure_data(step.failure),
        "tool_calls": [as_data(vars(call)) for call in step.tool_calls],
        "usage": asdict(step.usage),
    }


def revived(data: Mapping[str, Any]) -> StepResult:
    return StepResult(
        **{
            **data,
            "output": unpacked(data["output"]),
            "failure": failure_from(data["failure"]),
            "tool_calls": tuple(ToolUse(**call) for call in data["tool_calls"]),
            "usage": Usage(**data["usage"]),
        }
    )
