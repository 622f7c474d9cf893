"""A call's tokens, guessed before it is made."""

import json

from coquina.models import Request
from coquina.usage import Usage, estimate_tokens

_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_PACKED_ANSWER = 12
_TOKENS_PER_REPLY = 300


def expected_usage(request: Request) -> Usage:
    """Assume short answers, no reasoning and no help from the provider's cache."""
    sent = sum(estimate_tokens(text) + _TOKENS_PER_MESSAGE for text in request.texts())
    if request.schema:
        sent += estimate_tokens(json.dumps(request.schema.schema))
    items = len(request.items)
    written = (items + 1) * _TOKENS_PER_PACKED_ANSWER if items else _TOKENS_PER_REPLY
    return Usage(sent, min(written, request.max_output_tokens or written))
