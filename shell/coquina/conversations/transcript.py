"""A conversation's turns: how they are stored, moved to other pseudonyms, and trimmed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from coquina.loop.exact_json import json_data, masked_json
from coquina.models import Message, ToolCall
from coquina.usage import estimate_tokens
from coquina_privacy import Masked, Session

# A user's message, and all that followed up to the next.
Turn = list[Message]


def to_data(turn: Turn) -> list[dict[str, Any]]:
    return [
        {
            "role": message.role,
            "text": message.text,
            "calls": [[call.id, call.name, call.arguments] for call in message.calls],
            "call_id": message.call_id,
            "is_error": message.is_error,
        }
        for message in turn
    ]


def from_data(data: list[dict[str, Any]]) -> Turn:
    return [
        Message(
            each["role"],
            Masked(each["text"]),
            tuple(ToolCall(*call) for call in each["calls"]),
            each["call_id"],
            each["is_error"],
        )
        for each in data
    ]


def translated(turn: Turn, old: Session, new: Session) -> Turn:
    """Return a turn in another session's pseudonyms, and under its rules."""

    def moved(text: str) -> Masked:
        if (data := json_data(text)) is None:
            return new.mask(old.restore(text))
        return masked_json(old.restore_data(data), new)

    return [
        replace(
            message,
            text=moved(message.text),
            calls=tuple(replace(call, arguments=moved(call.arguments)) for call in message.calls),
            native=None,
        )
        for message in turn
    ]


def with_own_ids(turn: Turn) -> Turn:
    """Give its calls ids that any provider takes. Some repeat theirs, which others reject."""
    ids: dict[str, str] = {}
    renamed = []
    for message in turn:
        # Nine letters and digits is the strictest rule, Mistral's.
        ids |= {call.id: os.urandom(5).hex()[:9] for call in message.calls}
        calls = tuple(replace(call, id=ids[call.id]) for call in message.calls)
        renamed.append(replace(message, calls=calls, call_id=ids.get(message.call_id, "")))
    return renamed


def without_calls(turn: Turn) -> Turn:
    return [message for message in turn if message.role != "tool" and not message.calls]


def latest(turns: Sequence[Turn], tokens: float) -> list[Message]:
    """Return the messages of as many whole turns as fit, counting from the last."""
    kept: list[Turn] = []
    for turn in reversed(turns):
        if (size := _tokens(turn)) > tokens:
            # What was said matters more than how it was looked up.
            turn = without_calls(turn)
            if (size := _tokens(turn)) > tokens:
                break
        tokens -= size
        kept.append(turn)
    return [message for turn in reversed(kept) for message in turn]


def _tokens(turn: Turn) -> int:
    return sum(estimate_tokens(text) + 4 for message in turn for text in message.texts())
