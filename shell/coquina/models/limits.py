"""Rate limits, as providers report them in response headers."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

_DURATION = re.compile(r"([0-9.]+)(ms|s|m|h|d|$)")
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86_400}
_NAMINGS = ("x-ratelimit-{field}-{unit}", "anthropic-ratelimit-{unit}-{field}")


@dataclass(frozen=True, slots=True)
class Allowance:
    """`limit` is for a minute. `reset` is the seconds until it is whole again, if stated."""

    limit: float
    remaining: float
    reset: float | None


@dataclass(frozen=True, slots=True)
class RateLimits:
    requests: Allowance | None = None
    tokens: Allowance | None = None


def read_limits(headers: Mapping[str, str]) -> RateLimits | None:
    """Read OpenAI's or Anthropic's headers. Their names must be in lower case."""
    stated = {name: value for name, value in headers.items() if "ratelimit" in name}
    if not stated:
        return None
    limits = RateLimits(_allowance(stated, "requests"), _allowance(stated, "tokens"))
    return limits if limits.requests or limits.tokens else None


def _allowance(headers: Mapping[str, str], unit: str) -> Allowance | None:
    for naming in _NAMINGS:
        limit, remaining, reset = (
            headers.get(naming.format(field=field, unit=unit), "")
            for field in ("limit", "remaining", "reset")
        )
        try:
            if 0 < float(limit) < math.inf and 0 <= float(remaining) < math.inf:
                return Allowance(float(limit), float(remaining), _seconds(reset))
        except ValueError:
            continue
    return None


def _seconds(reset: str) -> float | None:
    try:
        if ":" in reset:
            return max(datetime.fromisoformat(reset).timestamp() - time.time(), 0)
        parts = _DURATION.findall(reset)
        return sum(float(number) * _SECONDS[unit] for number, unit in parts) if parts else None
    except ValueError:
        return None
