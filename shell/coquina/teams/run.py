"""One run of a team, which the teams nested in it share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from coquina.conversations.transcript import from_data, to_data
from coquina.cost import Budget
from coquina.events import Emit
from coquina.models import Message
from coquina.teams.checkpoints import stored
from coquina.teams.results import StepResult
from coquina.tools.toolbox import ToolRecord
from coquina_privacy import Session


@dataclass(repr=False)
class Run:
    """Steps and gates are keyed as "team/step#visit"."""

    id: str
    item: Any
    session: Session
    # The options that each agent's run gets.
    passed: dict[str, Any]
    variables: Mapping[str, object]
    emit: Emit | None = None
    streams_text: bool = False
    has_streamed: bool = False
    steps: dict[str, StepResult] = field(default_factory=dict)
    # Failed steps on which nothing has been built, so that they can be tried again.
    loose_ends: Collection[str] = ()
    # What the person saw, at each gate that was decided.
    shown: Mapping[str, Any] = field(default_factory=dict)
    # Where conditions led, since a function may say otherwise when the run is replayed.
    choices: dict[str, Sequence[str]] = field(default_factory=dict)
    # By team, the dollars and seconds that it spent before a wait.
    spent_before: dict[str, float] = field(default_factory=dict)
    # By team, its budget with that budget's reading at zero.
    budgets: dict[str, tuple[Budget, float]] = field(default_factory=dict)
    # A run that is kept has a `checkpoint`, which stores the `unsaved` steps.
    checkpoint: Callable[[], Awaitable[None]] | None = None
    unsaved: dict[str, dict[str, Any]] = field(default_factory=dict)
    # By step that has yet to succeed, the messages of its tool calls.
    tool_rounds: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def tool_record(self, key: str, checkpoint: Callable[[], Awaitable[None]]) -> ToolRecord:
        async def save(messages: Sequence[Message]) -> None:
            self.tool_rounds[key] = to_data(list(messages))
            await checkpoint()

        return ToolRecord(from_data(self.tool_rounds.get(key, [])), save)

    def record(self, key: str, result: StepResult) -> None:
        # A step that is tried again keeps the bill and the tool calls of its failed attempt.
        if failed := self.steps.pop(key, None):
            calls = failed.tool_calls + result.tool_calls
            result = replace(result, usage=failed.usage + result.usage, tool_calls=calls)
        self.steps[key] = result
        if result.ok:
            self.tool_rounds.pop(key, None)
        if self.checkpoint:
            # As data at once, before a later step can alter the output.
            self.unsaved[key] = stored(result)

    def budget(self, team: str, given: Budget | float) -> Budget:
        """A number is the ceiling before and after a gate together."""
        if isinstance(given, Budget):
            self.budgets[team] = given, given.spent
            return given
        budget = Budget(given)
        budget.spent = self.spent_before.get(team, 0)
        self.budgets[team] = budget, 0
        return budget

    def spent(self) -> dict[str, float]:
        now = {team: budget.spent - zero for team, (budget, zero) in self.budgets.items()}
        return {**self.spent_before, **now}
