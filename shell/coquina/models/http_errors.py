"""Providers' error responses, sorted into the few kinds that call for different handling."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

from coquina.errors import FailureKind
from coquina.models.protocol import ModelError

_QUOTA = re.compile(
    r"insufficient_quota|billing_not_active|billing_hard_limit|credit.balance|spend_limit"
)
_TOO_LONG = re.compile(
    r"context.(length|size|window|limit)|input tokens exceed|prompt is too long"
    r"|max_tokens must be at least 1|request too large|string_above_max_length"
    r"|input token count.*exceeds"
)
_FILTERED = re.compile(r"content.filter|content.policy|invalid_prompt|moderation|flagged")
_BAD_KEY = re.compile(r"invalid_api_key|api.key.(not valid|invalid)|authentication_error")
_RATE = re.compile(r"rate.limit|slow_down")
_UNKNOWN_MODEL = re.compile(r"model_not_found|deploymentnotfound")
_IDENTIFIER = re.compile(r"[a-z][a-z_.]{1,48}")


@dataclass(frozen=True)
class ErrorResponse:
    """An error as a provider sent it. Its prose may quote the request, so it is only searched."""

    status: int
    fields: Mapping[str, object] = field(repr=False)
    retry_after: float | None

    @classmethod
    def read(cls, status: int, body: object, headers: Mapping[str, str]) -> "ErrorResponse":
        if isinstance(body, list) and body:
            body = body[0]
        if isinstance(body, dict):
            body = body.get("error") or body
        fields = body if isinstance(body, dict) else {"message": body}
        # Gateways answer 200 and put the real status in the body.
        code = fields.get("code")
        if status == 200 and isinstance(code, int) and 400 <= code < 600:
            status = code
        return cls(status, fields, _retry_after(headers))

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        names = ("type", "code", "param", "message", "detail")
        words = " ".join(str(self.fields.get(name) or "")[:1000] for name in names)
        return bool(pattern.search(words.lower()))

    def as_error(self) -> ModelError:
        kind, message, lasting = self._diagnose()
        codes = [self.fields.get(name) for name in ("code", "type", "param")]
        safe = [code for code in codes if isinstance(code, str) and _IDENTIFIER.fullmatch(code)]
        detail = ", ".join(dict.fromkeys([f"HTTP {self.status}", *safe]))
        return ModelError(kind, f"{message} ({detail}).", self.retry_after, lasting)

    def _diagnose(self) -> tuple[FailureKind, str, bool]:
        status = self.status
        # A firewall's HTML page objects to one request; the provider's JSON objects to the key.
        from_provider = len(self.fields) > 1 or "<" not in str(self.fields.get("message"))
        if status == 402 or self.mentions(_QUOTA):
            return FailureKind.QUOTA, "The account's quota or credit is spent", True
        if status == 413 or (status != 401 and self.mentions(_TOO_LONG)):
            return FailureKind.TOO_LONG, "The input is too long for the model", False
        if status in (200, 400, 403, 422) and self.mentions(_FILTERED):
            return FailureKind.REFUSED, "The provider's content filter refused the input", False
        if status == 401 or (status == 403 and from_provider) or self.mentions(_BAD_KEY):
            return FailureKind.AUTH, "The provider rejected the API key", True
        if status == 429 or self.mentions(_RATE):
            return FailureKind.RATE_LIMITED, "The provider's rate limit was reached", False
        if status in (404, 405) or 300 <= status < 400 or self.mentions(_UNKNOWN_MODEL):
            return FailureKind.BAD_REQUEST, "Check the model's name and base URL", True
        if status in (200, 408, 409) or status >= 500:
            return FailureKind.PROVIDER_ERROR, "The provider answered with an error", False
        return FailureKind.BAD_REQUEST, "The provider rejected the request", False


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif ":" in headers["retry-after"]:
            seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
        else:
            seconds = float(headers["retry-after"])
    except (KeyError, ValueError):
        return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
