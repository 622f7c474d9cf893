"""Asking about one item in a call of its own."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from coquina.errors import Failure
from coquina.loop.context import RunContext
from coquina.loop.exchange import Correction, Exchange
from coquina.loop.gateway import line_to
from coquina.loop.questions import Answer, Answered, Answerer, Deliver, Question
from coquina.loop.turn import Turn
from coquina.models import Message, Reply, ReplySchema, Request
from coquina.results.choosing import choose_answer
from coquina.results.replies import InvalidReply, prose
from coquina.results.result_type import ResultType
from coquina.results.wire_schema import closed_object, reply_schema
from coquina_privacy import Masked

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
            if turn.narrator:
                turn.narrator.pause()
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
        if turn.narrator:
            turn.narrator.begin()
        tools = turn.tools.specs() if turn.tools else ()
        return context.request(messages, schema, tools=tools, stream=turn.narrator)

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
