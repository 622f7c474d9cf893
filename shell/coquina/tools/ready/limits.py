"""Limits that several ready tools share."""

from coquina.errors import ConfigurationError

# How many unreadable files a search names.
MOST_SKIPPED = 20


def check_positive(**limits: float) -> None:
    for name, limit in limits.items():
        if not limit > 0:
            raise ConfigurationError(f"A tool's `{name}` must be more than 0.")
