"""Reads text that may or may not be JSON."""

import json
from typing import Any


def json_or_none(content: str | bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
