"""An MCP server as a source of tools."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self, TypedDict, Unpack

from coquina.errors import ConfigurationError
from coquina.tools.mcp.connection import Connection, close
from coquina.tools.mcp.endpoints import Endpoint, Program, SseAddress, WebAddress
from coquina.tools.mcp.names import names_for_model
from coquina.tools.mcp.tool import McpTool
from coquina.tools.protocol import DEFAULT_TIMEOUT, Tool

if TYPE_CHECKING:
    from coquina.tools.mcp.link import Listing

_CONNECT_TIMEOUT = 30.0
_MOST_CONNECTIONS = 32


class ServerOptions(TypedDict, total=False):
    """`only` and `approval` take the server's own names. The timeouts are in seconds."""

    trusted: bool
    shared: bool
    only: Iterable[str] | None
    prefix: str
    approval: bool | Iterable[str]
    timeout: float | None
    connect_timeout: float


@dataclass
class _Line:
    connection: Connection
    offer: tuple[Listing, Sequence[Tool]] | None = None


class McpServer:
    """Made by `stdio`, `http` or `sse`. It connects at a client's first use, or after a drop."""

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
        self._lines: dict[str | None, _Line] = {}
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
        """A program on this machine. It receives real values unless `trusted=False`."""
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
            known = self._lines.pop(whose, None)
            line = self._lines[whose] = known or _Line(self._connect())
            if len(self._lines) > _MOST_CONNECTIONS:
                # The one longest unused, which ends as soon as no run holds it.
                del self._lines[next(iter(self._lines))]
        listing, offer = await line.connection.listing(), line.offer
        if offer is None or offer[0] is not listing:
            offer = line.offer = (listing, self._tools_of(listing, line.connection))
        return offer[1]

    def close(self) -> None:
        """Disconnect, and wait for a program to end. Using the server again reconnects."""
        close(line.connection for line in self._lines.copy().values()).result()

    async def aclose(self) -> None:
        await asyncio.wrap_future(close(line.connection for line in self._lines.copy().values()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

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
