"""Regular expressions that cost nothing at import, and views of a text that spare running them."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from string import ascii_lowercase, ascii_uppercase, digits

# Scripts in which a word can touch the next: Thai, Lao, Myanmar, Khmer, kana, Han, Hangul.
UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
    r"\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
# Accents and vowel signs belong to their word, yet `\w` leaves them out.
MARKS = r"\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0971-\u0dff"
LETTER = rf"(?:[^\W\d_{UNSPACED}]|[{MARKS}])"
YEAR = r"(?:19|20)\d\d"

# A character outside ASCII is encoded as "?", and counts as a small letter.
_SHAPES = bytes.maketrans(
    f"{ascii_uppercase}{ascii_lowercase}?{digits}".encode(), b"A" * 26 + b"a" * 27 + b"9" * 10
)
_LETTERS_ONLY = bytes(byte if chr(byte) in ascii_lowercase else 32 for byte in range(256))


class LazyPattern:
    """A pattern that is compiled when `regex` is first read."""

    def __init__(self, source: str, flags: int = 0) -> None:
        self._source = source
        self._flags = flags

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self._source, self._flags)

    def precedes(self, text: str, position: int, *, within: int = 40) -> bool:
        """Whether the pattern occurs shortly before `position`, where `\\Z` then matches."""
        return self.regex.search(text, max(0, position - within), position) is not None


ACCENT = LazyPattern(r"[\u0300-\u036f]")
_WORD = LazyPattern(rf"[^\W\d_{UNSPACED}]+")


class Reading:
    """`lower` and `shape` have the offsets of `text`. The shape of "Ab 12" is "Aa 99"."""

    __slots__ = ("has_digit", "lower", "shape", "text", "words")

    def __init__(self, text: str) -> None:
        self.text = text
        self.lower = text.replace("İ", "I").lower()  # No other letter grows when lowered.
        self.shape = text.encode("ascii", "replace").translate(_SHAPES).decode()
        self.has_digit = "9" in self.shape
        self.words = set(_split_words(self.lower))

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


def _split_words(lower: str) -> list[str]:
    if lower.isascii():
        return lower.encode().translate(_LETTERS_ONLY).decode().split()
    if len(lower) > 400:  # Half the words of a long text are repeats.
        lower = " ".join(set(lower.split()))
    return _WORD.regex.findall(lower)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def any_of(words: str | Iterable[str]) -> str:
    """A pattern for any of the words, which tries the longest first."""
    listed = words.split() if isinstance(words, str) else words
    return f"(?:{'|'.join(map(re.escape, sorted(listed, key=lambda word: (-len(word), word))))})"
