"""An agent for one input at a time."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from coquina.background import run_blocking, sharing_the_loop
from coquina.conversations import Conversations
from coquina.conversations.store import Conversation
from coquina.cost import Budget
from coquina.dialogue import Dialogue
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.events import Emit, Finished, Progress
from coquina.listeners import notify
from coquina.loop.items import to_outcome, to_question
from coquina.loop.options import AgentOptions, RunOptions, checked_number
from coquina.loop.questions import Answer
from coquina.loop.shell import Item, Result, Shell
from coquina.loop.single import SingleAsker, answer_to
from coquina.loop.streaming import blocking, events_of, text_of
from coquina.models.specs import AnyModel
from coquina.outcome import Outcome
from coquina.tools.approval import Approver
from coquina.tools.pool import Usable, chosen, pool_of, usable
from coquina.tools.protocol import AnyTool, Tool
from coquina.tools.toolbox import ToolRecord
from coquina_privacy import Masker, Session
from coquina_privacy.vault.work import as_work
from coquina_prompts import Prompt


class SingleOptions(AgentOptions, total=False):
    tools: Iterable[AnyTool] | None
    approve: Approver | None
    max_steps: int | None
    conversations: Conversations | None


class TurnOptions(RunOptions, total=False):
    """`tools` replace the agent's own, and `services` reach them through `ToolContext`."""

    tools: Iterable[AnyTool] | None
    services: object
    conversation: str | None


class Agent(Shell[Item, Result]):
    """Subclass it with `key`, `fallback_prompt` and `on_failure`.

    Faults of the model, the network or the reply never raise: they give a failed outcome.
    """

    tools: Sequence[AnyTool] = ()
    max_steps: int = 10
    conversations: Conversations | None = None

    def __init__(
        self,
        model: AnyModel | str | None = None,
        *,
        tools: Iterable[AnyTool] | None = None,
        approve: Approver | None = None,
        max_steps: int | None = None,
        conversations: Conversations | None = None,
        **options: Unpack[AgentOptions],
    ) -> None:
        self._approver: Approver | None = approve or getattr(self, "approve", None)
        self._tools = self._approvable(usable(self.tools if tools is None else tools, self))
        self._set_number("max_steps", max_steps, least=1)
        self.conversations = conversations or self.conversations
        super().__init__(model, **options)

    async def run(self, item: Item, **options: Unpack[TurnOptions]) -> Outcome[Result]:
        return await self._run_one(item, None, None, **options)

    def run_sync(self, item: Item, **options: Unpack[TurnOptions]) -> Outcome[Result]:
        """`run`, from any thread, inside a running event loop or not."""
        return run_blocking(self.run(item, **options))

    def stream(
        self, item: Item, *, suggestions: int = 0, **options: Unpack[TurnOptions]
    ) -> AsyncGenerator[Progress | Finished[Result], None]:
        """Yield events as the run goes, with that many follow-up questions. `Finished` is last."""
        return events_of(partial(self._run_one, item, None, suggestions=suggestions, **options))

    def stream_text(self, item: Item, **options: Unpack[TurnOptions]) -> AsyncGenerator[str, None]:
        """Yield the text alone. If the run fails, it raises `RunFailed` at the end."""
        return text_of(self.stream(item, **options))

    def stream_sync(
        self, item: Item, *, suggestions: int = 0, **options: Unpack[TurnOptions]
    ) -> Generator[Progress | Finished[Result], None, None]:
        return blocking(self.stream(item, suggestions=suggestions, **options))

    def stream_text_sync(
        self, item: Item, **options: Unpack[TurnOptions]
    ) -> Generator[str, None, None]:
        return blocking(self.stream_text(item, **options))

    @as_work
    async def _run_one(
        self,
        item: Item,
        joining: Session | None,
        emit: Emit | None,
        *,
        tools: Iterable[AnyTool] | None = None,
        services: object = None,
        conversation: str | None = None,
        suggestions: int = 0,
        more_tools: Sequence[Tool] = (),
        record: ToolRecord | None = None,
        within: tuple[Budget, ...] = (),
        maskers: tuple[Masker, ...] = (),
        **options: Unpack[RunOptions],
    ) -> Outcome[Result]:
        if checked_number("suggestions", suggestions, least=0) and not emit:
            raise ConfigurationError("`suggestions` come as an event, so they need `stream`.")
        held = None if conversation is None else await self._open(conversation, options)
        session = held.session if held else self._masker.session(joining=joining)
        context = await self._start(session, within, **options)
        offered = self._tools_for(context.prompt) if tools is None else usable(tools, self)
        offered = (*self._approvable(offered), *more_tools)
        with context.traced() as traced:
            question = await to_question(context, item)
            if context.instruct:
                context = await sharing_the_loop(len(context.instructions), context.settled)
            if isinstance(question, Failure) or context.blocked:
                failure = question if isinstance(question, Failure) else context.blocked
                outcome = to_outcome(context, item, Answer(failure=failure))
            elif offered or held or emit:
                dialogue = Dialogue(
                    replace(context, maskers=maskers) if maskers else context,
                    offered,
                    self.max_steps,
                    self._approver,
                    services,
                    held,
                    emit,
                    suggestions,
                    record,
                )
                outcome = await dialogue.ask(question, self._remembering)
            else:
                answer = await answer_to(self._remembering(context, SingleAsker(context)), question)
                outcome = to_outcome(context, item, answer, question)
            traced.used(outcome.usage)
            if outcome.failure and outcome.failure.kind is not FailureKind.HANDED_OFF:
                traced.failed(outcome.failure.kind)
        await notify(context.listeners, [outcome])
        return outcome

    async def _open(self, conversation: str, options: RunOptions) -> Conversation:
        if self.conversations is None:
            raise ConfigurationError(
                f"{type(self).__name__} keeps no conversations. Pass conversations=Conversations() "
                "to keep them in memory, or Conversations(vault)."
            )
        whose = options.get("client"), options.get("user")
        return await asyncio.to_thread(
            self.conversations.begin_turn, conversation, *whose, self._masker
        )

    def _tools_for(self, prompt: Prompt) -> Sequence[Usable]:
        names = prompt.settings.get("tools")
        return self._tools if names is None else chosen(names, self._pool())

    def _pool(self) -> Mapping[str, Any]:
        """What a stored prompt's `tools` may name."""
        return pool_of(each for each in self._tools if isinstance(each, Tool))

    def _approvable(self, tools: Sequence[Usable]) -> Sequence[Usable]:
        for each in tools:
            if each.approval and not callable(self._approver):
                raise ConfigurationError(
                    f"{each!r} needs approval, and {type(self).__name__} has nobody to ask. "
                    "Pass approve=, a function from an ApprovalRequest to True or False."
                )
        return tools
