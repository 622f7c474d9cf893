"""Which encoder a job needs, judged by the words of its texts, labels and examples.

The judgement rests on nothing else, not even on which models are at hand, so a rerun repeats it.
Codes, names and jargon count for neither side, and typing slips never for another language.
"""

import re
import string
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from coquina_privacy.tagger.lexicon import UNLISTED, shipped_lexicon

_CHARACTERS_READ = 2000
_NOT_PROSE = re.compile(r"@|://|^www\.|[0-9_]|[a-z][A-Z]")
_LETTERS = re.compile(r"[^\W\d_]+")
_LABEL_WORD = re.compile(r"[^\W\d_][^\W\d_A-Z]{3,}|[A-Z]{4,}")
_UNSPEAKABLE = re.compile(r"^[^aeiouy]*$|[^aeiouy]{4}|[aeiouy]{3}|[qx]|(.)\1\1")
_LAST_LATIN = "\u024f"
_FIRST_UNSPACED = "\u0e00"

# In the lexicon's unit, of which two make a word ten times as frequent.
_COMMON, _FREQUENT, _EVERYDAY, _FAR_COMMONER = 6, 8, 11, 4
_SHORT_WORD, _SHORTEST_STEM, _LONG_WORD = 3, 5, 13
_FEW_WORDS, _HINT = 5, 0.4

# So many rows of an English job can look foreign without being worth a second model.
_STRAYS, _STRAY_SHARE = 3, 0.02
# From this share, one model for all rows had better be the multilingual one.
_LARGE_SHARE = 0.2
_PLAIN_LEAD = 4


class Language(Enum):
    """What a job is in."""

    ENGLISH = "english"
    MIXED = "mixed"
    OTHER = "other"


class _Evidence(NamedTuple):
    """About how many words speak for each side."""

    english: float = 0
    other: float = 0

    @property
    def is_foreign(self) -> bool:
        return self.other >= 1 and self.other > self.english

    @property
    def is_slight(self) -> bool:
        """Whether it is foreign by so few words that all may be slips, or parts of a name."""
        return self.is_foreign and self.other < _FEW_WORDS


def is_foreign(text: str) -> bool:
    """Whether the text shows that it is in another language than English."""
    return _evidence(text).is_foreign


def is_plainly_english(text: str) -> bool:
    english, other = _evidence(text)
    return english > _PLAIN_LEAD * other


def has_words(text: str) -> bool:
    """Whether anything in the text looks like a word of some language."""
    return any(_evidence(text))


def language_of(texts: Iterable[str], decided: Collection[str] = ()) -> Language:
    """Neither the texts' order nor their repeats count. `decided` texts have left the job."""
    foreign, english, count = _counts(own := set(texts))
    if not foreign:
        return Language.ENGLISH
    if _are_many(foreign, count, _STRAY_SHARE):
        return Language.OTHER if foreign > english else Language.MIXED
    # Their leaving must not make strays of the foreign texts that stay.
    left, _, _ = _counts(text for text in decided if text not in own)
    is_mixed = _are_many(foreign + left, count + left, _STRAY_SHARE)
    return Language.MIXED if is_mixed else Language.ENGLISH


def is_largely_foreign(texts: Iterable[str]) -> bool:
    """Whether the multilingual encoder serves these texts better, if one must read them all."""
    foreign, _, count = _counts(texts)
    return _are_many(foreign, count, _LARGE_SHARE)


def is_taught_in_another_language(
    labels: Mapping[str, str], examples: Sequence[tuple[str, str]] = ()
) -> bool:
    # Short words in names are mostly codes, such as `de` or `SEPA_DD`.
    names = [word.lower() for name in labels for word in _LABEL_WORD.findall(name)]
    named = _weighed([*names, *(word for about in labels.values() for word in _words(about))])
    if named.is_foreign and named.other >= len(labels) / 4:
        return True
    return language_of(text for text, _ in examples) is Language.OTHER


def _are_many(foreign: int, count: int, share: float) -> bool:
    return foreign > 0 and foreign >= min(count / 2, _STRAYS + share * count)


def _counts(texts: Iterable[str]) -> tuple[int, int, int]:
    """How many different texts are foreign, how many lean to English, and how many there are."""
    found = list(map(_evidence, set(texts)))
    foreign = sum(each.is_foreign for each in found)
    return foreign, sum(each.english > each.other for each in found), len(found)


def _evidence(text: str) -> _Evidence:
    found = _weighed(words := _words(text))
    return _Evidence() if found.is_slight and _is_name(words) else found


