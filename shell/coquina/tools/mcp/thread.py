"""The event loop that owns every MCP connection.

It outlives the callers' loops and runs no user code, so no hook can block it.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_thread = threading.local()


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine there. Cancelling the future cancels it."""
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=(_loop,), name="coquina-mcp", daemon=True).start()
    # In an empty context, or the SDK would send the caller's trace baggage to the server.
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, _loop)


def is_current() -> bool:
    return hasattr(_thread, "serves")


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    _thread.serves = True
    loop.run_forever()


def _forget_parent_thread() -> None:
    global _lock, _loop
    _lock, _loop = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_thread)
