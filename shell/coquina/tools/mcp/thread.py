"""The event loop that owns every MCP connection.

It outlives the callers' loops and runs no user code, so no hook can block it.

They quote whole messages, URLs with their keys, and servers' errors.
"""

import asyncio
import contextvars
import logging
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from importlib import import_module
from typing import Any, TypeVar

from opentelemetry.trace import NoOpTracer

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


# The SDK's session logs as plain "client".
_LIBRARIES = ("mcp", "client", "httpx2", "httpcore2", "h2", "hpack", "anyio", "asyncio")


def silence_libraries() -> None:
    # Loaded now, since a filter must sit on the very logger that makes the record.
    import_module("httpcore2")
    tracing: Any = import_module("mcp.shared._otel")
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in _LIBRARIES:
            logging.getLogger(name).addFilter(_is_from_elsewhere)
    # The SDK has no switch for its spans. Should this name go, connecting fails and nothing leaks.
    if not isinstance(tracing._tracer, _TracerForOthers):
        tracing._tracer = _TracerForOthers(tracing._tracer)


def _is_from_elsewhere(record: logging.LogRecord) -> bool:
    return not is_current()


class _TracerForOthers:
    def __init__(self, tracer: object) -> None:
        self._tracer = tracer

    def __getattr__(self, name: str) -> Any:
        return getattr(NoOpTracer() if is_current() else self._tracer, name)
