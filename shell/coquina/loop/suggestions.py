"""Asks what the user might want to know next."""

from dataclasses import replace

from coquina.loop.context import RunContext
from coquina.loop.questions import Question
from coquina.loop.single import SingleAsker, answer_to
from coquina.results.result_type import result_type_for
from coquina_privacy import Masked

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
