"""HTTP clients, one per event loop and endpoint, closed with their loop."""

import asyncio
import atexit
from collections.abc import AsyncGenerator, Callable, Hashable
from typing import Any, Protocol, TypeVar


class Closeable(Protocol):
    async def close(self) -> None: ...


Client = TypeVar("Client", bound=Closeable)

_open: dict[tuple[asyncio.AbstractEventLoop, Hashable], tuple[Any, AsyncGenerator[None, None]]] = {}

# Tests switch this off through `coquina.testing.forbid_real_calls`.
real_calls_allowed = True


class RealCallForbidden(AssertionError):
    """A test that forbids real model calls tried to make one."""


async def client_for(endpoint: Hashable, connect: Callable[[], Client]) -> Client:
    """Return this loop's client for an endpoint, making it on first use."""
    if not real_calls_allowed:
        raise RealCallForbidden("Real model calls are forbidden here. Pass a ScriptedModel.")
    key = (asyncio.get_running_loop(), endpoint)
    if key not in _open:
        new = connect()
        keeper = _keep_open(key, new)
        _open[key] = (new, keeper)
        await anext(keeper)
        await _close_abandoned()
    client: Client = _open[key][0]
    return client


async def _keep_open(key: Any, client: Closeable) -> AsyncGenerator[None, None]:
    # A loop has no shutdown hook, but `asyncio.run` closes its suspended async generators.
    try:
        yield
    finally:
        _open.pop(key, None)
        await client.close()


def _abandoned() -> list[Any]:
    return [key for key in list(_open) if key[0].is_closed()]


async def _close_abandoned() -> None:
    """Release the clients of loops that were closed by hand."""
    for key in _abandoned():
        if entry := _open.pop(key, None):
            await entry[1].aclose()


@atexit.register
def _close_abandoned_at_exit() -> None:
    if _abandoned():
        asyncio.run(_close_abandoned())
