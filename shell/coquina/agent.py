"""An agent for one input at a time."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

from coquina.concurrency import run_blocking, sharing_the_loop
from coquina.conversations import Conversation, Conversations, latest, without_calls
from coquina.cost import Budget
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.events import Emit, Finished, Progress, Suggestions, blocking, events_of, text_of
from coquina.listeners import notify
from coquina.loop.base import Item, Result, Shell
from coquina.loop.checks import checked
from coquina.loop.context import RunContext
from coquina.loop.items import Answer, Answerer, Question, as_text, to_outcome, to_question
from coquina.loop.options import AgentOptions, RunOptions, checked_number
from coquina.loop.single import Narrator, SingleAsker, Turn, answer_to
from coquina.models import Message
from coquina.models.specs import AnyModel
from coquina.outcome import Outcome, ToolUse, Usage, estimate_tokens
from coquina.results.result_type import result_type_for
from coquina.telemetry import log
from coquina.tools.pool import Usable, chosen, listed, pool_of, usable
from coquina.tools.protocol import AnyTool, Approver, Tool, ToolError
from coquina.tools.toolbox import Toolbox, ToolRecord
from coquina_privacy import Masked, Masker, Session, VaultError
from coquina_privacy.vault.work import as_work
from coquina_prompts import Prompt

_TASK = "Suggest {} short follow-up questions that this user might ask next, in their language."


async def suggest(context: RunContext, asked: Question, reply: str, count: int) -> tuple[str, ...]:
    """`reply` is masked. They are an extra, so a failure gives none. `asked` pays for the call."""
    context = replace(
        context,
        instructions=Masked(_TASK.format(count)),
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


_UNKNOWN_WINDOW = 32_000
# The rest of the window is for this turn's tools and answer, and for the estimate's error.
_HISTORY_SHARE = 0.6

# A cancelled run gives no outcome. Whoever may cancel one sets this, to learn what it had done.
cancelled_work: ContextVar[list[tuple[Usage, tuple[ToolUse, ...]]]] = ContextVar(
    "coquina_cancelled"
)


@dataclass(frozen=True, repr=False)
class Dialogue:
    context: RunContext
    tools: Sequence[Usable]
    max_steps: int
    approver: Approver | None
    services: object
    conversation: Conversation | None
    emit: Emit | None
    suggestions: int
    record: ToolRecord | None

    async def ask(
        self, question: Question, remembering: Callable[[RunContext, Answerer], Answerer]
    ) -> Outcome[Any]:
        context = self.context
        try:
            toolbox = await self._toolbox(question)
        except ToolError as error:
            failure = Failure(FailureKind.UNAVAILABLE, str(error))
            return to_outcome(context, question.item, Answer(failure=failure))
        turn = Turn(self._history(question, toolbox), toolbox, self._narrator(question))
        turn.steps += toolbox.resumed if toolbox else ()
        asker: Answerer = SingleAsker(context, turn)
        # A saved answer knows nothing of what was said before, or of what a tool would say now.
        if not (toolbox or self.conversation):
            asker = remembering(context, asker)
        said: list[Message] = []
        unsaved = ""
        try:
            answer = await answer_to(asker, question)
            outcome = to_outcome(context, question.item, answer, question)
            if outcome:
                said = [Message("assistant", _masked_reply(question, answer, outcome))]
                if turn.narrator:
                    turn.narrator.finish(as_text(outcome.value))
        except asyncio.CancelledError:
            cancelled_work.get([]).append((question.usage, toolbox.ended() if toolbox else ()))
            raise
        finally:
            # Even with no answer, the next turn must know what the tools have done.
            if self.conversation and (
                done := [*turn.steps, *(toolbox.cut_short() if toolbox else ()), *said]
            ):
                unsaved = await _save(self.conversation, [Message("user", question.masked), *done])
        if unsaved:
            reason = f"{outcome.review_reason} {unsaved}".strip()
            outcome = replace(outcome, needs_review=True, review_reason=reason)
        if said and self.emit and self.suggestions:
            await self._suggest(question, said[0].text, self.emit)
        uses = toolbox.ended() if toolbox else ()
        return replace(outcome, usage=question.usage, tool_calls=uses)

    async def _toolbox(self, question: Question) -> Toolbox | None:
        if not self.tools:
            return None
        return Toolbox(
            self.context,
            question,
            await listed(self.tools, self.context.client),
            max_steps=self.max_steps,
            approver=self.approver,
            services=self.services,
            emit=self.emit,
            record=self.record,
        )

    def _history(self, question: Question, toolbox: Toolbox | None) -> list[Message]:
        if self.conversation is None:
            return []
        context = self.context
        window = getattr(context.model, "context_window", None) or _UNKNOWN_WINDOW
        taken = estimate_tokens(context.instructions + question.masked)
        room = (window - (context.max_output_tokens or 0)) * _HISTORY_SHARE - taken
        turns = self.conversation.turns
        # Some providers reject earlier calls in a request that has no tools.
        return latest(turns if toolbox and toolbox.specs() else [*map(without_calls, turns)], room)

    def _narrator(self, question: Question) -> Narrator | None:
        if self.emit is None:
            return None
        context = self.context
        is_live = context.result.is_text and not context.parse and not context.output_checks
        return Narrator(question.session, self.emit, is_live=is_live)

    async def _suggest(self, question: Question, reply: str, emit: Emit) -> None:
        found = await suggest(self.context, question, reply, self.suggestions)
        checks = self.context.output_checks if self.context.result.is_text else ()
        passed = [checked(checks, each, question.session) for each in found]
        if questions := tuple(each.value for each in passed if not each.objection):
            emit(Suggestions(questions))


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