def _weighed(words: Collection[str]) -> _Evidence:
    if not (found := _summed(words)).is_slight:
        return found
    # Looking for slips is slow, so it is left to the texts that they could decide.
    english, other = _summed(rest := [word for word in words if not _is_slip(word.casefold())])
    return _Evidence(english + _HINT * (len(words) - len(rest)), other)


def _is_name(words: Sequence[str]) -> bool:
    entries = [shipped_lexicon()[word.casefold()] for word in words]
    return (
        len(words) > 1
        and any(entry.is_listed_name and not entry.is_everyday_word for entry in entries)
        and all(
            entry.is_listed_name or (word.istitle() and entry == UNLISTED)
            for word, entry in zip(words, entries, strict=True)
        )
    )


@lru_cache(maxsize=20_000)
def _is_slip(key: str) -> bool:
    """Whether it is rare in every language, and one keystroke from a frequent English word."""
    lexicon = shipped_lexicon()
    entry = lexicon[key]
    if not key.isascii() or not _SHORT_WORD < len(key) < 2 * _LONG_WORD:
        return False
    if entry.foreign >= _FREQUENT or entry.english >= _COMMON:
        return False
    cuts = [(key[:cut], key[cut:]) for cut in range(1, len(key) + 1)]
    meant = {start + end[1::-1] + end[2:] for start, end in cuts}
    meant |= {start + end[1:] for start, end in cuts}
    meant |= {a + new + b[n:] for a, b in cuts for new in string.ascii_lowercase for n in (0, 1)}
    return any(e.english >= max(e.foreign, _FREQUENT) for e in map(lexicon.__getitem__, meant))


def _words(text: str) -> list[str]:
    pieces = unicodedata.normalize("NFKC", text[:_CHARACTERS_READ]).split()
    prose = (p for p in pieces if max(p) >= _FIRST_UNSPACED or not _NOT_PROSE.search(p))
    return _LETTERS.findall(" ".join(prose))


def _summed(words: Collection[str]) -> _Evidence:
    return _Evidence(*map(sum, zip(*map(_weight, words), strict=True)))


@lru_cache(maxsize=20_000)
def _weight(word: str) -> _Evidence:
    key = word.casefold()
    if max(key) > _LAST_LATIN:
        # A lone letter may be a symbol, and a run without spaces is several words.
        return _Evidence(
            other=len(key) / 2 if max(key) >= _FIRST_UNSPACED else min(len(key) / 2, 1)
        )
    entry = shipped_lexicon()[key]
    if len(key) == 1:
        return _Evidence()
    if entry.english >= max(entry.foreign, _COMMON):
        # Other languages share some words, and quote English titles and products.
        is_telling = entry.english > entry.foreign and not word.istitle()
        return _Evidence(english=1 if is_telling else _HINT)
    if word.istitle() and entry.is_listed_name and entry.foreign < _EVERYDAY:
        return _Evidence()
    if entry.foreign - entry.english >= _FAR_COMMONER:
        if len(key) > _SHORT_WORD or not key.isascii():
            return _Evidence(other=1)
        # Most runs of two or three letters are a word somewhere, or a code.
        return _Evidence(other=0.75 * (entry.foreign >= _EVERYDAY and not word.isupper()))
    if entry.english or entry.foreign:
        return _Evidence()
    # The lexicon lacks some languages, and most inflections and compounds.
    if not key.isascii():
        return _Evidence(other=1)
    if len(key) <= _SHORT_WORD or _is_english_compound(key):
        return _Evidence()
    if not _has_foreign_stem(key):
        return _Evidence(other=0 if _UNSPEAKABLE.search(key) else 0.25)
    return _Evidence(other=1 if len(key) >= _LONG_WORD else 0.6)


def _has_foreign_stem(key: str) -> bool:
    cuts = range(_SHORTEST_STEM, min(len(key), _LONG_WORD))
    parts = (shipped_lexicon()[part] for cut in cuts for part in (key[:cut], key[-cut:]))
    return any(part.foreign - part.english >= _FAR_COMMONER for part in parts)


def _is_english_compound(key: str) -> bool:
    lexicon = shipped_lexicon()
    cuts = range(_SHORT_WORD + 1, min(len(key) - _SHORT_WORD, 2 * _LONG_WORD))
    halves = ((lexicon[key[:cut]], lexicon[key[cut:]]) for cut in cuts)
    return any(all(h.english >= max(h.foreign - 1, _COMMON) for h in pair) for pair in halves)
