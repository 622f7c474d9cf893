"""Cutting a text short before it is masked."""

import re

from coquina_privacy import Masker

_LONGEST_VALUE = 5_000


def shortened(text: str, characters: int) -> str:
    """Return at most so many characters, up to the end of a word if the script has spaces."""
    if len(text) <= characters:
        return text
    words = re.match(r"(?s).*\S(?=\s)", text[: characters + 1])
    end = words.end() if words else characters
    # Half a card number or address might no longer be recognised and masked.
    spans = Masker().find(text[: characters + _LONGEST_VALUE])
    return text[: next((s.start for s in spans if s.start < end < s.end), end)].rstrip()
