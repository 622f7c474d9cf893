"""An agent or a team as another agent's tool."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from coquina.errors import ConfigurationError
from coquina.loop.options import checked_number
from coquina.outcome import Outcome
from coquina.teams.members import described, is_agent, item_type
from coquina.teams.steps import name_of
from coquina.tools import Tool, ToolContext, ToolError, tool

_depth: ContextVar[int] = ContextVar("coquina_agent_depth", default=0)
# Is given each agent before it is asked. A tool's agent may not exist until then.
before_asking: ContextVar[Callable[[Any], None]] = ContextVar("coquina_before_asking")


def agent_tool(
    agent: Any,
    *,
    name: str | None = None,
    description: str | None = None,
    max_depth: int = 3,
    approval: bool = False,
) -> Tool:
    """It shares the caller's client, pseudonyms, budget and bill.

    For agents that call each other, pass a function that returns the agent, and a `name`. A call
    more than `max_depth` agents deep is an error for the model, so cycles end.
    """
    is_lazy = not is_agent(agent)
    if is_lazy and (isinstance(agent, type) or not (callable(agent) and name)):
        raise ConfigurationError(
            "Pass an agent object, or a function that returns one and a `name`."
        )
    if getattr(getattr(agent, "plan", None), "can_wait", False):
        raise ConfigurationError("A tool cannot wait at a gate. Make that team a step instead.")
    checked_number("max_depth", max_depth, least=1)
    name = name or name_of(agent)

    async def ask(request: Any, context: ToolContext) -> Any:
        if (depth := _depth.get()) >= max_depth or context._run is None:
            raise ToolError("Too many agents have been asked in a row. Answer with what you have.")
        caller, question = context._run
        asked = agent() if is_lazy else agent
        if prepare := before_asking.get(None):
            prepare(asked)
        token = _depth.set(depth + 1)
        try:
            outcome: Outcome[Any] = await asked._run_one(
                request,
                question.session,
                None,
                client=context.client,
                user=context.user,
                request_id=context.request_id,
                services=context.services,
                meter=caller.meter,
                within=caller.budgets,
                maskers=caller.maskers,
            )
        finally:
            _depth.reset(token)
        question.usage += outcome.usage
        # Its answer may hold a value that only its own tools showed to be personal.
        question.session = caller.masker.session(shared=caller.session, joining=question.session)
        if outcome.failure:
            # A guardrail's reason is masked, and a tool's error is about to be.
            raise ToolError(question.session.restore(str(outcome.failure)))
        if outcome.needs_review:
            question.doubt = question.doubt or f"{name}: {outcome.review_reason}"
        return outcome.value

    ask.__annotations__["request"] = item_type(agent) or str
    about = description or ("" if is_lazy else described(agent)) or "Ask this colleague."
    return tool(ask, name=name, description=about, timeout=None, approval=approval)
