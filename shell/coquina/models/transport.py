"""One timed call through a provider's package, with its faults as typed errors."""

from __future__ import annotations

import asyncio
import atexit
import json
import os
import ssl
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Hashable,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from coquina.errors import FailureKind
from coquina.models.errors import ErrorResponse
from coquina.models.protocol import ModelError, Stream
from coquina.models.wire import Assembly, broken_off, expecting_a_completion, json_or_none

if TYPE_CHECKING:
    import httpx2


_LARGEST_EVENT = 2**25
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")
_SECONDS_TO_END = 0.5

_CONNECT_SECONDS = 5.0
# The providers' packages describe this machine in every request unless told not to.
_TELEMETRY_HEADERS = tuple(
    f"X-Stainless-{name}"
    for name in ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
)

# A server may meet any number of keys, and each client holds sockets.
_MOST_IDLE = 32


async def _read_stream(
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


Streamed = tuple[Stream, Assembly]
Received = tuple[Any, Mapping[str, str]]


def client_options(
    package: ModuleType, wanted: Mapping[str, Any], unwanted: Sequence[str]
) -> dict[str, Any]:
    """Return keywords for either package's client, given the headers to send and to leave out."""
    unwanted = (*_TELEMETRY_HEADERS, *unwanted)
    # Spelled as the package spells them, so that each replaces the one it is aimed at.
    spelling = {name.lower(): name for name in unwanted}
    headers = dict.fromkeys(unwanted, package.omit)
    headers |= {spelling.get(name.lower(), name): value for name, value in wanted.items()}
    trusted = _ssl_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    return {
        "default_headers": headers,
        "max_retries": 0,
        "timeout": package.Timeout(None, connect=_CONNECT_SECONDS),
        "http_client": package.DefaultAioHttpClient(follow_redirects=False, verify=trusted),
    }


@cache
def _ssl_context(*_settings: str | None) -> ssl.SSLContext:
    """One for all clients, since the authorities' certificates take 0.8 MB and 20 ms to load."""
    import httpx2

    return httpx2.create_ssl_context()


# It has a lock, which one of the parent's threads may hold.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ssl_context.cache_clear)


@dataclass(repr=False)
class Transport:
    """`options` may have to sign in, so it is awaited within the call's `timeout`."""

    package: ModuleType
    client: Any
    host: str
    timeout: float
    options: Callable[[], Awaitable[dict[str, Any]]]

    async def call(
        self, path: str, body: dict[str, Any] | None, streamed: Streamed | None
    ) -> ErrorResponse | Received:
        """POST a body, or GET without one. Return the error, or the JSON and the headers."""
        import httpx2

        package, client = self.package, self.client
        try:
            async with asyncio.timeout(self.timeout) as deadline:
                # Bytes in and out: the packages' typed methods cost twice the CPU.
                how = {"cast_to": httpx2.Response, "options": await self.options()}
                if body is None:
                    response = await client.get(path, **how)
                else:
                    data = _Unlogged(json.dumps(body).encode())
                    response = await client.post(path, content=data, stream=bool(streamed), **how)
                if streamed:
                    stream, assembly = streamed
                    content = await _read_stream(response, assembly, stream, deadline, self.timeout)
                else:
                    content = json_or_none(response.content)
        except package.APIStatusError as error:
            return ErrorResponse.read(error.status_code, error.body, error.response.headers)
        except TimeoutError:
            problem = FailureKind.TIMEOUT, f"No reply from {self.host} in {self.timeout:g} s."
        except (package.APIConnectionError, httpx2.HTTPError, httpx2.StreamError):
            problem = FailureKind.PROVIDER_ERROR, f"The connection to {self.host} failed."
        else:
            if isinstance(content, dict) and content.get("error"):
                return ErrorResponse.read(200, content, response.headers)
            return content, response.headers
        # Raised out here, so that it is not chained to an exception that holds the request.
        raise ModelError(*problem)


class _Unlogged(bytes):
    """The anthropic package writes each request's options to its debug log."""

    def __repr__(self) -> str:
        return f"<{len(self)} bytes>"


class Closeable(Protocol):
    async def close(self) -> None: ...


Client = TypeVar("Client", bound=Closeable)


@dataclass
class _Kept:
    client: Any
    closer: AsyncGenerator[None, None]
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
            await anext(kept.closer)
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
        await idle[0].closer.aclose()


def _abandoned() -> list[asyncio.AbstractEventLoop]:
    return [loop for loop in list(_open) if loop.is_closed()]


async def _close_abandoned() -> None:
    """Release the clients of loops that were closed by hand."""
    for loop in _abandoned():
        for kept in _open.pop(loop, {}).values():
            await kept.closer.aclose()


@atexit.register
def _close_abandoned_at_exit() -> None:
    if _abandoned():
        asyncio.run(_close_abandoned())
