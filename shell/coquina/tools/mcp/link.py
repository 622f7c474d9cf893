"""One session with a server, from connecting to its end. It lives on the MCP thread."""

import asyncio
import logging
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from opentelemetry.trace import NoOpTracer

from coquina.tools.mcp.endpoints import Endpoint
from coquina.tools.protocol import ToolError

Listing = Mapping[str, types.Tool]

_MOST_PAGES = 500
_SUBSCRIBE_SECONDS = 2.0
_CHECK_SECONDS = 10.0
_GOODBYE_SECONDS = 2.0
# The SDK words these itself, quoting addresses and replies.
_TRANSPORT_CODES = (types.PARSE_ERROR, types.INVALID_REQUEST)
# Reading has no limit here, since event streams idle and each call has its own.
_HTTP_TIMEOUT = httpx2.Timeout(30, read=None)
# The SDK's session logs as plain "client".
_LIBRARIES = ("mcp", "client", "httpx2", "httpcore2", "h2", "hpack", "anyio", "asyncio")

_thread = threading.local()


class Link:
    _client: Client

    def __init__(self, endpoint: Endpoint, connect_timeout: float) -> None:
        self.is_retired = False
        self._endpoint, self._connect_timeout = endpoint, connect_timeout
        self._subject = f"The MCP server {endpoint.label}"
        self._catalogue = _Catalogue()
        self._users, self._fault, self._is_connected = 0, "", False
        self._settled, self._ending = asyncio.Event(), asyncio.Event()
        # Unlike `Task.cancel`, a scope lets the SDK finish stopping a program.
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + connect_timeout)
        self.task = asyncio.create_task(self._hold_open())

    async def connected(self) -> None:
        await self._settled.wait()
        if not self._is_connected:
            raise ToolError(f"{self._subject} cannot be reached: {self._fault or 'it was closed'}.")

    async def is_alive(self) -> bool:
        """Ask an idle server for a sign of life. A busy one might be too slow to give it."""
        if self._is_connected and not self._users:
            try:
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._ping()
            except Exception as error:
                if not (isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND):
                    self.retire()
        return not self.is_retired

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self.is_retired:
                self.retire()

    async def listing(self) -> Listing:
        try:
            async with asyncio.timeout(self._connect_timeout):
                return await self._catalogue.tools(self._client)
        except Exception as error:
            self.retire()
            reason = _reason(error)
        raise ToolError(f"{self._subject} did not list its tools: {reason}.")

    async def call(self, name: str, arguments: dict[str, Any]) -> object:
        # The SDK takes from the listing which arguments also go in headers.
        await self.listing()
        try:
            # On the session, since the client would repeat some calls.
            result = await self._client.session.call_tool(name, arguments)
            return value_of(result)
        except (ConnectionClosedError, SessionNotFoundError):
            self.retire()
            problem = f"{self._subject} dropped the connection. The call may have taken effect."
        except Exception as error:
            is_answer = isinstance(error, MCPError) and error.code not in _TRANSPORT_CODES
            if is_answer or isinstance(error, ToolError):
                problem = self._endpoint.without_secrets(str(error))
            else:
                problem = f"{self._subject} gave no usable answer: {_reason(error)}."
        raise ToolError(problem)

    def retire(self) -> None:
        """Take no more work, and end once the calls under way have."""
        self.is_retired = True
        if not self._users:
            self.end()

    def end(self) -> None:
        self.is_retired = True
        self._ending.set()
        grace = _GOODBYE_SECONDS if self._is_connected else 0
        self._scope.deadline = min(self._scope.deadline, anyio.current_time() + grace)

    async def _hold_open(self) -> None:
        try:
            _silence_libraries()
            # With no callbacks, the server is offered no sampling, roots or elicitation.
            client = Client(
                self._endpoint.open(self._http_client),
                message_handler=self._catalogue.on_message,
                validate_tool_results=False,
                cache=None,
            )
            with self._scope:
                async with client as self._client:
                    self._is_connected, self._scope.deadline = True, math.inf
                    self._settled.set()
                    await self._ending.wait()
            if not self._ending.is_set():
                self._fault = f"no answer came in {self._connect_timeout:g} s"
        except Exception as error:
            self._fault = self._fault or _reason(error)
        finally:
            self.is_retired = True
            self._settled.set()
            await self._catalogue.stop_watching()

    async def _ping(self) -> None:
        session, version = self._client.session, self._client.protocol_version
        is_modern = version in MODERN_PROTOCOL_VERSIONS
        await (session.send_discover(version) if is_modern else session.send_ping())

    def _http_client(self, headers: Mapping[str, str], is_fatal: bool) -> httpx2.AsyncClient:
        return _ReportingClient(headers, lambda reason: self._on_fault(reason, is_fatal))

    def _on_fault(self, reason: str, is_fatal: bool) -> None:
        self._fault = reason
        if is_fatal:
            self.is_retired = True
            self._scope.cancel()
            self._ending.set()


