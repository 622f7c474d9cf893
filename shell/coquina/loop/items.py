"""The two ends of the loop: an item becomes a masked question, and its answer an outcome."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from math import isfinite
from typing import Any, Protocol, Self

from coquina.concurrency import sharing_the_loop
from coquina.errors import Failure, FailureKind
from coquina.loop.checks import AskAgain, Checked, Unseen, checked
from coquina.loop.context import RunContext
from coquina.outcome import NO_USAGE, Outcome, Source, Usage, estimate_tokens
from coquina.results.parsing import InvalidReply, json_values
from coquina_privacy import Masked, PlaceholderError, Session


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
    # What the embedded model was unsure of, as a clause.
    unsure_because: str = ""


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
    # If `plain` is an excerpt: the text that it is from, and how much shorter than the item it is.
    whole: str = ""
    unread_characters: int = 0
    unread_tokens: int = 0

    @property
    def size(self) -> int:
        """The characters that its item takes up."""
        return len(self.plain) + self.unread_characters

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


class Link(Answerer):
    """An answerer that stands in front of another, and passes on what it does not answer."""

    def __init__(self, inner: Answerer) -> None:
        self.inner = inner

    def bases(self, questions: Sequence[Question]) -> list[object]:
        return self.inner.bases(questions)


class Layer(Protocol):
    """Something that can stand in front of an answerer, as the journal does."""

    def around(self, context: RunContext, inner: Answerer) -> Answerer: ...

    def check_spelling(self, client: str | None) -> None:
        """Raise `ClientError` if it holds this client's id in another letter case."""
        ...


MAX_ITEM_CHARACTERS = 10_000_000
# Before an excerpt is taken, which leaves out markup and inline images.
_MAX_RAW_CHARACTERS = 100_000_000
_TOO_LONG = Failure(FailureKind.TOO_LONG, f"Over {MAX_ITEM_CHARACTERS:,} characters.")
UNSURE = "The model is not sure"

_QUOTED = re.compile(r'("(?:[^"\\]|\\.)*+"?)', re.DOTALL)


class JsonText(str):
    """Text known to be JSON, so that it is masked value by value and packed as an object."""


class Excerpt(str):
    """The part of a text that a model is shown. The `whole` may tell what in it is personal."""

    whole: str

    @classmethod
    def of(cls, text: str, whole: str) -> Self:
        excerpt = cls(text)
        excerpt.whole = whole
        return excerpt


class JsonExcerpt(Excerpt, JsonText):
    """An excerpt of each string of a JSON value."""


def whole_of(text: str) -> str:
    return text.whole if isinstance(text, Excerpt) else text


def as_text(item: object) -> str:
    if isinstance(item, str):
        return item
    from pydantic_core import to_json

    return JsonText(to_json(item, inf_nan_mode="null").decode())


def content_of(text: str) -> Any:
    """Return the data that a `JsonText` holds, and any other text as it is."""
    return json.loads(text) if isinstance(text, JsonText) else text


def is_missing(value: object) -> bool:
    # A data frame marks a missing cell with NaN, which differs from itself, or with pandas.NA.
    is_nan = isinstance(value, float) and value != value
    return value is None or is_nan or type(value).__name__ == "NAType"


async def to_question(context: RunContext, item: Any) -> Question | Failure:
    """Shape and mask one item. Messages name only an exception's type, as its text may leak."""
    if context.blocked:
        return context.blocked
    step = FailureKind.MASKING, "Masking"
    try:
        session = context.session or context.masker.session(shared=context.variables)
        session.declare(item, context.item_type)
        step = FailureKind.INPUT_ERROR, "shape_input"
        if (shaped := context.shape_input(item)) is None:
            return Failure(FailureKind.INPUT_ERROR, "shape_input returned None.")
        plain = as_text(shaped)
    except Exception as error:
        return _raised(*step, error)
    return await sharing_the_loop(len(plain), partial(_read, context, item, plain, session))


def _read(context: RunContext, item: Any, given: str, session: Session) -> Question | Failure:
    if len(given) > _MAX_RAW_CHARACTERS:
        return _TOO_LONG
    try:
        plain = context.excerpt(given) if context.excerpt else given
    except Exception as error:
        return _raised(FailureKind.INPUT_ERROR, "Finding the newest message", error)
    if not isinstance(plain, Excerpt):
        is_too_long = len(plain) > MAX_ITEM_CHARACTERS
        return _TOO_LONG if is_too_long else _masked(context, item, plain, session)
    if len(plain.whole) > MAX_ITEM_CHARACTERS:
        return _TOO_LONG
    try:
        # Only the signature or the history may show that a word of the excerpt is a name.
        session.mask_data(content_of(plain.whole))
    except Exception as error:
        return _raised(FailureKind.MASKING, "Masking", error)
    if isinstance(question := _masked(context, item, plain, session), Question):
        question.whole, question.unread_characters = plain.whole, len(given) - len(plain)
        question.unread_tokens = max(estimate_tokens(given) - estimate_tokens(plain), 0)
    return question


