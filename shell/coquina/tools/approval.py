"""Asking a person before a tool runs."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from coquina.background import call_plain_or_async
from coquina.faults import is_fault
from coquina.logs import log
from coquina.tools.protocol import ToolContext
from coquina_privacy import Session


@dataclass(frozen=True)
class ApprovalRequest:
    """`summary` is the whole call on one line, with no secret and nothing a terminal would obey."""

    name: str
    arguments: Mapping[str, Any] = field(repr=False)
    summary: str = field(repr=False)
    context: ToolContext


Approver = Callable[[ApprovalRequest], bool | Awaitable[bool]]


def summary_of(name: str, arguments: Mapping[str, Any], session: Session) -> str:
    from pydantic_core import to_jsonable_python

    data = to_jsonable_python(arguments, fallback=str)
    shown = ", ".join(f"{key}={_written(value)}" for key, value in data.items())
    for kind, value in session.values():
        # A short one might hide something else that the person must see.
        if kind == "SECRET" and len(value) >= 6:
            shown = shown.replace(_written(value)[1:-1], "[SECRET]")
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in f"{name}({shown})")


async def is_approved(approver: Approver | None, request: ApprovalRequest) -> bool:
    """Only True approves, since the answer "no" is true as well."""
    try:
        return (
            approver is not None and await call_plain_or_async(partial(approver, request)) is True
        )
    except BaseException as error:
        if not is_fault(error):
            raise
        log.warning("`approve` raised %s, which counts as a refusal.", type(error).__name__)
        return False


def _written(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
