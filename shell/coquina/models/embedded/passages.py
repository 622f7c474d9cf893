"""Cutting a text into passages short enough for the encoder to read whole."""

import re
from collections.abc import Iterator

# Words are capped in length, so that a script without spaces is cut too.
_WORD = re.compile(r"\S{1,30}")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_PARAGRAPH_END = re.compile(r"\n[ \t\r]*\n")

_SHORT_TEXT_WORDS = 40
_SHORT_PARAGRAPH_WORDS = 30
_FEWEST_WORDS = 5
_MOST_WORDS = 48


def passages(text: str) -> list[str]:
    """A short text whole, and a longer one by paragraphs or sentences. Never empty."""
    if len(_WORD.findall(text)) <= _SHORT_TEXT_WORDS:
        return [text]
    # A repeated sentence, as in a quoted reply, says nothing new.
    return list(dict.fromkeys(" ".join(words) for words in _units(text)))


def _units(text: str) -> Iterator[list[str]]:
    for paragraph in _PARAGRAPH_END.split(text):
        words = _WORD.findall(paragraph)
        if len(words) > _SHORT_PARAGRAPH_WORDS:
            yield from _sentences(paragraph)
        elif words:
            yield words


def _sentences(paragraph: str) -> Iterator[list[str]]:
    words: list[str] = []
    for sentence in _SENTENCE_END.split(paragraph):
        words += _WORD.findall(sentence)
        # An exclamation or an abbreviation joins what follows it.
        if len(words) >= _FEWEST_WORDS:
            yield from _windows(words)
            words = []
    if words:
        yield words


def _windows(words: list[str]) -> Iterator[list[str]]:
    if len(words) <= _MOST_WORDS:
        yield words
        return
    # Halves overlap, so that no phrase is only ever seen cut in two.
    step = _MOST_WORDS // 4
    for start in range(0, len(words) - step, step):
        yield words[start : start + 2 * step]
