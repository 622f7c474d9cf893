"""An MCP server as a source of tools, and the thread that holds its connections."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import os
import re
import threading
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from hashlib import sha256
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack

from coquina.errors import ConfigurationError
from coquina.results.result_type import SchemaResultType
from coquina.results.schema import arguments_schema
from coquina.tools.mcp.endpoints import Endpoint, Program, SseAddress, WebAddress
from coquina.tools.mcp.schema import plain_schema
from coquina.tools.protocol import DEFAULT_TIMEOUT, Tool, ToolContext

if TYPE_CHECKING:
    import mcp_types

    from coquina.tools.mcp.link import Link, Listing

T = TypeVar("T")

_CONNECT_TIMEOUT = 30.0
_EXIT_SECONDS = 8.0
_MOST_CONNECTIONS = 32
_LONGEST_NAME = 64
_REJECTED = re.compile(r"[^A-Za-z0-9_-]")

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
# Each link that has not yet ended, with the connection that it serves.
_links: dict[Link, weakref.ref[Connection]] = {}


class ServerOptions(TypedDict, total=False):
    """`only` and `approval` take the server's own names. The timeouts are in seconds."""

    trusted: bool
    shared: bool
    only: Iterable[str] | None
    prefix: str
    approval: bool | Iterable[str]
    timeout: float | None
    connect_timeout: float


class McpServer:
    """The tools of an MCP server. Make one with `stdio`, `http` or `sse`, and list it in `tools`.

    It connects at a client's first use, and again after a drop. Each client has a connection of its
    own, unless `shared`. `only` lists the tools to offer, and `approval` those that need it (or
    True for all), both by the server's own names. `prefix` goes before each name. `timeout` limits
    a call and `connect_timeout` the connecting, in seconds. A call that was cut off is never sent
    again, since it may have taken effect.
    """

    def __init__(self, endpoint: Endpoint, **options: Unpack[ServerOptions]) -> None:
        if find_spec("mcp") is None:
            raise ConfigurationError("MCP servers need an extra: pip install 'coquina[mcp]'")
        if unknown := sorted(options.keys() - ServerOptions.__annotations__.keys()):
            raise ConfigurationError(f"An MCP server has no option {unknown[0]}.")
        self._timeout = options.get("timeout", DEFAULT_TIMEOUT)
        connect_timeout = options.get("connect_timeout", _CONNECT_TIMEOUT)
        if not all(limit is None or limit > 0 for limit in (self._timeout, connect_timeout)):
            raise ConfigurationError("An MCP server's timeouts are positive numbers of seconds.")
        only, approval = options.get("only"), options.get("approval", False)
        self.trusted = options.get("trusted", isinstance(endpoint, Program))
        self.approval = approval if isinstance(approval, bool) else _names("approval", approval)
        self._only = None if only is None else _names("only", only)
        self._prefix = options.get("prefix", "")
        self._label = endpoint.label
        self._is_shared = options.get("shared", False)
        self._connect = partial(Connection, endpoint, connect_timeout)
        # A server may remember things between calls, so clients share no connection.
        self._connections: dict[str | None, Connection] = {}
        self._lock = threading.Lock()

    @classmethod
    def stdio(
        cls,
        command: str | os.PathLike[str],
        *args: str | os.PathLike[str],
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        show_stderr: bool = False,
        **options: Unpack[ServerOptions],
    ) -> Self:
        """Run a server as a program on this machine. It receives real values unless
        `trusted=False`.

        Of our environment it inherits only a few harmless variables, so pass what it needs in
        `env`. Its standard error is dropped unless `show_stderr`, since it may quote those values.
        """
        return cls(Program(command, args, env or {}, cwd, show_stderr), **options)

    @classmethod
    def http(
        cls, url: str, *, headers: Mapping[str, str] | None = None, **options: Unpack[ServerOptions]
    ) -> Self:
        """A Streamable HTTP server. It receives pseudonyms unless `trusted=True`."""
        return cls(WebAddress(url, headers or {}), **options)

    @classmethod
    def sse(
        cls, url: str, *, headers: Mapping[str, str] | None = None, **options: Unpack[ServerOptions]
    ) -> Self:
        """A server on the older SSE transport. It receives pseudonyms unless `trusted=True`."""
        return cls(SseAddress(url, headers or {}), **options)

    def __repr__(self) -> str:
        return f"<McpServer {self._label}>"

    async def tools(self, client: str | None = None) -> Sequence[Tool]:
        """Return its tools, which call it on this client's connection."""
        whose = None if self._is_shared else client
        with self._lock:
            known = self._connections.pop(whose, None)
            connection = self._connections[whose] = known or self._connect()
            if len(self._connections) > _MOST_CONNECTIONS:
                # The one longest unused, which ends as soon as no run holds it.
                del self._connections[next(iter(self._connections))]
        listing, offer = await connection.listing(), connection.offer
        if offer is None or offer[0] is not listing:
            offer = connection.offer = (listing, self._tools_of(listing, connection))
        return offer[1]

    def close(self) -> None:
        """Disconnect, and wait for a program to end. Using the server again reconnects."""
        self._closing().result()

    async def aclose(self) -> None:
        """As `close`, without blocking the event loop."""
        await asyncio.wrap_future(self._closing())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _closing(self) -> Future[None]:
        connections = self._connections.copy().values()
        return _submit(_end([link for each in connections for link in each.links()]))

    def _tools_of(self, listing: Listing, connection: Connection) -> Sequence[Tool]:
        guarded = frozenset() if isinstance(self.approval, bool) else self.approval
        for option, named in (("only", self._only or frozenset()), ("approval", guarded)):
            if unknown := sorted(named - listing.keys()):
                raise ConfigurationError(
                    f"`{option}` names {', '.join(unknown)}, which the MCP server {self._label} "
                    f"does not have. It has: {', '.join(listing) or 'no tools'}."
                )
        chosen = [name for name in listing if self._only is None or name in self._only]
        return tuple(
            McpTool(
                shown,
                listing[name],
                connection,
                approval=self.approval is True or name in guarded,
                timeout=self._timeout,
                trusted=self.trusted,
            )
            for name, shown in names_for_model(chosen, self._prefix).items()
        )


