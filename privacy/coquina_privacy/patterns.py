"""Regular expressions that cost nothing at import, and character classes that they share."""

import re
from collections.abc import Iterable
from functools import cached_property

# Scripts in which a word can touch the next: Thai, Lao, Myanmar, Khmer, kana, Han, Hangul.
UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
    r"\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
# Accents and vowel signs belong to their word, yet `\w` leaves them out.
MARKS = r"\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0971-\u0dff"
LETTER = rf"(?:[^\W\d_{UNSPACED}]|[{MARKS}])"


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


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def any_of(words: str | Iterable[str]) -> str:
    """A pattern for any of the words, which tries the longest first."""
    listed = words.split() if isinstance(words, str) else words
    return f"(?:{'|'.join(map(re.escape, sorted(listed, key=lambda word: (-len(word), word))))})"
