"""The two ends of the loop: an item becomes a masked question, and an answer an outcome."""

import json
import re
from functools import partial
from typing import Any

from coquina.background import sharing_the_loop
from coquina.errors import Failure, FailureKind
from coquina.loop.checks import AskAgain, Unseen, checked
from coquina.loop.context import RunContext
from coquina.loop.questions import Answer, Question
from coquina.outcome import Outcome
from coquina.results.replies import InvalidReply, json_values
from coquina.usage import NO_USAGE
from coquina_privacy import Masked, PlaceholderError, Session

MAX_ITEM_CHARACTERS = 10_000_000

_UNSURE = "The model is not sure."
_QUOTED = re.compile(r'("(?:[^"\\]|\\.)*+"?)', re.DOTALL)


class JsonText(str):
    """Text known to be JSON, so that it is masked value by value and packed as an object."""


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
        if len(plain) > MAX_ITEM_CHARACTERS:
            return Failure(FailureKind.TOO_LONG, f"Over {MAX_ITEM_CHARACTERS:,} characters.")
    except Exception as error:
        return _raised(*step, error)
    return await sharing_the_loop(len(plain), partial(_masked, context, item, plain, session))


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
    reason = ""
    if not failed and answer.source != "human":
        reason = context.doubt or answer.doubt or (question.doubt if question else "")
        is_unlikely = answer.source != "local" and is_below(answer, context.review_below)
        reason = reason or (_UNSURE if answer.needs_review or is_unlikely else "")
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
    )


def is_below(answer: Answer, confidence: float) -> bool:
    return answer.confidence is not None and answer.confidence < confidence
