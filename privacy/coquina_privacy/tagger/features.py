"""Tokens, and the small numbers that describe each. Training and tagging share them."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from zlib import crc32

from coquina_privacy.patterns import LETTER, UNSPACED, LazyPattern
from coquina_privacy.tagger.lexicon import UNLISTED, Entry, shipped_lexicon, word_hash, word_list
from coquina_privacy.tagger.usage import ENGLISH, LANGUAGES, UNUSED, Usage, shipped_usage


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


VOCABULARY_SIZE = 9000
_AFFIXES = 2048

# How many values each feature has, in the order in which `describe` gives them.
_SPELLING = {
    "shape": 32,
    "length": 32,
    "script": 64,
    "prefix": _AFFIXES,
    "short_suffix": _AFFIXES // 2,
    "suffix": _AFFIXES,
    "long_suffix": _AFFIXES,
    "word": VOCABULARY_SIZE,
    "product": 2,
    "compound": 8,
}
FEATURES = (
    _SPELLING
    | {name: 256 if "cluster" in name else 32 for name in Entry._fields}
    | {"text_language": len(LANGUAGES)}
    | dict.fromkeys(Usage._fields, 16)
)
# Where each feature's rows start in the embedding table.
*OFFSETS, TABLE_ROWS = accumulate(FEATURES.values(), initial=0)

# Stands before and after every text.
EDGE = ""


def describe(token: str, language: int, vocabulary: Mapping[int, int]) -> tuple[int, ...]:
    """The value of each of `FEATURES`. The vocabulary numbers words by their hash."""
    word = token.lstrip()[:LONGEST_WORD]
    is_word = word[:1].isalpha()
    key = key_of(word) if is_word else token_key(token)
    if key.isascii():
        # The same hashes as below, for a fifth of the encoding.
        raw = key.encode()
        script, whole, prefix = 0, crc32(raw), crc32(raw[:3])
        short_suffix, suffix, long_suffix = crc32(raw[-2:]), crc32(raw[-3:]), crc32(raw[-4:])
    else:
        script, pieces = _script(key), (key, key[:3], key[-2:], key[-3:], key[-4:])
        whole, prefix, short_suffix, suffix, long_suffix = map(word_hash, pieces)
    entry = shipped_lexicon()[key] if is_word else UNLISTED
    return (
        _shape(word) * 2 + token[:1].isspace(),
        min(len(word), 16) + 15 * word.isdigit(),
        script,
        prefix % _AFFIXES,
        short_suffix % (_AFFIXES // 2),
        suffix % _AFFIXES,
        long_suffix % _AFFIXES,
        vocabulary.get(whole, 0),
        key in word_list("products"),
        _compound(key) if is_word and entry.english < 4 and entry.foreign < 6 else 0,
        *entry,
        language,
        *(shipped_usage().usage(key, language) if is_word and language != ENGLISH else UNUSED),
    )


def token_key(token: str) -> str:
    """The token's key, with all numbers of one length alike, and line breaks in two kinds."""
    word = token.lstrip()[:LONGEST_WORD]
    if not word:
        return "\n" * min(token.count("\n"), 2)
    if word.isdigit():
        return "2000" if len(word) == 4 and "1900" < word < "2050" else "0" * len(word)
    return key_of(word)


def text_casing(text: str) -> int:
    """1 if all is in lower case and 2 if in capitals, where letter case is no evidence."""
    return 1 if text.islower() else 2 if text.isupper() else 0


def _shape(word: str) -> int:
    if not word[:1].isalpha():
        return 0 if not word else 1 if word.isdigit() else 2 if word.isascii() else 3
    if word.islower():
        return 4
    if word.isupper():
        return 5 if len(word) > 1 else 6
    if word[0].isupper():
        return 7 if word[1:].islower() else 8 if word[1].islower() else 9
    return 10 if word[0].islower() else 11


def _script(key: str) -> int:
    block = ord(max(key)) >> 7
    return min(block, 63) if block >= 6 and block not in (60, 61) else 1


@lru_cache(maxsize=10_000)
def _compound(key: str) -> int:
    """What a rare word is made of: two names, a name and an initial, or two common words."""
    if not 5 <= len(key) <= 24:
        return 0
    lexicon = shipped_lexicon()
    found = 0
    for cut in range(3, len(key) - 2):
        if (head := _head_of_compound(key[:cut])) is None:
            continue
        tail = lexicon[key[cut:]]
        if head.first_name > 1 and tail.surname > 1 and len(key) - cut > 3:
            if not (head.is_everyday_word and tail.is_everyday_word):
                return 1
        elif head.first_name > 2 and not head.is_everyday_word:
            found = found or 2
        elif cut > 3 and len(key) - cut > 3 and max(tail.english, tail.foreign) >= 7:
            found = 3 if tail.english >= 7 and head.english >= 7 else 4
    rest, start = lexicon[key[1:]], lexicon[key[:-1]]
    if rest.surname > 1 and not rest.is_everyday_word:
        return 5
    if start.first_name > 1 and not start.is_everyday_word:
        return 6
    return found or (7 if start.english >= 7 or rest.english >= 7 else 0)


@lru_cache(maxsize=10_000)
def _head_of_compound(key: str) -> Entry | None:
    """The entry of a first name or a common word. Many rare words start alike."""
    entry = shipped_lexicon()[key]
    return entry if entry.first_name or entry.english >= 7 or entry.foreign >= 8 else None
