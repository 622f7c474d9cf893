"""The only way out to a model."""

import logging

from coquina.errors import FailureKind
from coquina.models import Model, ModelError, Reply, Request
from coquina.models.connections import RealCallForbidden
from coquina_privacy import Masked

log = logging.getLogger("coquina")


async def send(model: Model, request: Request) -> Reply:
    """Make one call with masked messages. Whatever goes wrong is a `ModelError`."""
    if not all(isinstance(message.text, Masked) for message in request.messages):
        raise ModelError(FailureKind.MASKING, "A message was not masked; nothing was sent.")
    try:
        return await model.complete(request)
    except ModelError as error:
        log.debug("A call to %s failed: %s", model.name, error)
        raise
    except RealCallForbidden:
        raise
    except Exception as error:
        # Only the type is safe to keep: such exceptions often hold the request.
        name = type(error).__name__
    raise ModelError(FailureKind.PROVIDER_ERROR, f"The model raised {name}.")