def _reason(error: BaseException) -> str:
    """Describe an error without its message, which may quote anything."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ToolError):
        return str(error)
    if isinstance(error, ConnectionClosedError):
        return "it closed the connection"
    return f"error {error.code}" if isinstance(error, MCPError) else type(error).__name__


class _Catalogue:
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


def value_of(result: types.CallToolResult) -> object:
    """Raises `ToolError` with the server's words if the tool failed."""
    parts = [_read(block) for block in result.content]
    text = "\n".join(words for words, _ in parts)
    if result.is_error:
        raise ToolError(text or "The tool failed, and gave no reason.")
    data = result.structured_content
    if data is None:
        return text
    # Servers wrap whatever is not an object.
    if isinstance(data, dict) and data.keys() == {"result"}:
        data = data["result"]
    notes = {encoded: words for words, encoded in parts if encoded}
    return {"result": _noted(data, notes), "notes": list(notes.values())} if notes else data


def _read(block: types.ContentBlock) -> tuple[str, str]:
    """Return the words for a block, and the base64 that they stand for, if any."""
    if isinstance(block, types.TextContent):
        return block.text, ""
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}", ""
    if not isinstance(block, types.EmbeddedResource):
        return _note(block.mime_type), block.data
    if isinstance(block.resource, types.TextResourceContents):
        return block.resource.text, ""
    return _note(block.resource.mime_type), block.resource.blob


def _note(media_type: str | None) -> str:
    return f"(Content of type {(media_type or 'binary')[:60]} was left out.)"


def _noted(data: object, notes: Mapping[str, str]) -> object:
    if isinstance(data, dict):
        return {key: _noted(value, notes) for key, value in data.items()}
    if isinstance(data, list):
        return [_noted(each, notes) for each in data]
    return notes.get(data, data) if isinstance(data, str) else data


class _ReportingClient(httpx2.AsyncClient):
    """Says why a request failed, in words that hold no secret."""

    def __init__(self, headers: Mapping[str, str], report: Callable[[str], None]) -> None:
        super().__init__(headers=headers, timeout=_HTTP_TIMEOUT)
        self._report = report

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            response = await super().send(request, **options)
        except httpx2.HTTPError as error:
            self._report(type(error).__name__)
            raise
        if response.is_error:
            self._report(f"HTTP {response.status_code}")
        elif response.next_request and response.next_request.url.netloc != request.url.netloc:
            self._report("it redirects to another origin")
        return response


def _silence_libraries() -> None:
    """Drop this thread's logs and spans, which quote messages, URLs with keys, and errors."""
    _thread.is_silent = True
    # Loaded now, since a filter must sit on the very logger that makes the record.
    import_module("httpcore2")
    tracing: Any = import_module("mcp.shared._otel")
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in _LIBRARIES:
            logging.getLogger(name).addFilter(_is_from_elsewhere)
    # The SDK has no switch for its spans. Should this name go, connecting fails and nothing leaks.
    if not isinstance(tracing._tracer, _TracerForOthers):
        tracing._tracer = _TracerForOthers(tracing._tracer)


def _is_from_elsewhere(*_: object) -> bool:
    return not hasattr(_thread, "is_silent")


class _TracerForOthers:
    def __init__(self, tracer: object) -> None:
        self._tracer = tracer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tracer if _is_from_elsewhere() else NoOpTracer(), name)
