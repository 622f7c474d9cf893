"""One run of a team, which the teams nested in it share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from coquina.events import Emit
from coquina.teams.results import StepResult
from coquina_privacy import Session


@dataclass(repr=False)
class Run:
    """Steps and gates are keyed as "team/step#visit".

    `passed` are the options that each agent's run gets. `saved` holds finished steps as data, and
    `decisions` what people said at gates. `checkpoint` stores a step before the run goes on.
    """

    id: str
    item: Any
    session: Session
    passed: dict[str, Any]
    variables: Mapping[str, object]
    emit: Emit | None = None
    streams_text: bool = False
    has_streamed: bool = False
    steps: list[StepResult] = field(default_factory=list)
    saved: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    decisions: Mapping[str, tuple[bool, str]] = field(default_factory=dict)
    checkpoint: Callable[[str, StepResult], Awaitable[None]] | None = None
