"""Cut text into tokens. Each keeps the spaces before it, so joined they give the text back."""

import re
import unicodedata

from coquina_privacy.patterns import LETTER, UNSPACED, LazyPattern


def _pattern(word: str) -> LazyPattern:
    contraction = r"['’](?:[smdSMD]|re|ll|ve|RE|LL|VE)\b"
    repeated_mark = r"\.++|-++|=++|\*++|!++|\?++"
    return LazyPattern(rf"[^\S\n]*+(?:{word}|\d++|\n\s*+|{contraction}|{repeated_mark}|\S)")


_ASCII_TOKEN = _pattern(r"[A-Za-z]++(?:'[tT]\b)?")
# The first branch is only a short cut, for the words that are all ASCII.
_TOKEN = _pattern(rf"[A-Za-z]++(?=[ ,.])|(?:[A-Za-z]++|{LETTER})++(?:['’][tT]\b)?|[{UNSPACED}]++")
_STRESS_AND_VOWEL_POINTS = re.compile(r"[\u0307\u0591-\u05bd\u064b-\u065f]")

LONGEST_WORD = 40


def tokenise(text: str) -> list[str]:
    """Words, numbers, line breaks and marks. Spaces at the very end are left out."""
    pattern = _ASCII_TOKEN if text.isascii() else _TOKEN
    # Trailing spaces match nothing, and would be scanned again from each of them.
    return pattern.regex.findall(text.rstrip())


def key_of(word: str) -> str:
    """The spelling under which a word is listed, whatever its letter case."""
    if word.isascii():
        return word.lower()
    word = unicodedata.normalize("NFKC", word[:LONGEST_WORD]).casefold().replace("’", "'")
    return _STRESS_AND_VOWEL_POINTS.sub("", word)
