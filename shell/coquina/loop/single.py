"""Asking about one item in a call of its own."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from coquina.loop.context import RunContext
from coquina.loop.exchange import Correction, Exchange
from coquina.loop.gateway import line_to
from coquina.loop.questions import Deliver, Question
from coquina.models import Message, Reply, ReplySchema
from coquina.results.choosing import choose_answer
from coquina.results.replies import InvalidReply, prose
from coquina.results.result_type import ResultType
from coquina.results.wire_schema import closed_object, reply_schema
from coquina_privacy import Masked

PLACEHOLDER_NOTE = "Tokens like [KIND_1] hide private values: copy them exactly, invent none."
_LONGEST_ECHO = 4000


def has_masked_numbers(result: ResultType, questions: Sequence[Question]) -> bool:
    """Say whether a number field may have to hold a placeholder."""
    return result.has_numbers and any(
        not any(map(str.isalpha, value))
        for question in questions
        for _, value in question.session.values()
    )


def schema_reminder(schema: ReplySchema) -> str:
    # Some servers accept a schema and never show it to the model.
    written = json.dumps(schema.schema, ensure_ascii=False, separators=(",", ":"))
    return f"Reply with JSON alone that fits this schema: {written}"


class SingleAsker:
    """The `Answerer` behind `Agent`."""

    def __init__(self, context: RunContext) -> None:
        self._context, self._model = context, line_to(context)

    def basis(self, questions: Sequence[Question]) -> object:
        return self._context.request_basis(self._context.instructions)

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        layout = SingleLayout(self._context)
        for question in questions:
            exchange = Exchange(self._context, self._model, layout, [question], deliver)
            await exchange.run()
            await deliver(list(exchange.open.items()))


class SingleLayout:
    def __init__(self, context: RunContext) -> None:
        self._context = context

    def compose(
        self, questions: Sequence[Question], correction: Correction | None
    ) -> tuple[tuple[Message, ...], ReplySchema | None]:
        (question,) = questions
        system, result = self._context.instructions, self._context.result
        if self._context.variables or question.session.values():
            system = Masked(f"{system}\n\n{PLACEHOLDER_NOTE}")
        schema = None if result.is_text else _schema(result, has_masked_numbers(result, questions))
        messages = [Message("system", system), Message("user", question.masked)]
        if correction:
            # The model wrote this from masked text, so it holds nothing that it was not sent.
            if correction.reply.strip() and len(correction.reply) <= _LONGEST_ECHO:
                messages.append(Message("assistant", Masked(correction.reply)))
            again = schema_reminder(schema) if schema else "Reply again."
            complaint = f"Your reply was not valid: {correction.problems[0]}. {again}"
            messages.append(Message("user", Masked(complaint)))
        return tuple(messages), schema

    def divide(self, reply: Reply, questions: Sequence[Question]) -> list[Any]:
        if reply.finish == "length":
            return [InvalidReply("it was cut off")]
        if self._context.result.is_text:
            return [prose(reply.text) or InvalidReply("it is empty")]
        try:
            return [choose_answer(reply.text, self._context.result)]
        except InvalidReply as invalid:
            return [invalid]

    def confidences(self, reply: Reply, parts: Sequence[Any]) -> Sequence[float | None]:
        return [None]


@lru_cache(maxsize=512)
def _schema(result: ResultType, masked_numbers: bool) -> ReplySchema:
    root = result.schema if result.is_object else closed_object({result.field: result.schema})
    return reply_schema("answer", root, result.definitions, masked_numbers)