def _masked(context: RunContext, item: Any, plain: str, session: Session) -> Question | Failure:
    try:
        if context.input_checks:
            unseen = Unseen(content_of(plain), context.masker)
            verdict = checked(context.input_checks, plain, session, unseen)
            if verdict.failure:
                return verdict.failure
            plain = as_text(verdict.value)
        if not isinstance(plain, JsonText):
            return Question(item, plain, session.mask(plain), False, session)
        data = session.mask_data(json.loads(plain))
        masked = Masked(json.dumps(data, ensure_ascii=False, separators=(",", ":")))
        return Question(item, plain, masked, True, session)
    except Exception as error:
        return _raised(FailureKind.MASKING, "Masking", error)


def _raised(kind: FailureKind, step: str, error: Exception) -> Failure:
    return Failure(kind, f"{step} raised {type(error).__name__}; nothing was sent.")


def to_answer(context: RunContext, question: Question, data: Any) -> Answer:
    """Restore and validate what the model wrote for this question. Raises `InvalidReply`."""
    session = question.session
    try:
        if type(data) is str and data in context.result.literals:
            value = data
        elif context.parse is None:
            value = context.result.validate(data, partial(session.restore, strict=True))
        else:
            value = _parse(context.parse, _restored_text(data, session))
    except PlaceholderError:
        raise InvalidReply(
            "it has a placeholder that this input does not; copy placeholders exactly"
        ) from None
    if not context.output_checks:
        return Answer(data, value)
    verdict = checked(context.output_checks, value, session)
    if isinstance(verdict.objection, AskAgain):
        raise InvalidReply(verdict.objection.reason.rstrip("."), FailureKind.BLOCKED)
    return Answer(data, value, checked=verdict)


def _parse(parse: Any, raw: str) -> Any:
    try:
        return parse(raw)
    except InvalidReply:
        raise
    except Exception as error:
        problem = f"reading it raised {type(error).__name__}"
    raise InvalidReply(problem)


def _restored_text(data: Any, session: Session) -> str:
    """Restore a reply for a `parse` hook, without letting a value's quotes break its JSON."""
    try:
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    except (TypeError, RecursionError):
        raise InvalidReply("its JSON is incomplete or contradicts itself") from None
    if not any(isinstance(value, dict | list) for value in json_values(text)):
        return session.restore(text, strict=True)
    return "".join(
        session.restore(piece, strict=True, escape=_json_escape if index % 2 else None)
        for index, piece in enumerate(_QUOTED.split(text))
    )


def _json_escape(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)[1:-1]


def to_outcome(
    context: RunContext, item: Any, answer: Answer, question: Question | None = None
) -> Outcome[Any]:
    value, failure = answer.value, answer.failure
    if context.output_checks and question and not failure and answer.source != "human":
        verdict = answer.checked or checked(context.output_checks, value, question.session)
        value, failure = verdict.value, verdict.failure
    failed = failure is not None
    reason = "" if failed else answer.doubt
    if not failed and answer.source != "human":
        reason = context.doubt or answer.doubt or (question.doubt if question else "")
        is_unlikely = answer.source != "local" and is_below(answer, context.review_below)
        reason = reason or (
            unsure(answer.unsure_because) if answer.needs_review or is_unlikely else ""
        )
    return Outcome(
        value=context.on_failure(item) if failed else value,
        item=item,
        failure=failure,
        needs_review=failed or bool(reason),
        confidence=answer.confidence,
        source=answer.source,
        prompt_version=context.prompt_version,
        model=answer.model or context.model.name,
        usage=question.usage if question else NO_USAGE,
        request_id=context.request_id,
        review_reason=reason,
        sent_alone=question.is_kept_apart if question else False,
        unread_tokens=question.unread_tokens if question else 0,
    )


def unsure(because: str) -> str:
    return f"{UNSURE}: {because}." if because else f"{UNSURE}."


def is_below(answer: Answer, confidence: float) -> bool:
    return answer.confidence is not None and answer.confidence < confidence


_scalar = json.JSONEncoder(ensure_ascii=False).encode


class _Spelt(float):
    """A number that Python would write otherwise, such as 1.10."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class _AsSpelt(_Spelt):
    def __str__(self) -> str:
        return self.text


def json_data(text: str) -> dict[str, Any] | list[Any] | None:
    """Return the object or array that the text is, if it is one."""
    try:
        data = json.loads(text, parse_float=_number)
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict | list) else None


def is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and is_json(each) for key, each in value.items())
    if type(value) is list:
        return all(map(is_json, value))
    is_number = type(value) is float and isfinite(value)
    return is_number or value is None or type(value) in (str, int, bool, _Spelt)


def masked_json(data: Any, session: Session) -> Masked:
    return Masked(_text(session.mask_data(data), session))


def _number(text: str) -> float:
    return number if repr(number := float(text)) == text else _Spelt(text)


def _text(value: Any, session: Session) -> str:
    if isinstance(value, dict):
        pairs = (f"{_text(key, session)}:{_text(each, session)}" for key, each in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(_text(each, session) for each in value)}]"
    if isinstance(value, _Spelt):
        # Masking has seen its value, but it may be private by its spelling.
        value = session.mask_data(_AsSpelt(value.text))
    return value.text if isinstance(value, _Spelt) else _scalar(value)
