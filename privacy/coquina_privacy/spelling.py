"""The spelling by which a value is recognised when it is to be forgotten."""

import re
import unicodedata

from coquina_privacy.decoding import Decoded

_DIGIT = re.compile("[0-9]")
_NUMBER = re.compile(r"[0-9\s()+./-]+")
# In an IP address or a date, where the separators stand tells one from another.
_IP = re.compile(r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}")
_DATE = re.compile(r"([0-9]{1,2}|[0-9]{4})[ ./-]([0-9]{1,2})[ ./-]([0-9]{1,2}|[0-9]{4})")


def loose_spelling(value: str) -> str:
    """Drop case, escapes and formatting, but nothing that tells two people apart."""
    words = unicodedata.normalize("NFKC", Decoded(value).text).casefold().split()
    text = " ".join(words)
    if not _DIGIT.search(text) or _IP.fullmatch(text):
        return text
    if date := _DATE.fullmatch(text):
        return "".join(part.zfill(2) for part in date.groups())
    return "".join(_DIGIT.findall(text) if _NUMBER.fullmatch(text) else words)
