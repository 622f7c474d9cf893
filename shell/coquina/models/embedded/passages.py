"""Cutting a text into passages short enough for the encoder to read whole."""

import re
from collections.abc import Iterator

# Words are capped in length, so that a script without spaces is cut too.
_WORD = re.compile(r"\S{1,30}")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n[ \t\r]*\n")

_SHORT_TEXT_WORDS = 40
_FEWEST_WORDS = 5
_MOST_WORDS = 48


def passages(text: str) -> list[str]:
    """A short text whole, and a longer one by sentences. There is always at least one."""
    if len(_WORD.findall(text)) <= _SHORT_TEXT_WORDS:
        return [text]
    # A repeated sentence, as in a quoted reply, says nothing new.
    return list(dict.fromkeys(" ".join(words) for words in _sentences(text)))


def _sentences(text: str) -> Iterator[list[str]]:
    words: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        words += _WORD.findall(sentence)
        # A greeting or an abbreviation joins what follows it.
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
