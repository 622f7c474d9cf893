"""When the work under way began, so that it cannot store what has been erased since.

It is apart from the store, which is slow to import.
"""

import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
T = TypeVar("T")

_began: ContextVar[int | None] = ContextVar("coquina_work_began", default=None)


def work_began() -> int:
    """Return nanoseconds since 1970. Outside any work, that is now."""
    return _began.get() or time.time_ns()


def is_at_work() -> bool:
    return _began.get() is not None


@contextmanager
def working(since: int | None = None) -> Iterator[None]:
    """Mark a job, a run or a turn. One inside another counts from the start of the outer one."""
    earlier = _began.set(since or work_began())
    try:
        yield
    finally:
        _began.reset(earlier)


def as_work(
    function: Callable[Arguments, Awaitable[T]],
) -> Callable[Arguments, Coroutine[Any, Any, T]]:
    """Make each call of an async function `working`."""

    @wraps(function)
    async def marked(*arguments: Arguments.args, **options: Arguments.kwargs) -> T:
        with working():
            return await function(*arguments, **options)

    return marked
