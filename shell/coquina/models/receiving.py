"""Reading a response's body, whole or as server-sent events."""

from __future__ import annotations

import asyncio
import json
from typing import TYPE_CHECKING, Any

from coquina.models.protocol import Stream
from coquina.models.reading import broken_off, expecting_a_completion
from coquina.models.streams import Assembly

if TYPE_CHECKING:
    import httpx2

_LARGEST_EVENT = 2**25


def as_json(content: str | bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None


async def read_stream(
    response: httpx2.Response,
    assembly: Assembly,
    stream: Stream,
    deadline: asyncio.Timeout,
    patience: float,
) -> Any:
    """Return the whole response, or the error that ended it. Each event puts the deadline off."""
    from httpx2 import EventSource

    try:
        # Some servers answer in one piece whatever they are asked.
        if "event-stream" not in response.headers.get("content-type", ""):
            return as_json(await response.aread())
        stream.begin()
        async for sent in EventSource(response, _LARGEST_EVENT):
            if not sent.data.strip() or sent.data.strip() == "[DONE]":
                continue
            with expecting_a_completion():
                event = json.loads(sent.data)
                if event.get("error") or event.get("type") == "error":
                    return {"error": event.get("error") or event}
                if event.get("type") != "ping":
                    deadline.reschedule(asyncio.get_running_loop().time() + patience)
                for part in assembly.add(event):
                    stream.send(part)
    finally:
        await response.aclose()
    with expecting_a_completion():
        whole = assembly.whole()
    if whole is None:
        raise broken_off()
    return whole
