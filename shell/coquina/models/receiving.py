"""Reading a response's body, whole or as server-sent events."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from coquina.maybe_json import json_or_none
from coquina.models.protocol import Stream
from coquina.models.reading import broken_off, expecting_a_completion
from coquina.models.streams import Assembly

if TYPE_CHECKING:
    import httpx2

_LARGEST_EVENT = 2**25
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")
_SECONDS_TO_END = 0.5


async def read_stream(
    response: httpx2.Response,
    assembly: Assembly,
    stream: Stream,
    deadline: asyncio.Timeout,
    patience: float,
) -> Any:
    """Return the whole response, or the error that ended it. Each event puts the deadline off."""
    from httpx2 import EventSource, HTTPError, StreamError

    try:
        # Some servers answer in one piece whatever they are asked.
        if "event-stream" not in response.headers.get("content-type", ""):
            return json_or_none(await response.aread())
        stream.begin()
        events = aiter(EventSource(response, _LARGEST_EVENT))
        async for sent in events:
            if sent.data.strip() == "[DONE]":
                break
            if not sent.data.strip():
                continue
            with expecting_a_completion():
                event = json.loads(sent.data)
                if event.get("error") or event.get("type") == "error":
                    return {"error": event.get("error") or event}
                if event.get("type") != "ping":
                    deadline.reschedule(asyncio.get_running_loop().time() + patience)
                for part in assembly.add(event):
                    stream.send(part)
                if event.get("type") in _LAST_EVENTS:
                    break
        # Read to its end, the connection serves again. If that fails, the reply is still whole.
        deadline.reschedule(None)
        with suppress(TimeoutError, HTTPError, StreamError):
            async with asyncio.timeout(_SECONDS_TO_END):
                async for _ in events:
                    pass
    finally:
        await response.aclose()
    with expecting_a_completion():
        whole = assembly.whole()
    if whole is None:
        raise broken_off()
    return whole
