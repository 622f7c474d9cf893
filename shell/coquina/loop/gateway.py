"""The only way out to a model."""

import logging

from coquina.errors import FailureKind
from coquina.models import ModelError, Reply, Request
from coquina.models.breaker import Breaker
from coquina_privacy import Masked

log = logging.getLogger("coquina")


async def send(model: Breaker, request: Request) -> Reply:
    """Make one call with masked messages. Whatever goes wrong is a `ModelError`."""
    if not all(isinstance(message.text, Masked) for message in request.messages):
        raise ModelError(FailureKind.MASKING, "A message was not masked; nothing was sent.")
    try:
        return await model.complete(request)
    except ModelError as error:
        log.debug("A call to %s failed: %s", model.name, error)
        raise
