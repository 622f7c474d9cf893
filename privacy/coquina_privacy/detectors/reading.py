"""Cheap views of a text, which tell detectors when their patterns need not run at all."""

import re
from collections.abc import Iterator
from string import ascii_lowercase, ascii_uppercase, digits
from sys import maxsize

from coquina_privacy.patterns import UNSPACED, LazyPattern
from coquina_privacy.spans import Span

# A character outside ASCII is encoded as "?", and counts as a small letter.
_SHAPES = bytes.maketrans(
    f"{ascii_uppercase}{ascii_lowercase}?{digits}".encode(), b"A" * 26 + b"a" * 27 + b"9" * 10
)
_LETTERS_ONLY = bytes(byte if chr(byte) in ascii_lowercase else 32 for byte in range(256))
_WORD = LazyPattern(rf"[^\W\d_{UNSPACED}]+")


class Reading:
    """`lower` and `shape` have the offsets of `text`. The shape of "Ab 12" is "Aa 99"."""

    __slots__ = ("has_digit", "lower", "shape", "text", "words")

    def __init__(self, text: str) -> None:
        self.text = text
        self.lower = text.replace("İ", "I").lower()  # No other letter grows when lowered.
        self.shape = text.encode("ascii", "replace").translate(_SHAPES).decode()
        self.has_digit = "9" in self.shape
        self.words = set(split_words(self.lower))

    def near(self, hint: LazyPattern, reach: int) -> Iterator[tuple[int, int]]:
        """The stretches within `reach` of a hint in the shape. A slow pattern reads only these."""
        start = end = 0
        for found in hint.regex.finditer(self.shape):
            if found.start() - reach > end:
                if end:
                    yield start, end
                start = found.start() - reach
            end = found.end() + reach
        if end:
            yield start, end

    def matches(self, pattern: LazyPattern, hint: LazyPattern, reach: int) -> list[re.Match[str]]:
        """The matches of a pattern that never extends `reach` characters beyond its hint."""
        find = pattern.regex.finditer
        return [match for bounds in self.near(hint, reach) for match in find(self.text, *bounds)]


def split_words(lower: str) -> list[str]:
    if lower.isascii():
        return lower.encode().translate(_LETTERS_ONLY).decode().split()
    return _WORD.regex.findall(lower)


def spans_of(
    pattern: LazyPattern, text: str, kind: str, start: int = 0, end: int = maxsize
) -> Iterator[Span]:
    """A span for each match: the last group that took part, or else all of it."""
    for match in pattern.regex.finditer(text, start, end):
        yield Span(*match.span(match.lastindex or 0), kind)
