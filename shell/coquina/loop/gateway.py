"""The only way out to a model."""

from functools import partial
from typing import cast

from coquina.errors import FailureKind
from coquina.logs import log
from coquina.loop.context import RunContext
from coquina.models import Model, ModelError, Reply, Request
from coquina.models.breaker import Breaker, Traffic
from coquina_privacy import Masked

_THROTTLED_SECONDS_PER_RETRY = 15.0


def line_to(context: RunContext, job: Traffic | None = None) -> Model:
    """Return the run's model behind its pacing, its breaker and the run's own wrappers."""
    model = cast(Model, context.model)
    patience = _THROTTLED_SECONDS_PER_RETRY * max(context.retries, job is not None)
    guard = partial(Breaker, patience=patience, job=job)
    line: Model = model.guarded(guard) if hasattr(model, "guarded") else guard(model)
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
