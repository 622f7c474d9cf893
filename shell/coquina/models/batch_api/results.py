"""Reads a finished batch into a result for each of its items."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from coquina.errors import FailureKind
from coquina.models import chat_completions, responses
from coquina.models.batch_api.packs import divide
from coquina.models.batch_api.records import Item, State
from coquina.models.batch_api.remote import PASSING
from coquina.models.errors import ErrorResponse
from coquina.models.protocol import ModelError

if TYPE_CHECKING:
    from openai.types import Batch as Status

ENDED = ("completed", "expired", "cancelled", "failed")
_NEVER_RUN = ("batch_expired", "batch_cancelled")


def lines_by_id(files: Iterable[bytes]) -> dict[str, dict[str, Any]]:
    """Index the lines of result files. An earlier file wins."""
    lines: dict[str, dict[str, Any]] = {}
    for content in files:
        for text in content.splitlines():
            try:
                line = json.loads(text)
                lines.setdefault(line["custom_id"], line)
            except (ValueError, LookupError, TypeError, RecursionError):
                continue
    return lines


def settle(items: Sequence[Item], line: dict[str, Any] | None, status: Status) -> None:
    """Give the items of one request their results."""
    error = line.get("error") if line else None
    if line is None or (isinstance(error, dict) and error.get("code") in _NEVER_RUN):
        state: State = "stopped" if status.status == "failed" else "unanswered"
        _fail(items, state, _why_not_run(status))
        return
    try:
        _answer(items, _completion(line))
    except ModelError as problem:
        state = "crashed" if problem.kind in PASSING else "rejected"
        _fail(items, "stopped" if problem.lasting else state, problem)


def _completion(line: dict[str, Any]) -> Any:
    response = line.get("response")
    response = response if isinstance(response, dict) else {}
    code, body = response.get("status_code"), response.get("body")
    if line.get("error") or code != 200:
        code = code if isinstance(code, int) else 200
        raise ErrorResponse.read(code, line.get("error") or body, {}).as_error()
    return body


def _answer(items: Sequence[Item], completion: Any) -> None:
    is_response = isinstance(completion, dict) and "output" in completion
    reply = (responses if is_response else chat_completions).read_reply(completion)
    text = "" if reply.finish == "refusal" else reply.text
    shares = reply.usage.split(len(items))
    divided = divide(text, len(items), is_finished=reply.finish == "stop")
    for item, entries, share in zip(items, divided, shares, strict=True):
        item.charge(share)
        item.entries, item.kind, item.message = entries, "", ""
        if entries:
            item.state = "answered"
        elif reply.finish == "stop":
            # With no answer at all, the same pack may well fare the same again.
            item.state = "unanswered" if any(divided) else "crashed"
        else:
            item.state = "rejected"
            item.kind = FailureKind.TRUNCATED if reply.finish == "length" else FailureKind.REFUSED


def _fail(items: Sequence[Item], state: State, error: ModelError) -> None:
    for item in items:
        item.state, item.kind, item.message = state, error.kind, error.failure.message


def _why_not_run(status: Status) -> ModelError:
    if status.status != "failed":
        message = f"The batch gave no result for this item (status: {status.status})."
        return ModelError(FailureKind.PROVIDER_ERROR, message)
    first = next(iter((status.errors and status.errors.data) or ()), None)
    fields = {"code": first.code, "message": first.message, "param": first.param} if first else {}
    if fields.get("code") == "token_limit_exceeded":
        message = "The batch exceeds the account's limit on queued tokens. Send fewer rows at once."
        return ModelError(FailureKind.RATE_LIMITED, message)
    error = ErrorResponse.read(400, fields, {}).as_error()
    return ModelError(error.kind, f"The batch failed. {error.failure.message}")
