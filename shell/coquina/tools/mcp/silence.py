"""Drops the logs and spans that libraries make on our thread, and only there.

They quote whole messages, URLs with their keys, and servers' errors.
"""

import logging
from importlib import import_module
from typing import Any

from opentelemetry.trace import NoOpTracer

from coquina.tools.mcp import thread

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
    return not thread.is_current()


class _TracerForOthers:
    def __init__(self, tracer: object) -> None:
        self._tracer = tracer

    def __getattr__(self, name: str) -> Any:
        return getattr(NoOpTracer() if thread.is_current() else self._tracer, name)
