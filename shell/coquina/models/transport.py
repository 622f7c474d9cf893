"""One timed call through a provider's package, with its faults as typed errors."""

import asyncio
import json
import os
import ssl
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

from coquina.errors import FailureKind
from coquina.maybe_json import json_or_none
from coquina.models.http_errors import ErrorResponse
from coquina.models.protocol import ModelError, Stream
from coquina.models.receiving import read_stream
from coquina.models.streams import Assembly

Streamed = tuple[Stream, Assembly]
Received = tuple[Any, Mapping[str, str]]

_CONNECT_SECONDS = 5.0
# The providers' packages describe this machine in every request unless told not to.
_TELEMETRY_HEADERS = tuple(
    f"X-Stainless-{name}"
    for name in ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
)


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
                    content = await read_stream(response, assembly, stream, deadline, self.timeout)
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
