"""The tools of one session, listed page by page and kept until the server changes them."""

import asyncio
from contextlib import suppress

import mcp_types as types
from mcp import Client
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from coquina.tools.protocol import ToolError

_MOST_PAGES = 500
_SUBSCRIBE_SECONDS = 2.0


class Catalogue:
    def __init__(self) -> None:
        self._tools: dict[str, types.Tool] = {}
        self._changes, self._listed_at = 0, -1
        self._one_listing = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None

    async def tools(self, client: Client) -> dict[str, types.Tool]:
        async with self._one_listing:
            if self._listed_at != self._changes:
                await self._start_watching(client)
                changes = self._changes
                self._tools, self._listed_at = await _all_pages(client), changes
            return self._tools

    async def on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changes += 1

    async def stop_watching(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])

    async def _start_watching(self, client: Client) -> None:
        """Servers on the newer protocol announce changes only to those who subscribe."""
        offered = client.server_capabilities.tools
        is_needed = client.protocol_version in MODERN_PROTOCOL_VERSIONS
        is_watching = self._watcher and not self._watcher.done()
        if is_needed and offered and offered.list_changed and not is_watching:
            settled = asyncio.Event()
            self._watcher = asyncio.create_task(self._watch(client, settled))
            with suppress(TimeoutError):
                await asyncio.wait_for(settled.wait(), _SUBSCRIBE_SECONDS)

    async def _watch(self, client: Client, settled: asyncio.Event) -> None:
        with suppress(Exception):
            async with client.listen(tools_list_changed=True) as notices:
                settled.set()
                async for _ in notices:
                    self._changes += 1
        # A change would now go unheard, so the next use lists and subscribes again.
        self._changes += 1
        settled.set()


async def _all_pages(client: Client) -> dict[str, types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursors: list[str | None] = [None]
    while len(cursors) <= _MOST_PAGES:
        page = await client.list_tools(cursor=cursors[-1])
        tools |= {each.name: each for each in page.tools}
        if not page.next_cursor:
            return tools
        if page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
    raise ToolError("its list never ends")
