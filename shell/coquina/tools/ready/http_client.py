"""The HTTP tool's requests: which hosts they may reach, their redirects and their headers."""

import logging
import re
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

import httpx2

from coquina.errors import ConfigurationError
from coquina.tools.protocol import ToolError

_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*|[0-9a-f:.]*:[0-9a-f:.]*")
_ENTRY = re.compile(r"(?P<below>\*\.)?(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])(:(?P<port>[0-9]{1,5}))?")
_SHORTEST_SECRET = 8


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int


class _Rule(NamedTuple):
    host: str
    port: int | None
    is_wildcard: bool

    def admits(self, origin: Origin) -> bool:
        is_below = origin.host.endswith(f".{self.host}")
        is_host = is_below if self.is_wildcard else origin.host == self.host
        return is_host and origin.port == (
            _PORTS[origin.scheme] if self.port is None else self.port
        )


class Hosts:
    def __init__(self, allowed: Iterable[str], headers: Mapping[str, Mapping[str, str]]) -> None:
        self.names = [] if isinstance(allowed, str) else list(allowed)
        if not self.names:
            raise ConfigurationError('List the allowed hosts, as in http(["api.example.com"]).')
        self._rules = [_rule(each) for each in self.names]
        try:
            self._headers = {self.checked(httpx2.URL(url)): dict(h) for url, h in headers.items()}
        except (ToolError, httpx2.InvalidURL, ValueError):
            raise ConfigurationError(
                "`headers` are given by allowed origin, as in "
                '{"https://api.example.com": {"Authorization": token}}.'
            ) from None

    def checked(self, url: httpx2.URL) -> Origin:
        """Judge the parsed URL that is sent, so that no second parser can disagree."""
        host = url.raw_host.decode("ascii", "replace").lower()
        if url.scheme in _PORTS and not url.userinfo and _HOST.fullmatch(host):
            origin = Origin(url.scheme, host, _PORTS[url.scheme] if url.port is None else url.port)
            if any(rule.admits(origin) for rule in self._rules):
                return origin
        raise ToolError("That address, or one that it redirects to, is not allowed.")

    def headers_for(self, origin: Origin) -> dict[str, str]:
        return self._headers.get(origin, {})

    def scrubbed(self, text: str) -> str:
        """Remove the configured credentials, which some servers repeat."""
        for headers in self._headers.values():
            for name, value in headers.items():
                secret = value.strip().rpartition(" ")[2]
                is_plain = name.lower().startswith(("accept", "content-", "user-agent"))
                if len(secret) >= _SHORTEST_SECRET and not is_plain:
                    text = text.replace(secret, "(credential)")
        return text


def _rule(entry: str) -> _Rule:
    try:
        if match := _ENTRY.fullmatch(entry):
            host = httpx2.URL(f"http://{match['host']}").raw_host.decode().lower()
            return _Rule(host, int(match["port"]) if match["port"] else None, bool(match["below"]))
    except httpx2.InvalidURL:
        pass
    raise ConfigurationError(
        "An allowed host looks like example.com, example.com:8443 or *.example.com."
    )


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
