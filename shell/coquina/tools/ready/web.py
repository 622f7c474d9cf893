"""HTTP to allowed hosts."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote_to_bytes

from coquina.errors import ConfigurationError
from coquina.loop.items import json_data
from coquina.tools.functions import FunctionTool
from coquina.tools.protocol import Tool, ToolError
from coquina.tools.ready.limits import BINARY, check_positive, page_of

if TYPE_CHECKING:
    from coquina.tools.ready.http_client import Fetched, Hosts

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
_TEXT_ENDINGS = ("json", "xml", "yaml", "javascript")
# The origin is passed over, since a placeholder there stands for a host or a whole address.
_ORIGIN_OR_PLACEHOLDER = re.compile(r"^[^/]*(?://[^/?#]*)?|(?:\[|%5[Bb])(\w+_\d+)(?:\]|%5[Dd])")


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

    `headers` maps an origin, such as "https://api.example.com", to the headers that it gets.
    """
    from coquina.tools.ready.http_client import Hosts, fetch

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
        fetched = await fetch(hosts, method, url, query or {}, body, max_bytes)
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


def _content(fetched: Fetched, hosts: Hosts, page: int) -> object:
    from coquina.tables.documents.document import Unreadable, decode
    from coquina.tables.documents.mail import html_text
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
