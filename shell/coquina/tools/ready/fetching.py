"""One HTTP exchange and its redirects, on a bare transport: no cookies, proxies or .netrc."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

import httpx2

from coquina.tools.protocol import ToolError
from coquina.tools.ready.hosts import Hosts

_MOST_REDIRECTS = 5
_KEEP_THE_METHOD = (307, 308)
_HEADERS = {"User-Agent": "coquina", "Accept": "*/*", "Accept-Encoding": "gzip, deflate"}

_is_fetching = ContextVar("is_fetching", default=False)
# At DEBUG these log response headers, which hold addresses and cookies.
for _name in ("httpcore2.connection", "httpcore2.http11"):
    logging.getLogger(_name).addFilter(lambda _: not _is_fetching.get())


class Fetched(NamedTuple):
    status: int
    media_type: str
    charset: str | None
    content: bytes


async def fetch(
    hosts: Hosts, method: str, address: str, query: dict[str, str], body: object, max_bytes: int
) -> Fetched:
    with _discreetly():
        url = httpx2.URL(address)
        url = url.copy_merge_params(query) if query else url
        async with httpx2.AsyncHTTPTransport(verify=_certificates()) as transport:
            for _ in range(_MOST_REDIRECTS + 1):
                headers = httpx2.Headers(_HEADERS)
                headers.update(hosts.headers_for(hosts.checked(url)))
                request = httpx2.Request(method, url, headers=headers, json=body)
                async with aclosing(await transport.handle_async_request(request)) as response:
                    if not response.has_redirect_location:
                        return await _read(response, max_bytes)
                url = url.join(response.headers["location"])
                if request.url.scheme == "https" and url.scheme != "https":
                    raise ToolError("It redirects from https to an address that is not.")
                if response.status_code not in _KEEP_THE_METHOD and method != "HEAD":
                    method, body = "GET", None
    raise ToolError(f"It redirects more than {_MOST_REDIRECTS} times.")


async def _read(response: httpx2.Response, max_bytes: int) -> Fetched:
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if max(len(content), response.num_bytes_downloaded) > max_bytes:
            raise ToolError(f"The response is over {max_bytes:,} bytes. Ask for less.")
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Fetched(response.status_code, media_type, response.charset_encoding, bytes(content))


@contextmanager
def _discreetly() -> Iterator[None]:
    token = _is_fetching.set(True)
    try:
        yield
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise ToolError("The host's certificate is not trusted.") from None
        # Their messages quote headers, and URLs in an encoding that masking may not see through.
        raise ToolError(f"The request failed: {type(error).__name__}.") from None
    finally:
        _is_fetching.reset(token)


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
