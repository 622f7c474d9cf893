"""Which addresses the HTTP tool may ask, and which headers go to each."""

import re
from collections.abc import Iterable, Mapping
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
