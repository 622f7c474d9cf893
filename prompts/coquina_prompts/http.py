"""Prompts from `coquina prompts serve`."""

from urllib.parse import urlsplit

import httpx2

from coquina_prompts.cache import CachedSource, Copies
from coquina_prompts.prompt import KnownUnreadable, Prompt, PromptError, PromptsUnavailable

_TIMEOUT = 10.0


class HttpPrompts(CachedSource):
    """Reads prompts from `coquina prompts serve` at `url`. It cannot change them.

    A change on the server shows within `cache_seconds`, plus the server's own second. Nothing is
    fetched until the first `get`, so that is where a wrong `token` raises `PromptError`. `copies`
    keeps the last good answers, so that a new process can start during an outage.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        cache_seconds: float = 10,
        copies: Copies | None = None,
    ) -> None:
        if not _is_plain_address(url):
            raise PromptError("The URL must look like https://HOST:PORT, with the token apart.")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise PromptError("A token holds only printable ASCII characters.")
        super().__init__(url.rstrip("/"), cache_seconds, copies)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = httpx2.Client(headers=headers, timeout=_TIMEOUT)
        self._tagged: dict[tuple[str, str | None], tuple[str, Prompt]] = {}

    def _leave_parent(self) -> None:
        super()._leave_parent()
        self._client = httpx2.Client(headers=self._client.headers, timeout=_TIMEOUT)

    def _fetch(self, key: str, client: str | None) -> Prompt | None:
        known = self._tagged.get((key, client))
        response = self._client.get(
            f"{self.name}/prompt",
            params={"key": key, **({"client": client} if client else {})},
            headers={"If-None-Match": known[0]} if known else {},
        )
        status = response.status_code
        if status in (401, 403):
            whose = f" for client {client}" if client else ""
            raise PromptError(
                f"{self.name} refused the token{whose} (HTTP {status}). "
                "Pass the right `token`, or set COQUINA_PROMPTS_TOKEN."
            )
        if status == 304 and known:
            return known[1]
        # Only our server's own 404 means "no such prompt"; a proxy's means the server is gone.
        if status == 404 and response.headers.get("coquina-prompt") == "none":
            self._tagged.pop((key, client), None)
            return None
        if response.headers.get("coquina-prompt") == "sealed":
            raise KnownUnreadable(
                f"{self.name} cannot read the `known` values of {key}. See its log."
            )
        if status != 200:
            raise PromptsUnavailable(f"HTTP {status}")
        try:
            prompt = Prompt.from_json(response.json())
        except ValueError:
            raise PromptsUnavailable("its answer is no prompt") from None
        if prompt.key != key or prompt.client not in (None, client):
            raise PromptsUnavailable("it answered with another prompt")
        if etag := response.headers.get("etag"):
            self._tagged[key, client] = etag, prompt
        return prompt


def _is_plain_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0 and not parts.username
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https")
