"""An agent for one input at a time."""

from typing import Unpack

from coquina.background import run_blocking
from coquina.errors import Failure
from coquina.loop.items import to_outcome, to_question
from coquina.loop.questions import Answer, Answered
from coquina.loop.shell import Item, Result, RunOptions, Shell
from coquina.loop.single import SingleAsker
from coquina.outcome import Outcome


class Agent(Shell[Item, Result]):
    """Subclass it with `key`, `fallback_prompt` and `on_failure`.

    Faults of the model, the network or the reply never raise: they give a failed outcome.
    """

    async def run(self, item: Item, **options: Unpack[RunOptions]) -> Outcome[Result]:
        context = await self._start(**options)
        question = to_question(context, item)
        if isinstance(question, Failure):
            return to_outcome(context, item, Answer(failure=question))
        answers: list[Answer] = []

        async def keep(answered: Answered) -> None:
            answers.extend(answer for _, answer in answered)

        await self._remembering(context, SingleAsker(context)).answer([question], keep)
        return to_outcome(context, item, answers[0], question.usage)

    def run_sync(self, item: Item, **options: Unpack[RunOptions]) -> Outcome[Result]:
        """`run`, from any thread, inside a running event loop or not."""
        return run_blocking(self.run(item, **options))
