"""Cutting a text short before it is masked."""

import re

from coquina_privacy import Masker, Session

_LONGEST_VALUE = 5_000


def shortened(text: str, characters: int) -> str:
    """Return at most so many characters, up to the end of a word if the script has spaces."""
    if len(text) <= characters:
        return text
    words = re.match(r"(?s).*\S(?=\s)", text[: characters + 1])
    end = words.end() if words else characters
    return cut_outside_values(text, end, Masker().session()).rstrip()


def cut_outside_values(text: str, end: int, spare: Session) -> str:
    """Cut at `end`, or before a value that lies across it: half of one would escape masking."""
    spare.mask(text[: end + _LONGEST_VALUE])
    starts = (
        text.find(value, max(end - len(value) + 1, 0), end + len(value) - 1)
        for _, value in spare.values()
    )
    return text[: min((start for start in starts if start >= 0), default=end)]
