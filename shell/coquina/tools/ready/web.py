"""The HTTP tool: which hosts it may reach, its redirects and headers, and what it returns."""

from __future__ import annotations

import asyncio
import logging
import re
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_to_bytes

import httpx2

from coquina.errors import ConfigurationError
from coquina.loop.items import json_data
from coquina.tools.functions import FunctionTool
from coquina.tools.protocol import Tool, ToolError
from coquina.tools.ready.limits import BINARY, check_positive, page_of

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
_TEXT_ENDINGS = ("json", "xml", "yaml", "javascript")
# The origin is passed over, since a placeholder there stands for a host or a whole address.
_ORIGIN_OR_PLACEHOLDER = re.compile(r"^[^/]*(?://[^/?#]*)?|(?:\[|%5[Bb])(\w+_\d+)(?:\]|%5[Dd])")
_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*|[0-9a-f:.]*:[0-9a-f:.]*")
_ENTRY = re.compile(r"(?P<below>\*\.)?(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])(:(?P<port>[0-9]{1,5}))?")
_SHORTEST_SECRET = 8
_MOST_REDIRECTS = 5
_KEEP_THE_METHOD = (307, 308)
_HEADERS = {"User-Agent": "coquina", "Accept": "*/*", "Accept-Encoding": "gzip, deflate"}

_is_fetching = ContextVar("is_fetching", default=False)
# At DEBUG these log response headers, which hold addresses and cookies.
for _name in ("httpcore2.connection", "httpcore2.http11"):
    logging.getLogger(_name).addFilter(lambda _: not _is_fetching.get())


def http(
    allowed_hosts: Iterable[str],
    *,
    name: str = "http",
    methods: Iterable[str] = ("GET",),
    headers: Mapping[str, Mapping[str, str]] | None = None,
    trusted: bool = False,
    approval: bool = False,
    max_bytes: int = 2_000_000,
    timeout: float = 30,
) -> Tool:
    """Let the model ask these hosts. Unless `trusted`, they receive pseudonyms.

    A host looks like example.com, example.com:8443 or *.example.com, and each redirect is checked
    too. Hosts are judged by name, not by the address that they resolve to. `headers` maps an
    origin, such as "https://api.example.com", to the headers that it alone gets.
    """
    check_positive(max_bytes=max_bytes)
    hosts, allowed = Hosts(allowed_hosts, headers or {}), [each.upper() for each in methods]
    if not allowed or not _METHODS.issuperset(allowed):
        raise ConfigurationError(f"`methods` is a list out of {', '.join(sorted(_METHODS))}.")

    async def request(
        url: str,
        query: dict[str, str] | None = None,
        method: str = "GET",
        body: dict[str, object] | list[object] | None = None,
        page: int = 1,
    ) -> dict[str, object]:
        """Ask a host.

        Args:
            query: Parameters to add to the URL. They are encoded for you.
            body: Sent as JSON. Not for GET.
            page: A long text comes in numbered pages. Only for GET.
        """
        if (method := method.upper()) not in allowed:
            raise ToolError(f"The allowed methods are {', '.join(allowed)}.")
        is_get = method == "GET"
        if (is_get and body is not None) or (not is_get and page != 1):
            raise ToolError("GET takes no body, and only GET has pages.")
        fetched = await _fetch(hosts, method, url, query or {}, body, max_bytes)
        content = await asyncio.to_thread(_content, fetched, hosts, page)
        return {"status": fetched.status, "content": content}

    description = (
        f"Make an HTTP request ({', '.join(allowed)}) to {', '.join(hosts.names)}. No other host "
        "can be reached. HTML comes back as text, and JSON as data."
    )
    return _HttpTool(
        request,
        name=name,
        description=description,
        trusted=trusted,
        approval=approval,
        timeout=timeout,
    )


class _HttpTool(FunctionTool):
    def arguments(self, data: dict[str, Any], restore: Callable[[str], str]) -> dict[str, Any]:
        """Encode what is restored in the URL, where a value's +, & or # would be misread."""

        def encoded(match: re.Match[str]) -> str:
            if not match[1] or (value := restore(placeholder := f"[{match[1]}]")) == placeholder:
                return match[0]
            return quote(unquote_to_bytes(value))  # It may have been found in a URL.

        if isinstance(url := data.get("url"), str):
            data = data | {"url": _ORIGIN_OR_PLACEHOLDER.sub(encoded, url)}
        return super().arguments(data, restore)


def _content(fetched: _Fetched, hosts: Hosts, page: int) -> object:
    from coquina.mail.markup import html_text
    from coquina.tables.documents.document import Unreadable, decode
    from coquina.tables.source import is_damaged_utf8

    kind = fetched.media_type
    if kind and not kind.startswith("text/") and not kind.endswith(_TEXT_ENDINGS):
        return BINARY
    try:
        text = fetched.content.decode(fetched.charset or "utf-8-sig")
    except (UnicodeError, LookupError):
        try:
            # Nobody can mend another's page, so it is read but for the damaged bytes.
            is_damaged = is_damaged_utf8(fetched.content)
            text = (
                fetched.content.decode(errors="replace") if is_damaged else decode(fetched.content)
            )
        except (Unreadable, UnicodeError):
            return BINARY
    text = hosts.scrubbed(html_text(text).strip() if "html" in kind else text)
    # Whatever it is labelled, since keys are the cues for masking.
    return page_of(text, page) if (data := json_data(text)) is None else data


class _Origin(NamedTuple):
    scheme: str
    host: str
    port: int


class _Rule(NamedTuple):
    host: str
    port: int | None
    is_wildcard: bool

    def admits(self, origin: _Origin) -> bool:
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

    def checked(self, url: httpx2.URL) -> _Origin:
        """Judge the parsed URL that is sent, so that no second parser can disagree."""
        host = url.raw_host.decode("ascii", "replace").lower()
        if url.scheme in _PORTS and not url.userinfo and _HOST.fullmatch(host):
            origin = _Origin(url.scheme, host, _PORTS[url.scheme] if url.port is None else url.port)
            if any(rule.admits(origin) for rule in self._rules):
                return origin
        raise ToolError("That address, or one that it redirects to, is not allowed.")

    def headers_for(self, origin: _Origin) -> dict[str, str]:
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


class _Fetched(NamedTuple):
    status: int
    media_type: str
    charset: str | None
    content: bytes


async def _fetch(
    hosts: Hosts, method: str, address: str, query: dict[str, str], body: object, max_bytes: int
) -> _Fetched:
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


async def _read(response: httpx2.Response, max_bytes: int) -> _Fetched:
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if max(len(content), response.num_bytes_downloaded) > max_bytes:
            raise ToolError(f"The response is over {max_bytes:,} bytes. Ask for less.")
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return _Fetched(response.status_code, media_type, response.charset_encoding, bytes(content))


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
