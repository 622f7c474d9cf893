"""Give back what an address took from its neighbours."""

import re
from bisect import bisect_left

from coquina_privacy.patterns import LazyPattern
from coquina_privacy.spans import Span, unite

# A postcode that closes an address, or one with its town; then words on the same line.
_AFTER_POSTCODE = LazyPattern(
    r"""(?: \b[a-z]{1,2}\d[a-z\d]?\ \d[a-z]{2} | (?<=[a-z,]\ )(?!no|at|to)[a-z]{2}\ \d{5}(?:-\d{4})?
          | \b\d{4,5}(?:\ ?[a-z]{2})?\ (?P<town>[^\W\d_]{4,30}) )
    (?P<words>(?:,?\ [^\W\d_]{3,40}){1,6})\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_SEPARATORS = " \t\r\n,;>"


def before_trailing_words(text: str, start: int, end: int) -> int:
    """Where an address ends, if only dictionary words follow its postcode and town."""
    match = _AFTER_POSTCODE.regex.search(text, max(start, end - 120), end)
    if match is None:
        return end
    # Imported late, since they load numpy.
    from coquina_privacy.detectors.word_kinds import is_plain_english, is_plain_german
    from coquina_privacy.tagger.tokens import key_of

    # In English, a number and a word may as well start a street: "Unit 3, 1200 Harbor View".
    is_plain = is_plain_german if match["town"] else is_plain_english
    words = match["words"].replace(",", "").split()
    return match.start("words") if all(is_plain(key_of(word)) for word in words) else end


def parted_from_addresses(text: str, spans: list[Span]) -> list[Span]:
    """Cut a birth date off the start of each address, and a line with a name off its end.

    They are hidden either way, but so they keep their own kinds and placeholders.
    """
    if not any(span.kind == "ADDRESS" for span in spans):
        return spans
    dates = unite([span for span in spans if span.kind == "BIRTH_DATE"])
    names = unite([span for span in spans if span.kind == "PERSON"])
    parted = []
    for start, end, kind in spans:
        if kind == "ADDRESS":
            if (date := _covering(dates, start)) and date.end < end:
                start = end - len(text[date.end : end].lstrip(_SEPARATORS))
            name = _covering(names, end - 1)
            if name and name.start > start and " " in text[name.start : name.end]:
                kept = text[start : name.start].rstrip(_SEPARATORS)
                if "\n" in text[start + len(kept) : name.start]:
                    end = start + len(kept)
        if start < end:
            parted.append(Span(start, end, kind))
    return parted


def _covering(spans: list[Span], position: int) -> Span | None:
    index = bisect_left(spans, (position + 1,)) - 1
    return spans[index] if index >= 0 and position < spans[index].end else None
