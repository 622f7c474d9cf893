"""HTTP clients, one per event loop and endpoint, closed with their loop or when long unused."""

import asyncio
import atexit
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

# A server may meet any number of keys, and each client holds sockets.
_MOST_IDLE = 32


class Closeable(Protocol):
    async def close(self) -> None: ...


Client = TypeVar("Client", bound=Closeable)


@dataclass
class _Kept:
    client: Any
    keeper: AsyncGenerator[None, None]
    users: int = 0


# For each loop, its clients by endpoint, the least recently used first.
_open: dict[asyncio.AbstractEventLoop, dict[Hashable, _Kept]] = {}

# Tests switch this off through `coquina.testing.forbid_real_calls`.
real_calls_allowed = True


class RealCallForbidden(AssertionError):
    """A test that forbids real model calls tried to make one."""


@asynccontextmanager
async def client_for(endpoint: Hashable, connect: Callable[[], Client]) -> AsyncIterator[Client]:
    """Lend this loop's client for an endpoint, making it if there is none."""
    if not real_calls_allowed:
        raise RealCallForbidden("Real model calls are forbidden here. Pass a ScriptedModel.")
    loop = asyncio.get_running_loop()
    known = _open.get(loop, {}).pop(endpoint, None)
    if (kept := known) is None:
        client = connect()
        kept = _Kept(client, _keep_open(loop, endpoint, client))
    _open.setdefault(loop, {})[endpoint] = kept
    kept.users += 1
    try:
        if known is None:
            await anext(kept.keeper)
            await _close_abandoned()
            await _close_spare(_open[loop])
        yield kept.client
    finally:
        kept.users -= 1


async def _keep_open(
    loop: asyncio.AbstractEventLoop, endpoint: Hashable, client: Closeable
) -> AsyncGenerator[None, None]:
    # A loop has no shutdown hook, but `asyncio.run` closes its suspended async generators.
    try:
        yield
    finally:
        clients = _open.get(loop, {})
        clients.pop(endpoint, None)
        if not clients:
            _open.pop(loop, None)
        await client.close()


async def _close_spare(clients: dict[Hashable, _Kept]) -> None:
    # Counted anew each time, since one may be taken up while another closes.
    while len(idle := [kept for kept in clients.values() if not kept.users]) > _MOST_IDLE:
        await idle[0].keeper.aclose()


def _abandoned() -> list[asyncio.AbstractEventLoop]:
    return [loop for loop in list(_open) if loop.is_closed()]


async def _close_abandoned() -> None:
    """Release the clients of loops that were closed by hand."""
    for loop in _abandoned():
        for kept in _open.pop(loop, {}).values():
            await kept.keeper.aclose()


@atexit.register
def _close_abandoned_at_exit() -> None:
    if _abandoned():
        asyncio.run(_close_abandoned())
