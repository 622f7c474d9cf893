"""An HTTP client that says why a request failed, in words that hold no secret."""

from collections.abc import Callable, Mapping
from typing import Any

import httpx2

# Reading has no limit here, since event streams idle and each call has its own.
_TIMEOUT = httpx2.Timeout(30, read=None)


class ReportingClient(httpx2.AsyncClient):
    def __init__(self, headers: Mapping[str, str], report: Callable[[str], None]) -> None:
        super().__init__(headers=headers, timeout=_TIMEOUT)
        self._report = report

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            response = await super().send(request, **options)
        except httpx2.HTTPError as error:
            self._report(type(error).__name__)
            raise
        if response.is_error:
            self._report(f"HTTP {response.status_code}")
        elif response.next_request and response.next_request.url.netloc != request.url.netloc:
            self._report("it redirects to another origin")
        return response
