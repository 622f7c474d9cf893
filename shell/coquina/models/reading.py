"""What the wire formats share in reading a response."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from coquina.errors import FailureKind
from coquina.maybe_json import json_or_none
from coquina.models.protocol import ModelError, Token, ToolCall


@contextmanager
def expecting_a_completion() -> Iterator[None]:
    """A response of any other shape is the provider's error."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        raise ModelError(
            FailureKind.PROVIDER_ERROR, "The provider's response held no completion."
        ) from None


def broken_off() -> ModelError:
    return ModelError(FailureKind.PROVIDER_ERROR, "The provider broke off the reply.")


def counts(usage: Mapping[str, Any] | None, *names: str) -> list[int]:
    return [int((usage or {}).get(name) or 0) for name in names]


def scored_tokens(entries: Any) -> tuple[Token, ...]:
    """Read a list of log-probabilities. They are an extra, so any other shape is ignored."""
    try:
        return tuple(
            Token(bytes(list(e.get("bytes") or ())) or e["token"].encode(), float(e["logprob"]))
            for e in entries or ()
        )
    except (LookupError, TypeError, AttributeError, ValueError):
        return ()


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """For quoting a call back. Servers reject one whose arguments are not an object."""
    arguments = json_or_none(call.arguments)
    return arguments if isinstance(arguments, dict) else {}
