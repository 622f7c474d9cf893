"""An agent for one input at a time."""

import asyncio
import json
from collections.abc import (
    AsyncGenerator,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller
from typing import Any, Unpack

from coquina.concurrency import run_blocking, sharing_the_loop
from coquina.conversations import Conversation, Conversations, latest, without_calls
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.events import Emit, Finished, Progress, Suggestions, blocking, events_of, text_of
from coquina.listeners import notify
from coquina.loop.base import Item, Result, Shell
from coquina.loop.checks import checked
from coquina.loop.context import RunContext
from coquina.loop.definition import Definition
from coquina.loop.items import Answer, Answerer, Question, as_text, to_outcome, to_question
from coquina.loop.options import AgentOptions, RunOptions, checked_number
from coquina.loop.performer import NOBODY, Caller, Performer
from coquina.loop.single import SingleAsker, StreamRestorer, Turn, answer_to
from coquina.models import Message
from coquina.models.protocol import info_of
from coquina.models.specs import AnyModel
from coquina.outcome import Outcome, estimate_tokens
from coquina.results.result_type import result_type_for
from coquina.telemetry import log
from coquina.tools.pool import Usable, chosen, listed, pool_of, usable
from coquina.tools.protocol import AnyTool, Approver, Tool, ToolError
from coquina.tools.toolbox import Toolbox
from coquina_privacy import Masked, Masker, Session, VaultError
from coquina_privacy.vault.work import as_work
from coquina_prompts import Prompt

_FOLLOW_UP_TASK = (
    "Suggest {} short follow-up questions that this user might ask next, in their language."
)
_UNKNOWN_WINDOW = 32_000
# The rest of the window is for this turn's tools and answer, and for the estimate's error.
_HISTORY_SHARE = 0.6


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
    """Turns one input into one typed result, as in `class Tagline(Agent[str, str])`.

    A subclass gives `fallback_prompt` and `on_failure`, and a `key` if its prompt may be stored.
    Each setting below is a class attribute or a keyword of the constructor. `workspace=` fills in
    `journal`, `prompts`, `credentials` and `meter` from a `Workspace`.

    A caller's mistake raises `ConfigurationError`. Faults of the model, the network or the reply
    never raise: they give a failed outcome, so test `outcome.ok` before you use its value.
    """

    coquina_definition: "AgentDefinition"

    tools: Sequence[AnyTool] = ()
    """Functions, tools and MCP servers that the model may call. They see real values."""
    approve: Approver | None = None
    """Is asked, with an `ApprovalRequest`, before a tool that needs approval runs."""
    max_steps: int = 10
    """The most rounds of tool calls in one run."""
    conversations: Conversations | None = None
    """Where earlier turns are kept, for runs that name a `conversation`."""

    def __init__(
        self, model: AnyModel | str | None = None, **options: Unpack[SingleOptions]
    ) -> None:
        if isinstance(tools := options.get("tools"), Iterator):
            options["tools"] = list(tools)
        AgentDefinition.define(self, SingleOptions, {"model": model, **options})

    async def run(self, item: Item, **options: Unpack[TurnOptions]) -> Outcome[Result]:
        """Mask the item, ask the model, and return the outcome with real values restored.

        `client` chooses the prompt, credentials and saved answers, and `variables` fill the
        prompt's `{{names}}`. `conversation` continues a conversation by its id. `model`, `system`,
        `tools`, `meter`, `budget`, `retries` and `max_output_tokens` replace the agent's own for
        this run. `services` reaches tools, and `user` and `request_id` tools and traces.
        """
        return await self.coquina_definition.perform(item, NOBODY, options)

    def run_sync(self, item: Item, **options: Unpack[TurnOptions]) -> Outcome[Result]:
        """`run`, from any thread, inside a running event loop or not."""
        return run_blocking(self.run(item, **options))

    def stream(
        self, item: Item, *, suggestions: int = 0, **options: Unpack[TurnOptions]
    ) -> AsyncGenerator[Progress | Finished[Result], None]:
        """Yield events as the run goes, with that many follow-up questions. `Finished` is last.

        Text may be shown before a run fails, so only the outcome in `Finished` is the answer.
        Closing the stream cancels the run.
        """
        perform, given = self.coquina_definition.perform, {**options, "suggestions": suggestions}
        return events_of(lambda emit: perform(item, Caller(emit=emit), given))

    def stream_text(self, item: Item, **options: Unpack[TurnOptions]) -> AsyncGenerator[str, None]:
        """Yield the text alone. If the run fails, it raises `RunFailed` at the end."""
        return text_of(self.stream(item, **options))

    def stream_sync(
        self, item: Item, *, suggestions: int = 0, **options: Unpack[TurnOptions]
    ) -> Generator[Progress | Finished[Result], None, None]:
        """`stream`, as a plain generator."""
        return blocking(self.stream(item, suggestions=suggestions, **options))

    def stream_text_sync(
        self, item: Item, **options: Unpack[TurnOptions]
    ) -> Generator[str, None, None]:
        """`stream_text`, as a plain generator."""
        return blocking(self.stream_text(item, **options))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AgentDefinition(Definition):
    converses = True

    tools: Iterable[AnyTool]
    approve: Approver | None
    max_steps: int
    conversations: Conversations | None
    prepare: Callable[[Performer], None] | None = None

    def make_ready(self, client: str | None, timeout: float | None) -> None:
        super().make_ready(client, timeout)
        prepare = methodcaller("make_ready", client, timeout)
        self.resolve(self.agent, {**self.given, "prepare": prepare})

    def check(self) -> None:
        self._approvable(self._own_tools)
        checked_number("max_steps", self.max_steps, least=1)
        super().check()

    @as_work
    async def perform(self, item: Any, caller: Caller, options: Any) -> Outcome[Any]:
        """The one route, whether or not there are tools, earlier turns or a stream."""
        options = dict(options)
        tools, services = options.pop("tools", None), options.pop("services", caller.services)
        name, suggestions = options.pop("conversation", None), options.pop("suggestions", 0)
        if checked_number("suggestions", suggestions, least=0) and not caller.emit:
            raise ConfigurationError("`suggestions` come as an event, so they need `stream`.")
        if name is not None and self.conversations is None:
            raise ConfigurationError(
                f"{self.class_name} keeps no conversations. Pass conversations=Conversations() "
                "to keep them in memory, or Conversations(vault)."
            )
        conversation: Conversation | None = None

        async def open_session(masker: Masker) -> Session:
            nonlocal conversation
            if name is None or self.conversations is None:
                return masker.session(joining=caller.session)
            begin, whose = (
                self.conversations.begin_turn,
                (options.get("client"), options.get("user")),
            )
            conversation = await asyncio.to_thread(begin, name, *whose, masker)
            return conversation.session

        caller = replace(caller, prepare=self.prepare) if self.prepare else caller
        context = await self.start(options, caller, open_session)
        offered = (*self.tools_for(context.prompt, tools), *caller.tools)
        with context.traced() as traced:
            question = await to_question(context, item)
            if context.instruct:
                context = await sharing_the_loop(len(context.instructions), context.settled)
            if isinstance(question, Failure) or context.blocked:
                failure = question if isinstance(question, Failure) else context.blocked
                outcome = to_outcome(context, item, Answer(failure=failure))
            else:
                dialogue = _Dialogue(self, context, question, conversation)
                outcome = await dialogue.outcome(offered, services, suggestions)
            traced.used(outcome.usage)
            if outcome.failure and outcome.failure.kind is not FailureKind.HANDED_OFF:
                traced.failed(outcome.failure.kind)
        await notify(context.listeners, [outcome])
        return outcome

    def tools_for(self, prompt: Prompt, given: Iterable[AnyTool] | None = None) -> Sequence[Usable]:
        """Return the run's tools, else those that the stored prompt names, else the agent's."""
        if given is not None:
            return self._approvable(usable(given, self.agent))
        names = prompt.settings.get("tools")
        return self._own_tools if names is None else self._approvable(chosen(names, self.pool()))

    def pool(self) -> Mapping[str, Any]:
        """Return what a stored prompt's `tools` may name."""
        return pool_of(each for each in self._own_tools if isinstance(each, Tool))

    @cached_property
    def _own_tools(self) -> Sequence[Usable]:
        return usable(self.tools or (), self.agent)

    def _approvable(self, tools: Sequence[Usable]) -> Sequence[Usable]:
        for each in tools:
            if each.approval and not callable(self.approve):
                raise ConfigurationError(
                    f"{each!r} needs approval, and {self.class_name} has nobody to ask. "
                    "Pass approve=, a function from an ApprovalRequest to True or False."
                )
        return tools


class _Dialogue:
    """One question with all that may surround it: tools, earlier turns and a stream."""

    def __init__(
        self,
        definition: AgentDefinition,
        context: RunContext,
        question: Question,
        conversation: Conversation | None,
    ) -> None:
        self._definition, self._context, self._caller = definition, context, context.caller
        self._question, self._conversation = question, conversation

    async def outcome(
        self, tools: Sequence[Usable], services: object, suggestions: int
    ) -> Outcome[Any]:
        context, question, caller = self._context, self._question, self._caller
        try:
            toolbox = await self._toolbox(tools, services) if tools else None
        except ToolError as error:
            failure = Failure(FailureKind.UNAVAILABLE, str(error))
            return to_outcome(context, question.item, Answer(failure=failure))
        turn = Turn(self._history(question, toolbox), toolbox, self._stream())
        turn.steps += toolbox.resumed if toolbox else ()
        asker: Answerer = SingleAsker(context, turn)
        journal = self._definition.journal
        # A saved answer knows nothing of what was said before, or of what a tool would say now.
        if journal and not (toolbox or self._conversation or caller.is_repeat):
            asker = journal.around(context, asker)
        said: list[Message] = []
        unsaved = ""
        try:
            answer = await answer_to(asker, question)
            outcome = to_outcome(context, question.item, answer, question)
            if outcome and (self._conversation or suggestions):
                said = [Message("assistant", _masked_reply(question, answer, outcome))]
            if outcome and turn.stream:
                turn.stream.finish(as_text(outcome.value))
        except asyncio.CancelledError:
            if caller.on_cancel:
                caller.on_cancel(question.usage, toolbox.ended() if toolbox else ())
            raise
        finally:
            # Even with no answer, the next turn must know what the tools have done.
            if self._conversation and (
                done := [*turn.steps, *(toolbox.cut_short() if toolbox else ()), *said]
            ):
                unsaved = await _save(self._conversation, [Message("user", question.masked), *done])
        if unsaved:
            reason = f"{outcome.review_reason} {unsaved}".strip()
            outcome = replace(outcome, needs_review=True, review_reason=reason)
        if said and caller.emit and suggestions:
            await self._suggest(said[0].text, suggestions, caller.emit)
            outcome = replace(outcome, usage=question.usage)
        return replace(outcome, tool_calls=toolbox.ended()) if toolbox else outcome

    async def _toolbox(self, tools: Sequence[Usable], services: object) -> Toolbox:
        return Toolbox(
            self._context,
            self._question,
            await listed(tools, self._context.client),
            max_steps=self._definition.max_steps,
            approver=self._definition.approve,
            services=services,
            emit=self._caller.emit,
            record=self._caller.tool_record,
        )

    def _history(self, question: Question, toolbox: Toolbox | None) -> list[Message]:
        if self._conversation is None:
            return []
        context = self._context
        window = info_of(context.model).window() or _UNKNOWN_WINDOW
        taken = estimate_tokens(context.instructions + question.masked)
        room = (window - (context.max_output_tokens or 0)) * _HISTORY_SHARE - taken
        turns = self._conversation.turns
        # Some providers reject earlier calls in a request that has no tools.
        return latest(turns if toolbox and toolbox.specs() else [*map(without_calls, turns)], room)

    def _stream(self) -> StreamRestorer | None:
        if self._caller.emit is None:
            return None
        context = self._context
        is_live = context.result.is_text and not context.parse and not context.output_checks
        return StreamRestorer(self._question.session, self._caller.emit, is_live=is_live)

    async def _suggest(self, reply: str, count: int, emit: Emit) -> None:
        found = await _follow_ups(self._context, self._question, reply, count)
        checks = self._context.output_checks if self._context.result.is_text else ()
        passed = [checked(checks, each, self._question.session) for each in found]
        if questions := tuple(each.value for each in passed if not each.objection):
            emit(Suggestions(questions))


async def _follow_ups(
    context: RunContext, asked: Question, reply: str, count: int
) -> tuple[str, ...]:
    """`reply` is masked. They are an extra, so a failure gives none. `asked` pays for the call."""
    context = replace(
        context,
        instructions=Masked(_FOLLOW_UP_TASK.format(count)),
        result=result_type_for(list[str], "questions"),
        parse=None,
        output_checks=(),
        retries=0,
    )
    exchange = Masked(f"User: {asked.masked}\n\nAssistant: {reply}")
    question = Question(None, "", exchange, False, asked.session)
    answer = await answer_to(SingleAsker(context), question)
    asked.usage += question.usage
    return () if answer.failure else tuple(answer.value[:count])


async def _save(conversation: Conversation, turn: list[Message]) -> str:
    """Return why it failed, if it did. To raise would lose a paid answer and the tools' results."""
    try:
        await asyncio.to_thread(conversation.add, turn)
    except VaultError as error:
        log.warning("%s", problem := f"This turn could not be saved in its conversation. {error}")
        return problem
    return ""


def _masked_reply(question: Question, answer: Answer, outcome: Outcome[Any]) -> Masked:
    """The answer as the model wrote it, unless a guardrail has rewritten it."""
    if outcome.value is not answer.value:
        return question.session.mask(as_text(outcome.value))
    is_text = isinstance(answer.data, str)
    return Masked(
        answer.data if is_text else json.dumps(answer.data, ensure_ascii=False, default=str)
    )
