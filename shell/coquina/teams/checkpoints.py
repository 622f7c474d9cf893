"""Finished steps as JSON data, and back."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from coquina.errors import Failure, FailureKind
from coquina.outcome import ToolUse
from coquina.teams.members import adapter, output_type
from coquina.teams.results import StepResult
from coquina.usage import Usage


def as_data(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=str, bytes_mode="base64", inf_nan_mode="null")


def failure_data(failure: Failure | None) -> list[str] | None:
    return [failure.kind, failure.message] if failure else None


def failure_from(data: list[str] | None) -> Failure | None:
    return Failure(FailureKind(data[0]), data[1]) if data else None


def stored(step: StepResult) -> dict[str, Any]:
    return vars(step) | {
        "output": as_data(step.output),
        "failure": failure_data(step.failure),
        "tool_calls": [as_data(vars(call)) for call in step.tool_calls],
        "usage": asdict(step.usage),
    }


def revived(data: Mapping[str, Any], work: object = None) -> StepResult:
    """An agent's output gets its type back. Anything else stays JSON data."""
    output, wanted = data["output"], output_type(work)
    if output is not None and wanted not in (None, str):
        try:
            output = adapter(wanted).validate_json(json.dumps(output))
        except Exception:
            output = data["output"]
    return StepResult(
        **{
            **data,
            "output": output,
            "failure": failure_from(data["failure"]),
            "tool_calls": tuple(ToolUse(**call) for call in data["tool_calls"]),
            "usage": Usage(**data["usage"]),
        }
    )
