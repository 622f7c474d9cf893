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


async def to_its_end(work: Awaitable[T]) -> T:
    """Let work finish even if its caller is cancelled, as saving what was paid for must."""
    task = asyncio.ensure_future(work)
    # With nobody left to read its error, asyncio would log the traceback.
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    return await asyncio.shield(task)


async def carrying_exit(work: Awaitable[T]) -> T:
    try:
        return await work
    except (KeyboardInterrupt, SystemExit) as request:
        raise Exit(request) from None
