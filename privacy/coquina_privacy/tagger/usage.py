"""How each language uses a word. "Colis" is rare in English, and in French an everyday noun."""

import unicodedata
from array import array
from bisect import bisect, bisect_left
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from coquina_privacy.tagger.lexicon import DATA, word_hash

# wordfreq's codes; "sh" is Serbian, Croatian and Bosnian. A language's number is its place here.
LANGUAGES = (
    "en", "de", "fr", "es", "it", "nl", "pl", "pt", "sv", "tr", "ru", "da", "nb", "uk", "cs", "sh",
    "lt", "fi", "hu", "ro", "el", "bg", "sk", "sl", "lv", "ca", "id", "vi", "ar", "he", "hi", "fa",
)  # fmt: skip
ENGLISH = 0


class Usage(NamedTuple):
    """What one language makes of a word, whatever its letter case and accents. 0 means unknown."""

    # Twice the Zipf value.
    frequency: int = 0
    # Dictionaries have it in lower case (1), with a capital (2), or both (3).
    dictionary: int = 0
    # From 1, nearly always lower case, to 7, nearly always capitalised.
    casing: int = 0
    # From 1 to 7: how far it is used as people's names are. Where that is not known, from 8
    # to 15: how far it is spelt as they are.
    like_name: int = 0
    # A form, inflected or not, of a listed first name (1), surname (2), or both (3).
    name: int = 0
    town: int = 0


UNUSED = Usage()
BITS = Usage(frequency=4, dictionary=2, casing=3, like_name=3, name=2, town=1)

# A row is one number: the low bits of the word's hash, then the language, then the usage.
# The hash's high bits choose the bucket of rows.
_USAGE_BITS, _LANGUAGE_BITS, _LOW_BITS, _HIGH_BITS = sum(BITS), 5, 12, 15
_BUCKETS, _PLACES_IN_BUCKET = 1 << _HIGH_BITS, 1 << _LOW_BITS
_PLACES = _BUCKETS * _PLACES_IN_BUCKET
_WORD_SHIFT, _FREQUENCY_SHIFT = _USAGE_BITS + _LANGUAGE_BITS, _USAGE_BITS - BITS.frequency
# After the rows come the weights of runs of letters, a byte each, in sixteenths of log-odds.
SPELLING_WEIGHTS, SPELLING_SCALE = 1 << 19, 16
_SPELLING_LEVELS = [SPELLING_SCALE * odds for odds in (-6, -4.5, -3, -2, -1, 0, 1.5)]
BY_SPELLING = 8
_PLAIN_LETTERS = str.maketrans("łıđ", "lid", "".join(map(chr, range(0x300, 0x370))))


def folded(key: str) -> str:
    """The key without its accents, which hurried writers leave out."""
    return key if key.isascii() else unicodedata.normalize("NFD", key).translate(_PLAIN_LETTERS)


def letter_runs(plain: str, language: int) -> list[int]:
    """Which weights a word without accents has: its beginnings, its endings and its inner runs."""
    word = f"<{plain}>"
    runs = [word[:3], word[:4], word[:6], word[:7], word[-2:], word[-3:], word[-4:], word[-6:]]
    runs += [word[at : at + 5] for at in range(len(word) - 4)]
    runs.append(str(min(len(plain), 16)))
    return [crc32(run.encode("utf-8", "replace"), language) % SPELLING_WEIGHTS for run in runs]


def clues_of(key: str) -> list[str]:
    """What tells any word's language: its beginning, its ending, and letters beyond ASCII."""
    # In hexadecimal, since rows are found without accents.
    clues = {"<" + key[:3], key[-3:] + ">", *(letter for letter in key if not letter.isascii())}
    return ["#" + clue.encode("utf-8", "replace").hex() for clue in clues]


def _place(plain: str) -> tuple[int, int]:
    return divmod(word_hash(plain) % _PLACES, _PLACES_IN_BUCKET)


@cache
def _unpacked(packed: int) -> Usage:
    values = []
    for bits in reversed(BITS):
        packed, value = divmod(packed, 1 << bits)
        values.append(value)
    return Usage(*reversed(values))


class UsageTable:
    """A million rows, mapped from their file as they are, so that opening it takes no time."""

    def __init__(self, path: Path) -> None:
        numbers = np.asarray(np.load(path, mmap_mode="r"), dtype=np.uint32)
        self._starts, self._rows = numbers[: _BUCKETS + 1].data, numbers[_BUCKETS + 1 :].data
        self._weight = numbers.view(np.int8)[-SPELLING_WEIGHTS:].data.__getitem__

    def frequencies(self, key: str) -> list[int]:
        """For each language that has the word: its number times 16, plus the word's frequency."""
        bucket, low = _place(folded(key))
        rows, end = self._rows, self._starts[bucket + 1]
        first = bisect_left(rows, low << _WORD_SHIFT, self._starts[bucket], end)
        last = bisect_left(rows, (low + 1) << _WORD_SHIFT, first, end)
        return [row >> _FREQUENCY_SHIFT & 0x1FF for row in rows[first:last]]

    def listed(self, key: str, language: int) -> Usage:
        """The language's row for the word, or `UNUSED`."""
        bucket, low = _place(folded(key))
        rows, end, wanted = self._rows, self._starts[bucket + 1], low << _LANGUAGE_BITS | language
        at = bisect_left(rows, wanted << _USAGE_BITS, self._starts[bucket], end)
        if at == end or rows[at] >> _USAGE_BITS != wanted:
            return UNUSED
        return _unpacked(rows[at] % (1 << _USAGE_BITS))

    def usage(self, key: str, language: int) -> Usage:
        """The same, but with spelling to judge how like a name it is, where nothing else does."""
        if (usage := self.listed(key, language)).like_name:
            return usage
        odds = sum(map(self._weight, letter_runs(folded(key), language)))
        like_name = BY_SPELLING + bisect(_SPELLING_LEVELS, odds)
        return tuple.__new__(Usage, (*usage[:3], like_name, *usage[4:]))

    @staticmethod
    def save(
        usages: Mapping[str, Mapping[str, Usage]], spelling: NDArray[np.int8], path: Path
    ) -> None:
        """Write each language's words. Of two that share a hash, the commoner stays."""
        buckets: list[dict[int, int]] = [{} for _ in range(_BUCKETS)]
        for code, words in usages.items():
            for key, usage in sorted(words.items(), key=lambda item: item[1]):
                bucket, low = _place(key)
                row = word = low << _LANGUAGE_BITS | LANGUAGES.index(code)
                for bits, value in zip(BITS, usage, strict=True):
                    row = row << bits | value
                buckets[bucket][word] = row
        rows, starts = array("L"), [0]
        for by_word in buckets:
            rows.extend(sorted(by_word.values()))
            starts.append(len(rows))
        np.save(path, np.append(np.array([*starts, *rows], "<u4"), spelling.view("<u4")))


@cache
def shipped_usage() -> UsageTable:
    return UsageTable(DATA / "usage.npy")
