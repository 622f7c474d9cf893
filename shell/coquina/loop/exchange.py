"""Asks a model some questions until each is answered or the retries are spent."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, cast

from tenacity import AsyncRetrying, RetryCallState

from coquina.errors import Failure, FailureKind
from coquina.loop.context import RunContext
from coquina.loop.items import Answer, Deliver, Question, to_answer
from coquina.models import Model, ModelError, Reply, Request
from coquina.models.breaker import TRANSIENT, Breaker, Traffic
from coquina.models.protocol import guarded
from coquina.outcome import NO_USAGE
from coquina.results.parsing import InvalidReply, is_apology
from coquina.telemetry import log
from coquina_privacy import Masked

_THROTTLED_SECONDS_PER_RETRY = 15.0


def line_to(context: RunContext, job: Traffic | None = None) -> Model:
    """Return the run's model behind its pacing, its breaker and the run's own wrappers."""
    model = cast(Model, context.model)
    patience = _THROTTLED_SECONDS_PER_RETRY * max(context.retries, job is not None)
    guard = partial(Breaker, patience=patience, job=job)
    line = guarded(model, guard)
    for wrap in context.wrappers:
        line = wrap(line)
    return line


async def send(model: Model, request: Request) -> Reply:
    """Make one call with masked messages. Whatever goes wrong is a `ModelError`."""
    if not all(isinstance(message.text, Masked) for message in request.messages):
        raise ModelError(FailureKind.MASKING, "A message was not masked; nothing was sent.")
    try:
        return await model.complete(request)
    except ModelError as error:
        log.debug("A call to %s failed: %s", model.name, error)
        raise


_FIRST_WAIT = 0.25
_LONGEST_BACKOFF = 4.0
_MOST_CUT_OFFS = 2  # Each is billed in full, and the next will probably be as long.

TRUNCATED = Failure(
    FailureKind.TRUNCATED, "The reply was cut off at the output limit. Raise `max_output_tokens`."
)
MISCOUNTED = InvalidReply("its ids are not the items' keys")


@dataclass(repr=False)
class Correction:
    """What was wrong with the last reply: one problem for each question still open."""

    reply: str
    problems: list[str] = field(default_factory=list)


class Layout(Protocol):
    """How questions are put to a model, and how its reply is divided among them."""

    def compose(self, questions: Sequence[Question], correction: Correction | None) -> Request: ...

    def divide(self, reply: Reply, questions: Sequence[Question]) -> list[Any]:
        """Return each question's part of the reply, or an `InvalidReply` in its place."""
        ...

    def confidences(self, reply: Reply, parts: Sequence[Any]) -> Sequence[float | None]:
        """Return how sure the reply's log-probabilities are of each part."""
        ...


class Exchange:
    """One series of attempts. Afterwards, `open` holds a failed answer for each question left.

    It also ends if the model calls tools, and `calling` is then that reply. A job's exchange has
    `split_after`: several questions stop early after that many failed calls, to be split.
    """

    def __init__(
        self,
        context: RunContext,
        model: Model,
        layout: Layout,
        questions: Sequence[Question],
        deliver: Deliver,
        *,
        split_after: Callable[[FailureKind], int] | None = None,
    ) -> None:
        self._split_after = split_after
        self.calling: Reply | None = None
        self.open: dict[Question, Answer] = dict.fromkeys(questions, Answer())
        self.error: ModelError | None = None
        self.wants_split = False
        self._context, self._model, self._layout, self._deliver = context, model, layout, deliver
        self.correction: Correction | None = None
        self._failed_attempts = 0
        self._call_failures = 0
        self._cut_offs = 0
        self._rejections = 0

    async def run(self) -> None:
        await self._attempt()
        # Most calls succeed, and setting tenacity up costs a tenth of one.
        if self.open:
            async for attempt in AsyncRetrying(retry=self._should_retry, wait=self._wait):
                with attempt:
                    if attempt.retry_state.attempt_number > 1:
                        await self._attempt()

    @property
    def failure(self) -> Failure | None:
        """Why the first open question is open."""
        return next((answer.failure for answer in self.open.values()), None)

    async def _attempt(self) -> None:
        questions = list(self.open)
        self._request = request = self._layout.compose(questions, self.correction)
        try:
            reply = await send(self._model, request)
        except ModelError as error:
            self._fail_call(error)
            return
        self.error = None
        for question, share in zip(questions, reply.usage.split(len(questions)), strict=True):
            question.usage = share if question.usage is NO_USAGE else question.usage + share
        if request.tools and reply.calls and reply.finish == "stop":
            self.calling, self.open = reply, {}
        elif reply.finish == "refusal" or (request.schema and is_apology(reply.text)):
            self._fail_call(ModelError(FailureKind.REFUSED, "The model refused the input."))
        else:
            await self._settle(questions, reply)

    def _fail_call(self, error: ModelError) -> None:
        self.error = error.with_traceback(None)
        self.open = dict.fromkeys(self.open, Answer(failure=error.failure))

    async def _settle(self, questions: list[Question], reply: Reply) -> None:
        """Deliver the good answers of a reply, and note what is wrong with the others."""
        cut_off = reply.finish == "length"
        answered = []
        self.open, self.correction = {}, Correction(reply.text)
        parts = self._layout.divide(reply, questions)
        confidences = self._layout.confidences(reply, parts)
        for question, part, confidence in zip(questions, parts, confidences, strict=True):
            try:
                if isinstance(part, InvalidReply):
                    raise part.with_traceback(None)
                answer = to_answer(self._context, question, part)
                answer.model, answer.confidence = reply.model, confidence
                answered.append((question, answer))
            except InvalidReply as invalid:
                data = None if invalid is part else part
                self.open[question] = Answer(
                    data, failure=TRUNCATED if cut_off else invalid.failure
                )
                self.correction.problems.append("it was cut off" if cut_off else str(invalid))
        if answered:
            await self._deliver(answered)

    def _should_retry(self, state: RetryCallState) -> bool:
        failure = self.failure
        if failure is None or (state.outcome and state.outcome.failed):
            return False
        if self._request.stream and self._request.stream.has_shown_text:
            return False
        if self.error and self.error.is_final:
            return False
        if failure.kind is FailureKind.RATE_LIMITED:
            # It uses up no retry: the breaker ends the wait if nothing gets through.
            return self._context.retries > 0 or self._split_after is not None
        self._failed_attempts += 1
        self._call_failures += failure.kind in TRANSIENT
        self._cut_offs += failure is TRUNCATED
        if self._failed_attempts > self._context.retries or self._cut_offs > _MOST_CUT_OFFS:
            return False
        if self.error and self.error.is_unconfirmed:
            self._rejections += 1
            return self._rejections == 1
        if len(self.open) > 1 and self._split_after:
            is_too_large = failure is TRUNCATED or failure == MISCOUNTED.failure
            self.wants_split = is_too_large or self._call_failures >= self._split_after(
                failure.kind
            )
        return not self.wants_split and (failure.kind in TRANSIENT or self.error is None)

    def _wait(self, state: RetryCallState) -> float:
        # The breaker holds every caller back after a rate limit, so that wait is not ours.
        if self.error is None or self.error.kind is FailureKind.RATE_LIMITED:
            return 0
        backoff: float = min(_FIRST_WAIT * 2 ** min(self._failed_attempts - 1, 8), _LONGEST_BACKOFF)
        return max(backoff * random.uniform(0.5, 1), self.error.retry_after or 0)
