"""One question with all that may surround it: tools, earlier turns, and a stream of events."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from coquina.conversations.store import Conversation
from coquina.conversations.transcript import latest, without_calls
from coquina.errors import Failure, FailureKind
from coquina.events import Emit, Suggestions
from coquina.logs import log
from coquina.loop.checks import checked
from coquina.loop.context import RunContext
from coquina.loop.items import as_text, to_outcome
from coquina.loop.narrator import Narrator
from coquina.loop.questions import Answer, Answerer, Question
from coquina.loop.single import SingleAsker, answer_to
from coquina.loop.suggestions import suggest
from coquina.loop.turn import Turn
from coquina.models import Message
from coquina.outcome import Outcome, ToolUse
from coquina.tools.approval import Approver
from coquina.tools.pool import Usable, listed
from coquina.tools.protocol import ToolError
from coquina.tools.toolbox import Toolbox, ToolRecord
from coquina.usage import Usage, estimate_tokens
from coquina_privacy import Masked, VaultError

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
