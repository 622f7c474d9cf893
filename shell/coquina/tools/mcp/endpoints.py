"""Where a server is, how to open its transport, and which parts of that are secret."""

from __future__ import annotations

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from subprocess import DEVNULL
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from coquina.errors import ConfigurationError

# Makes an HTTP client, given its headers and whether a failed request ends the connection.
MakeClient = Callable[[Mapping[str, str], bool], Any]

# Shorter values are settings such as "1" or "true", which occur in any text.
_SHORTEST_SECRET = 6
# Above the SDK's 1 MiB, which one screenshot exceeds.
_LARGEST_EVENT = 32 * 1024 * 1024


class Endpoint(ABC):
    """`label` is safe to show."""

    def __init__(self, label: str, secrets: Iterable[str]) -> None:
        self.label = label
        long_enough = {each for each in secrets if len(each) >= _SHORTEST_SECRET}
        self._secrets = sorted(long_enough, key=len, reverse=True)

    def without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    @abstractmethod
    def open(self, make_client: MakeClient) -> AbstractAsyncContextManager[Any]: ...


class Program(Endpoint):
    def __init__(
        self,
        command: str | os.PathLike[str],
        args: Sequence[str | os.PathLike[str]],
        env: Mapping[str, str],
        cwd: str | os.PathLike[str] | None,
        show_stderr: bool,
    ) -> None:
        self._command, self._args = os.fspath(command), [os.fspath(each) for each in args]
        self._env, self._cwd = _texts("env", env), None if cwd is None else Path(cwd)
        self._show_stderr = show_stderr
        # A whole command line given by mistake may hold a key.
        program = self._command if Path(self._command).is_file() else self._command.split(" ")[0]
        super().__init__(Path(program).name, self._env.values())

    def open(self, make_client: MakeClient) -> AbstractAsyncContextManager[Any]:
        from mcp.client.stdio import StdioServerParameters, stdio_client

        parameters = StdioServerParameters(
            command=self._command, args=self._args, env=self._env, cwd=self._cwd
        )
        errors: Any = sys.__stderr__ if self._show_stderr else DEVNULL
        return stdio_client(parameters, errors)


class WebAddress(Endpoint):
    """The SDK follows a redirect only within the origin."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise ConfigurationError("An MCP server's URL looks like https://host/path.")
        self._url, self._headers = url, _texts("headers", headers)
        secrets = [
            *(unquote(each or "") for each in (parts.username, parts.password)),
            parts.query,
            *(value for _, value in parse_qsl(parts.query)),
            *(value.rpartition(" ")[2] for value in self._headers.values()),
        ]
        # Without the path, where some hosts put the key.
        super().__init__(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", secrets)

    @asynccontextmanager
    async def open(self, make_client: MakeClient) -> AsyncIterator[Any]:
        from mcp.client.streamable_http import streamable_http_client

        async with (
            make_client(self._headers, False) as client,
            streamable_http_client(
                self._url,
                http_client=client,
                max_sse_event_size=_LARGEST_EVENT,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams


class SseAddress(WebAddress):
    @asynccontextmanager
    async def open(self, make_client: MakeClient) -> AsyncIterator[Any]:
        from mcp.client.sse import sse_client

        async with sse_client(
            self._url,
            # After one failed request this transport sends no more, and tells no one.
            httpx_client_factory=lambda *_, **__: make_client(self._headers, True),
            max_sse_event_size=_LARGEST_EVENT,
        ) as streams:
            yield streams


def _texts(option: str, given: Mapping[str, object]) -> dict[str, str]:
    texts = {name: value for name, value in given.items() if isinstance(value, str)}
    if wrong := sorted(given.keys() - texts.keys()):
        raise ConfigurationError(f"{wrong[0]} in `{option}` must be a string.")
    return texts
