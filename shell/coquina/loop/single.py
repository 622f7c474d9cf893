"""One item in a call of its own, with any history, tools and stream around it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Protocol

from coquina.errors import Failure
from coquina.events import Emit, TextDelta, ThinkingDelta
from coquina.loop.context import RunContext
from coquina.loop.exchange import Correction, Exchange, line_to
from coquina.loop.items import Answer, Answered, Answerer, Deliver, Question
from coquina.models import Message, Reply, ReplySchema, Request, Text, Thinking
from coquina.models.protocol import ToolSpec
from coquina.results.parsing import InvalidReply, prose
from coquina.results.result_type import ResultType, choose_answer
from coquina.results.schema import closed_object, reply_schema
from coquina_privacy import Masked, PlaceholderError, Session

_OPENS, _CLOSES = "<think>", "</think>"


class StreamRestorer:
    """The `Stream` of one run. Unless `is_live`, the text waits until it has been checked."""

    def __init__(self, session: Session, emit: Emit, *, is_live: bool) -> None:
        self._session, self._emit, self._is_live = session, emit, is_live
        self._gap = ""
        self.begin()

    def begin(self) -> None:
        """Start on a new reply."""
        self._text, self._thinking = self._session.restorer(strict=True), self._session.restorer()
        self._shown: list[str] = []
        self._space = ""
        self._is_spoilt = False
        # Local models open their text with their thinking. This is what may yet prove to be a tag.
        self._undecided: str | None = ""
        self._is_in_thought = False

    @property
    def has_shown_text(self) -> bool:
        return bool(self._shown)

    def send(self, part: Text | Thinking) -> None:
        if isinstance(part, Thinking):
            self._think(self._thinking.feed(part.text))
        elif text := self._without_thought(part.text):
            self._think(self._thinking.finish())
            if self._is_live and not self._is_spoilt:
                try:
                    self._show(self._text.feed(text))
                except PlaceholderError:
                    self._is_spoilt = True

    def pause(self) -> None:
        """End a reply that calls tools. What it said stands as a paragraph of its own."""
        self._think(self._thinking.finish())
        try:
            self._show("" if self._is_spoilt else self._text.finish())
        except PlaceholderError:
            self._is_spoilt = True
        self._gap = "\n\n" if self._shown else self._gap

    def finish(self, answer: str) -> None:
        """Show whatever of the accepted answer has not been shown."""
        shown = "".join(self._shown)
        if not answer.startswith(shown):
            self.pause()
        elif rest := answer[len(shown) :]:
            self._think(self._thinking.finish())
            self._emit(TextDelta(self._gap + rest))

    def _without_thought(self, piece: str) -> str:
        if self._undecided is None:
            return piece
        text = self._undecided + piece
        if not self._is_in_thought:
            text = text.lstrip()
            if len(text) < len(_OPENS) and _OPENS.startswith(text):
                self._undecided = text
                return ""
            if not text.startswith(_OPENS):
                self._undecided = None
                return text
            self._is_in_thought, text = True, text.removeprefix(_OPENS)
        thought, closed, rest = text.partition(_CLOSES)
        held = 0 if closed else len(_CLOSES) - 1
        ready = thought[: max(len(thought) - held, 0)]
        self._think(self._thinking.feed(ready))
        self._undecided = None if closed else thought[len(ready) :]
        return rest

    def _think(self, text: str) -> None:
        if text:
            self._emit(ThinkingDelta(text))

    def _show(self, text: str) -> None:
        # An answer has no outer spaces, so these wait for what follows them.
        text = self._space + text if self._shown else text.lstrip()
        self._space = text[len(ready := text.rstrip()) :]
        if ready:
            self._shown.append(ready)
            self._emit(TextDelta(self._gap + ready))
            self._gap = ""


class Tools(Protocol):
    def specs(self) -> tuple[ToolSpec, ...]: ...

    async def call(self, reply: Reply, *, is_retry: bool) -> Sequence[Message] | Failure:
        """Run a reply's calls, and return their masked results, or why the run must end."""
        ...


@dataclass(repr=False)
class Turn:
    """`steps` grows by each reply that called tools, and by their results."""

    history: Sequence[Message] = ()
    tools: Tools | None = None
    stream: StreamRestorer | None = None
    steps: list[Message] = field(default_factory=list)


