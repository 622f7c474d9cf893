"""A connection to a server, usable from any loop or thread, and replaced when it drops."""

from __future__ import annotations

import asyncio
import atexit
import os
import weakref
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from coquina.tools.mcp import thread
from coquina.tools.mcp.endpoints import Endpoint

if TYPE_CHECKING:
    from coquina.tools.mcp.link import Link, Listing

T = TypeVar("T")

_EXIT_SECONDS = 8.0
# Each link that has not yet ended, with the connection that it serves.
_links: dict[Link, weakref.ref[Connection]] = {}


class Connection:
    def __init__(self, endpoint: Endpoint, connect_timeout: float) -> None:
        self._endpoint, self._connect_timeout = endpoint, connect_timeout

    async def listing(self) -> Listing:
        return await self._on_link(lambda link: link.listing())

    async def call(self, name: str, arguments: dict[str, Any]) -> object:
        return await self._on_link(lambda link: link.call(name, arguments))

    async def _on_link(self, work: Callable[[Link], Awaitable[T]]) -> T:
        async def run() -> T:
            # Checked first, because a call that fails on the way can never be sent again.
            link = self._current()
            if link is None or not await link.is_alive():
                link = self._current() or self._new()
            with link.in_use():
                await link.connected()
                return await work(link)

        return await asyncio.wrap_future(thread.submit(run()))

    def _own_links(self) -> list[Link]:
        return [link for link, owner in _links.copy().items() if owner() is self]

    def _current(self) -> Link | None:
        return next((link for link in self._own_links() if not link.is_retired), None)

    def _new(self) -> Link:
        from coquina.tools.mcp.link import Link

        link, loop = Link(self._endpoint, self._connect_timeout), asyncio.get_running_loop()
        # A server object that nobody holds any more leaves no program behind.
        _links[link] = weakref.ref(self, lambda _: loop.call_soon_threadsafe(link.retire))
        link.task.add_done_callback(lambda _: _links.pop(link))
        return link


def close(connections: Iterable[Connection]) -> Future[None]:
    return thread.submit(_close([link for each in connections for link in each._own_links()]))


async def _close(links: list[Link]) -> None:
    for link in links:
        link.end()
    if links:
        await asyncio.wait([link.task for link in links])


@atexit.register
def _close_all() -> None:
    if _links:
        with suppress(TimeoutError):
            thread.submit(_close(list(_links))).result(_EXIT_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_links.clear)
