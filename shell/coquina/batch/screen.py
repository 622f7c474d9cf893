"""Fails the items that masking has left with nothing to classify."""

from collections.abc import Sequence

from coquina.errors import Failure, FailureKind
from coquina.loop.questions import Answer, Answerer, Deliver, Question


class Screen:
    def __init__(self, inner: Answerer) -> None:
        self._inner = inner

    def bases(self, questions: Sequence[Question]) -> list[object]:
        return self._inner.bases(questions)

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        bare = {q: _refusal(q) for q in questions if q.session.only_placeholders(q.masked)}
        await deliver(list(bare.items()))
        await self._inner.answer([q for q in questions if q not in bare], deliver)


def _refusal(question: Question) -> Answer:
    kinds = ", ".join(sorted({kind for kind, _ in question.session.values()}))
    message = (
        f"Masking left nothing to classify. To send such values, `allow` (--allow) them: {kinds}."
    )
    return Answer(failure=Failure(FailureKind.MASKING, message))