PLACEHOLDER_NOTE = "Tokens like [KIND_1] hide private values: copy them exactly, invent none."
_LONGEST_ECHO = 4000


def has_masked_numbers(result: ResultType, questions: Sequence[Question]) -> bool:
    return result.has_numbers and any(question.has_masked_numbers() for question in questions)


def schema_reminder(schema: ReplySchema) -> str:
    # Some servers accept a schema and never show it to the model.
    written = json.dumps(schema.schema, ensure_ascii=False, separators=(",", ":"))
    return f"Reply with JSON alone that fits this schema: {written}"


async def answer_to(answerer: Answerer, question: Question) -> Answer:
    answers: list[Answer] = []

    async def keep(answered: Answered) -> None:
        answers.extend(answer for _, answer in answered)

    await answerer.answer([question], keep)
    return answers[0]


class SingleAsker:
    """The `Answerer` behind `Agent`: one exchange, and one more after each round of tool calls."""

    def __init__(self, context: RunContext, turn: Turn | None = None) -> None:
        self._context, self._model, self._turn = context, line_to(context), turn or Turn()

    def bases(self, questions: Sequence[Question]) -> list[object]:
        return self._context.request_bases(self._context.instructions)

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        for question in questions:
            await self._answer(question, deliver)

    async def _answer(self, question: Question, deliver: Deliver) -> None:
        turn, layout = self._turn, SingleLayout(self._context, self._turn)
        while True:
            exchange = Exchange(self._context, self._model, layout, [question], deliver)
            await exchange.run()
            if not (turn.tools and (reply := exchange.calling)):
                return await deliver(list(exchange.open.items()))
            if turn.stream:
                turn.stream.pause()
            results = await turn.tools.call(reply, is_retry=exchange.correction is not None)
            if isinstance(results, Failure):
                return await deliver([(question, Answer(failure=results))])
            calling = Message("assistant", Masked(reply.text), reply.calls, native=reply.native)
            turn.steps += (calling, *results)


class SingleLayout:
    def __init__(self, context: RunContext, turn: Turn) -> None:
        self._context, self._turn = context, turn

    def compose(self, questions: Sequence[Question], correction: Correction | None) -> Request:
        (question,), context, turn = questions, self._context, self._turn
        system, result = context.instructions, context.result
        # Values may come later, and the first message should stay the same for the cache.
        may_follow = context.masker.enabled and (turn.tools or turn.history)
        if may_follow or question.session.values():
            system = Masked(f"{system}\n\n{PLACEHOLDER_NOTE}")
        schema = (
            None if result.is_text else answer_schema(result, has_masked_numbers(result, questions))
        )
        asked = Message("user", question.masked)
        messages = [Message("system", system), *turn.history, asked, *turn.steps]
        if correction:
            # The model wrote this from masked text, so it holds nothing that it was not sent.
            if correction.reply.strip() and len(correction.reply) <= _LONGEST_ECHO:
                messages.append(Message("assistant", Masked(correction.reply)))
            again = schema_reminder(schema) if schema else "Reply again."
            complaint = f"Your reply was not valid: {correction.problems[0]}. {again}"
            messages.append(Message("user", Masked(complaint)))
        if turn.stream:
            turn.stream.begin()
        tools = turn.tools.specs() if turn.tools else ()
        return context.request(messages, schema, tools=tools, stream=turn.stream)

    def divide(self, reply: Reply, questions: Sequence[Question]) -> list[Any]:
        if self._context.result.is_text and reply.finish != "length":
            return [prose(reply.text) or InvalidReply("it is empty")]
        return [whole_answer(reply, self._context.result)]

    def confidences(self, reply: Reply, parts: Sequence[Any]) -> Sequence[float | None]:
        return [None]


def whole_answer(reply: Reply, result: ResultType) -> Any:
    """Return the one JSON answer that a reply holds, or an `InvalidReply` in its place."""
    if reply.finish == "length":
        return InvalidReply("it was cut off")
    try:
        return choose_answer(reply.text, result)
    except InvalidReply as invalid:
        return invalid


@lru_cache(maxsize=512)
def answer_schema(result: ResultType, masked_numbers: bool) -> ReplySchema:
    root = result.schema if result.is_object else closed_object({result.field: result.schema})
    return reply_schema("answer", root, result.definitions, masked_numbers)
