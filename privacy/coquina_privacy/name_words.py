"""The single words of a full name, which must be hidden too, and must not hide ordinary text."""

import re

from coquina_privacy.everyday import EVERYDAY_WORDS, TITLES_AND_PARTICLES
from coquina_privacy.patterns import MARKS, LazyPattern
from coquina_privacy.spans import Span

_NAME_WORD = LazyPattern(rf"(?:[^\W\d_]|[{MARKS}]){{2,}}")
_ASCII_NAME_WORD = LazyPattern(r"[A-Za-z]{2,}")
_BEFORE_NAME = LazyPattern(
    r"(?i:\b(?:mrs?|ms|miss|mx|dr|herr|frau|hi|hello|hey|dear|thanks|regards|cheers|named?"
    r"|name is|this is|i am|i'm|ask|tell|told|for|with|from|by|cc|signed)[ ,.:\n]{1,3}|[/@=])\Z"
)
_AFTER_NAME = LazyPattern(r"'s\b| (?:says|said|wants|asked|called|wrote|here)\b|[._@][a-z]")
_SENTENCE_START = LazyPattern(r"(?:\A|[.!?\n])[ \"']{0,3}\Z")
# After these, the word is a verb: "Will you call?", "Mark it urgent".
_OBJECT = LazyPattern(r" (?:i|you|we|it|they|this|that|the|my|your|me|us|there)\b", re.I)


def words_of(name: str) -> list[str]:
    pattern = _ASCII_NAME_WORD if name.isascii() else _NAME_WORD
    words: list[str] = pattern.regex.findall(name)
    # "Al" and "Le" are names too, where they do not stand between two other words.
    outer = {words[0], words[-1]} if words else set()
    return [
        word
        for word in words
        if word.lower() not in TITLES_AND_PARTICLES
        or (word in outer and word.lower() in ("al", "le", "do", "di", "van") and word.istitle())
    ]


def is_ordinary_use(text: str, span: Span) -> bool:
    """Whether an everyday word that is also somebody's name is here only the word."""
    start, end, kind = span
    word = text[start:end]
    if kind != "PERSON" or not (word.lower() in EVERYDAY_WORDS or word.lower() in ("le", "di")):
        return False
    if word == text.strip():
        return False
    if word.islower():
        is_name = _BEFORE_NAME.precedes(text, start, within=12) or _AFTER_NAME.regex.match(
            text, end
        )
        return not is_name or _OBJECT.regex.match(text, end) is not None
    return bool(_SENTENCE_START.precedes(text, start, within=5) and _OBJECT.regex.match(text, end))
