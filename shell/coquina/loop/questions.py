"""Questions and answers: the one interface that packing, deduplication and the like share."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Protocol

from coquina.errors import Failure
from coquina.loop.checks import Checked
from coquina.loop.context import RunContext
from coquina.outcome import Source
from coquina.usage import NO_USAGE, Usage
from coquina_privacy import Masked, Session


@dataclass(slots=True, repr=False)
class Answer:
    """`data` is what the model wrote, still masked. `value` is that, restored and validated.

    `doubt` says why it needs review, where there is more to say than that it is unsure.
    """

    data: Any = None
    value: Any = None
    failure: Failure | None = None
    source: Source = "model"
    confidence: float | None = None
    needs_review: bool = False
    model: str = ""
    doubt: str = ""
    # What the guardrails made of `value`, once they have seen it.
    checked: Checked | None = None
    # Its key in the journal, and the mark of a row whose person it is indexed under.
    entry: bytes = b""
    indexed_for: str = ""


@dataclass(slots=True, repr=False, eq=False)
class Question:
    """One item, ready to ask. `plain` is unmasked and never leaves this process."""

    item: Any
    plain: str
    masked: Masked
    is_json: bool
    session: Session
    usage: Usage = NO_USAGE
    answer: Answer | None = None
    # Why any answer needs review: an agent that was asked on the way had its doubts.
    doubt: str = ""
    # It seemed to give the model orders, so it was kept out of the packs.
    is_kept_apart: bool = False

    def has_masked_numbers(self) -> bool:
        """Say whether a field for a number may have to hold a placeholder."""
        return any(not any(map(str.isalpha, value)) for _, value in self.session.values())

    def digest(self) -> bytes:
        """Equal for questions that a model cannot tell apart."""
        text = self.masked.encode(errors="surrogatepass")
        return blake2b(text, digest_size=16, person=bytes([self.is_json])).digest()


Answered = Sequence[tuple[Question, Answer]]
Deliver = Callable[[Answered], Awaitable[None]]


class Answerer(Protocol):
    def bases(self, questions: Sequence[Question]) -> list[object]:
        """Return, as JSON data, all that an answer depends on beside its own question.

        There is one basis for each model that may answer, in the order in which they are asked.
        """
        ...

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        """Deliver one answer to each question, as soon as it is known. Calls may overlap."""
        ...


class Layer(Protocol):
    """Something that can stand in front of an answerer, as the journal does."""

    def around(self, context: RunContext, inner: Answerer) -> Answerer: ...

    def check_spelling(self, client: str | None) -> None:
        """Raise `ClientError` if it holds this client's id in another letter case."""
        ...