def _names(option: str, given: Iterable[str]) -> frozenset[str]:
    if isinstance(given, str):
        raise ConfigurationError(f'`{option}` takes a list, as in {option}=["look_up"].')
    return frozenset(given)


def names_for_model(names: Sequence[str], prefix: str) -> dict[str, str]:
    """Map each name to a valid and distinct one, whatever their order."""
    if prefix and not prefix.endswith(("_", "-")):
        prefix += "_"
    plain = {name: _REJECTED.sub("_", prefix + name) for name in names}
    uses = Counter(plain.values())

    def distinct(name: str, shown: str) -> str:
        if 0 < len(shown) <= _LONGEST_NAME and (uses[shown] == 1 or not _REJECTED.search(name)):
            return shown
        mark = "_" + sha256(name.encode(errors="replace")).hexdigest()[:8]
        return shown[: _LONGEST_NAME - len(mark)] + mark

    return {name: distinct(name, shown) for name, shown in plain.items()}


class McpTool(Tool):
    def __init__(
        self, name: str, listed: mcp_types.Tool, connection: Connection, **options: Any
    ) -> None:
        super().__init__(name, listed.description or listed.title or "", **options)
        self._name_on_server, self._connection = listed.name, connection
        self._type = SchemaResultType(plain_schema(listed.input_schema))
        self._type.field = "arguments"
        schema, named = self._type.schema, self._type.definitions
        self._shown = {masked: arguments_schema(schema, named, masked) for masked in (False, True)}

    def parameters(self, masked_numbers: bool) -> Mapping[str, Any]:
        return self._shown[masked_numbers]

    def arguments(self, data: dict[str, Any], restore: Callable[[str], str]) -> dict[str, Any]:
        # Placeholders break formats and types, so an untrusted server is left to judge them.
        read = self._type.validate if self.trusted else self._type.shape.conform
        try:
            return dict(read(data, restore))
        except RecursionError:  # The schema is defined as itself.
            return dict(self._type.shape.conform(data, restore))

    async def run(self, arguments: dict[str, Any], context: ToolContext) -> object:
        return await self._connection.call(self._name_on_server, arguments)


class Connection:
    """One client's way to a server, which opens a new link when the last has dropped."""

    def __init__(self, endpoint: Endpoint, connect_timeout: float) -> None:
        self._endpoint, self._connect_timeout = endpoint, connect_timeout
        # The tools made from the latest listing, which are not made again for each run.
        self.offer: tuple[Listing, Sequence[Tool]] | None = None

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

        return await asyncio.wrap_future(_submit(run()))

    def links(self) -> list[Link]:
        return [link for link, owner in _links.copy().items() if owner() is self]

    def _current(self) -> Link | None:
        return next((link for link in self.links() if not link.is_retired), None)

    def _new(self) -> Link:
        from coquina.tools.mcp.link import Link

        link, loop = Link(self._endpoint, self._connect_timeout), asyncio.get_running_loop()
        # A server object that nobody holds any more leaves no program behind.
        _links[link] = weakref.ref(self, lambda _: loop.call_soon_threadsafe(link.retire))
        link.task.add_done_callback(lambda _: _links.pop(link))
        return link


def _submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine on the loop that owns every link. Cancelling the future cancels it.

    That loop outlives the callers' loops and runs no user code, so no hook can block it.
    """
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="coquina-mcp", daemon=True).start()
    # In an empty context, or the SDK would send the caller's trace baggage to the server.
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, _loop)


async def _end(links: list[Link]) -> None:
    for link in links:
        link.end()
    if links:
        await asyncio.wait([link.task for link in links])


@atexit.register
def _end_all() -> None:
    if _links:
        with suppress(TimeoutError):
            _submit(_end(list(_links))).result(_EXIT_SECONDS)


def _forget_parent_thread() -> None:
    global _lock, _loop
    _lock, _loop = threading.Lock(), None
    _links.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_thread)
