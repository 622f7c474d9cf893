"""Other spellings of one value, by which it is recognised to be hidden or forgotten."""

import re
import unicodedata

from coquina_privacy.decoding import Decoded

_DIGIT = re.compile("[0-9]")
_NUMBER = re.compile(r"[0-9\s()+./-]+")
# In an IP address or a date, where the separators stand tells one from another.
_IP = re.compile(r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}")
_DATE = re.compile(r"([0-9]{1,2}|[0-9]{4})[ ./-]([0-9]{1,2})[ ./-]([0-9]{1,2}|[0-9]{4})")
_LARGE_NUMBER = re.compile(r"-?([1-9][0-9]{3,17})(?:\.([0-9]{1,9}))?")


def number_spellings(value: str) -> list[str]:
    """Return a number of four digits or more with its thousands marked, and without decimals."""
    if not (number := _LARGE_NUMBER.fullmatch(value)):
        return []
    decimals = {number[2], number[2].rstrip("0").ljust(2, "0")} if number[2] else set()
    wholes = [f"{int(number[1]):,}".replace(",", mark) for mark in ("", ",", ".", " ", "'")]
    return wholes + [f"{whole}{point}{d}" for whole in wholes for point in ".," for d in decimals]


def loose_spelling(value: str) -> str:
    """Drop case, escapes and formatting, but nothing that tells two people apart."""
    words = unicodedata.normalize("NFKC", Decoded(value).text).casefold().split()
    text = " ".join(words)
    if not _DIGIT.search(text) or _IP.fullmatch(text):
        return text
    if date := _DATE.fullmatch(text):
        return "".join(part.zfill(2) for part in date.groups())
    return "".join(_DIGIT.findall(text) if _NUMBER.fullmatch(text) else words)
