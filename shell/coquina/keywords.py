"""Finds whole words and phrases, in any letter case and spacing."""

import re
from collections.abc import Iterable


def keyword_pattern(keywords: Iterable[str], *, plurals: bool = False) -> re.Pattern[str] | None:
    """Return None if all are blank, since an empty pattern would match any text."""
    phrases = [r"\s+".join(map(re.escape, each.split())) for each in keywords if each.strip()]
    if not phrases:
        return None
    longest_first = "|".join(sorted(phrases, key=len, reverse=True))
    ending = "(?:s|es)?" if plurals else ""
    return re.compile(rf"(?<!\w)(?:{longest_first}){ending}(?!\w)", re.IGNORECASE)
