"""Keys and values of structured items that stand alone like a name, and are none."""

import re

from coquina_privacy.json_values import Scalar
from coquina_privacy.patterns import word_set

_CATEGORIES = word_set("""
    status state stage priority severity urgency level tier plan type kind category color colour
    size material flavor flavour variant product model device browser lang language locale season
""")
_USUAL_KEYS = _CATEGORIES | word_set("attrs brand desc eta fields gross max qty stack ts ua vin")
_LONGEST_CATEGORY = 80


def plain_texts(fields: list[tuple[str, str, Scalar]]) -> set[str]:
    """Return the usual keys, and the values of plain words that are given only as a category."""
    plain = {key for each in fields for key in each[:2] if key.lower() in _USUAL_KEYS}
    others: set[str] = set()
    for key, _, value in fields:
        if isinstance(value, str):
            noun = key.lower().removesuffix("name").strip("_ ").rpartition("_")[2]
            (plain if noun in _CATEGORIES and _is_plain(value) else others).add(value)
    return plain - others


def _is_plain(value: str) -> bool:
    from coquina_privacy.tagger.lexicon import shipped_lexicon

    if len(value) > _LONGEST_CATEGORY or not value.isascii():
        return False
    entries = (shipped_lexicon()[word] for word in re.findall("[a-z]{2,}", value.lower()))
    is_code = len(value) == 2  # Of a language or a size.
    return is_code or all(
        entry.english >= 6 and entry.is_usually_lower_case and entry.first_name < 4
        for entry in entries
    )
