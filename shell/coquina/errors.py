"""What can go wrong: a caller's mistake raises, and a failed run is a value."""

from dataclasses import dataclass
from enum import StrEnum


class ConfigurationError(ValueError):
    """An agent or model is set up wrongly. The message names the fix."""


class FailureKind(StrEnum):
    """Why an item has no answer. The failure's message says what to do about it."""

    INVALID_REPLY = "invalid_reply"
    REFUSED = "refused"
    TRUNCATED = "truncated"
    TOO_LONG = "too_long"
    TIMEOUT = "timeout"
    PROVIDER_ERROR = "provider_error"
    UNAVAILABLE = "unavailable"
    RATE_LIMITED = "rate_limited"
    AUTH = "auth"
    QUOTA = "quota"
    BUDGET = "budget"
    BAD_REQUEST = "bad_request"
    INPUT_ERROR = "input_error"
    EMPTY_INPUT = "empty_input"
    MASKING = "masking"
    BLOCKED = "blocked"
    STEP_LIMIT = "step_limit"
    HANDED_OFF = "handed_off"
    NO_ROUTE = "no_route"
    WAITING = "waiting"
    REJECTED = "rejected"
    NOT_SENT = "not_sent"


@dataclass(frozen=True, slots=True)
class Failure:
    """The reason for a fallback value. The message never quotes an input or a reply."""

    kind: FailureKind
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class RunFailed(Exception):
    """Raised by `Outcome.unwrap` when there is no answer."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


def counted(count: int, noun: str) -> str:
    """Write a number with its noun, for a message: "1 row", "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
