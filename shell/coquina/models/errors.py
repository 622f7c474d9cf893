"""Providers' error responses, sorted into the few kinds that call for different handling."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

from coquina.errors import FailureKind
from coquina.models.pacing import read_limits
from coquina.models.protocol import ModelError, RateLimits

_MESSAGES = {
    FailureKind.QUOTA: "The account's quota or credit is spent",
    FailureKind.TOO_LONG: "The input is too long for the model",
    FailureKind.REFUSED: "The provider's content filter refused the input",
    FailureKind.AUTH: "The provider rejected the API key",
    FailureKind.RATE_LIMITED: "The provider's rate limit was reached",
    FailureKind.PROVIDER_ERROR: "The provider answered with an error",
    FailureKind.BAD_REQUEST: "The provider rejected the request",
}
_CODES = {
    FailureKind.QUOTA: r"insufficient_quota|billing_(not_active|hard_limit)|credit_balance"
    r"|spend_limit",
    FailureKind.TOO_LONG: r"context_(length|size)|string_above_max_length|request_too_large",
    FailureKind.REFUSED: r"content_(filter|policy)|invalid_prompt|moderation",
    FailureKind.AUTH: r"invalid_api_key|authentication_error",
}
# Prose may quote a ticket, so it counts only where the codes say nothing, and what would stop a
# whole job must open the message.
_PHRASES = {
    FailureKind.REFUSED: r"content.(filter|policy|management)|moderation|flagged",
    FailureKind.QUOTA: r"^(your credit balance is too low"
    r"|you have reached your .{0,30}usage limit)",
    FailureKind.AUTH: r"^(api key (not valid|expired)"
    r"|(incorrect|invalid|please pass a valid) api key)",
    FailureKind.TOO_LONG: r"context (length|size|window|limit)|input tokens exceed"
    r"|prompt is too long|max_tokens must be at least 1|request too large"
    r"|input token count.{0,30}exceeds",
}
_RATE = re.compile(r"rate_limit|slow_down")
_UNKNOWN_MODEL = re.compile(r"model_not_found|deploymentnotfound")
_IDENTIFIER = re.compile(r"[a-z][a-z_.]{1,48}")


@dataclass(frozen=True)
class ErrorResponse:
    """An error as a provider sent it. Its prose may quote the request, so it is only searched."""

    status: int
    fields: Mapping[str, object] = field(repr=False)
    retry_after: float | None
    limits: RateLimits | None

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
        return cls(status, fields, _retry_after(headers), read_limits(headers))

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(f"{self._codes} {self._prose}"))

    def as_error(self) -> ModelError:
        kind = self._kind()
        message = _MESSAGES[kind]
        misdirected = self.status in (404, 405) or 300 <= self.status < 400
        lasting = kind is FailureKind.BAD_REQUEST and bool(
            misdirected or _UNKNOWN_MODEL.search(self._codes)
        )
        if lasting:
            message = "Check the model's name and base URL"
        codes = [self.fields.get(name) for name in ("code", "type", "param")]
        safe = [code for code in codes if isinstance(code, str) and _IDENTIFIER.fullmatch(code)]
        detail = ", ".join(dict.fromkeys([f"HTTP {self.status}", *safe]))
        return ModelError(kind, f"{message} ({detail}).", self.retry_after, lasting, self.limits)

    @property
    def _codes(self) -> str:
        return f"{self._field('type')} {self._field('code')} {self._field('param')}"

    @property
    def _prose(self) -> str:
        return self._field("message") or self._field("detail")

    def _field(self, name: str) -> str:
        return str(self.fields.get(name) or "")[:1000].lower()

    def _kind(self) -> FailureKind:
        status = self.status
        for text, signs in ((self._codes, _CODES), (self._prose, _PHRASES)):
            for kind, sign in signs.items():
                if status != 401 and re.search(sign, text):
                    return kind
        # A firewall's HTML page objects to one request; the provider's JSON objects to the key.
        if status == 401 or (status == 403 and not self._prose.lstrip().startswith("<")):
            return FailureKind.AUTH
        if status == 429 or _RATE.search(self._codes):
            return FailureKind.RATE_LIMITED
        if status in (200, 408, 409) or status >= 500:
            return FailureKind.PROVIDER_ERROR
        return {402: FailureKind.QUOTA, 413: FailureKind.TOO_LONG}.get(
            status, FailureKind.BAD_REQUEST
        )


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
