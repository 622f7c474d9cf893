"""The tools by which an agent passes work to another step."""

from collections.abc import Callable, Mapping
from typing import Any

from coquina.batch.classifier import Classifier
from coquina.outcome import Outcome
from coquina.teams.members import described
from coquina.teams.steps import Gate, Step
from coquina.tools import Tool, tool


class Handoffs:
    def __init__(self, step: Step, steps: Mapping[str, Step | Gate]) -> None:
        self._step = step
        self._targets: dict[str, str] = {}
        self.tools: list[Tool] = []
        for name in step.handoff:
            self._offer(_transfer, f"transfer_to_{name}", steps[name])
        for name in step.delegate:
            self._offer(_ask, f"ask_{name}", steps[name])

    def _offer(self, function: Callable[..., Any], name: str, target: Step | Gate) -> None:
        about = described(target.work) if isinstance(target, Step) else ""
        made = tool(function, name=name, description=f"{function.__doc__} {about}".strip())
        made.ends_run = True
        self.tools.append(made)
        self._targets[name] = target.name

    def chosen(self, outcome: Outcome[Any]) -> dict[str, str | None]:
        """Return whom the agent chose, each with its task. A classifier chooses by its label."""
        if outcome.ok:
            is_label = isinstance(self._step.work, Classifier)
            return {outcome.value: None} if is_label and outcome.value in self._step.handoff else {}
        chosen: dict[str, str | None] = {}
        for call in outcome.tool_calls:
            if call.ok and (name := self._targets.get(call.name)):
                if name in self._step.handoff:
                    return {name: None}  # The work can be in only one pair of hands.
                chosen[name] = "\n\n".join(filter(None, [chosen.get(name), call.arguments["task"]]))
        return chosen


async def _transfer() -> None:
    """Hand the whole request over to this colleague."""


async def _ask(task: str) -> None:
    """Give this colleague a task, with all that they need to know. You will see their answer."""
