"""Keeps what users' functions raise from ending more than it should."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


def is_fault(error: BaseException) -> bool:
    """Say whether a function failed, as opposed to the run being told to stop.

    Libraries raise `SystemExit` at a bad argument, and `CancelledError` for a task of their own.
    """
    if isinstance(error, asyncio.CancelledError):
        return not ((task := asyncio.current_task()) and task.cancelling())
    return isinstance(error, Exception | SystemExit)


class Exit(BaseException):
    """Carries a request to exit out of a task, where it would stop the whole event loop."""

    def __init__(self, request: BaseException) -> None:
        self.request = request


async def carrying_exit(work: Awaitable[T]) -> T:
    try:
        return await work
    except (KeyboardInterrupt, SystemExit) as request:
        raise Exit(request) from None
