"""Helpers for testing agents without a provider."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from coquina.models import Reply, Request, Text, ToolCall, transport
from coquina.models.transport import RealCallForbidden
from coquina.outcome import Usage, estimate_tokens

__all__ = ["RealCallForbidden", "ScriptedModel", "calling", "forbid_real_calls"]

_PIECE = 4


class ScriptedModel:
    """Gives its replies in order, then repeats the last. `requests` holds what it was sent.

    A reply is text, a `Reply`, data to write as JSON, an exception to raise, or a function
    from the request to one of those.
    """

    name = "scripted"
    provider: str | None = None

    def __init__(self, reply: Any, *later_replies: Any) -> None:
        self.requests: list[Request] = []
        self._replies = [reply, *later_replies]

    @classmethod
    def for_items(cls, answer: Callable[[Any], Any]) -> "ScriptedModel":
        """Answer each masked item that a `BatchAgent` sends, packed or not, with `answer(item)`."""

        def reply(request: Request) -> dict[str, Any]:
            answers = [{"answer": answer(json.loads(item))} for item in request.items]
            if request.schema and request.schema.name == "answer":
                return answers[0]
            return {"answers": [{"id": n, **each} for n, each in enumerate(answers, 1)]}

        return cls(reply)

    async def complete(self, request: Request) -> Reply:
        """Note the request in `requests`, and give the next reply."""
        from pydantic_core import to_json

        reply = self._replies[min(len(self.requests), len(self._replies) - 1)]
        self.requests.append(request)
        if callable(reply):
            reply = reply(request)
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, Reply):
            return reply
        text = reply if isinstance(reply, str) else to_json(reply).decode()
        sent = sum(estimate_tokens(message.text) for message in request.messages)
        for start in range(0, len(text), _PIECE):
            if request.stream:
                request.stream.send(Text(text[start : start + _PIECE]))
        return Reply((Text(text),), usage=Usage(sent, estimate_tokens(text)))


def calling(*calls: tuple[str, Mapping[str, Any]]) -> Reply:
    """A scripted reply that calls tools, each given as (name, arguments)."""
    return Reply(
        tuple(
            ToolCall(f"call_{os.urandom(6).hex()}", name, json.dumps(arguments))
            for name, arguments in calls
        )
    )


@contextmanager
def forbid_real_calls() -> Iterator[None]:
    """Make any call to a provider raise `RealCallForbidden`, in every thread.

    It does not reach other processes, or the requests that tools make.
    """
    before, transport.real_calls_allowed = transport.real_calls_allowed, False
    try:
        yield
    finally:
        transport.real_calls_allowed = before
