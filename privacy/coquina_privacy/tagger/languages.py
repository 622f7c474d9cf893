"""The language of each part of a text, from how common its words are in each."""

from bisect import bisect_left
from functools import lru_cache
from struct import Struct

from coquina_privacy.patterns import word_set
from coquina_privacy.tagger.features import LONGEST_WORD, key_of
from coquina_privacy.tagger.lexicon import shipped_lexicon
from coquina_privacy.tagger.usage import BY_SPELLING, ENGLISH, LANGUAGES, clues_of, shipped_usage

# The parts of a text, in order: the index after each one's last token, and its language.
Parts = list[tuple[int, int]]

# A word's votes for all the languages are one integer, two bytes each, so that one sum adds them.
_TOTALS = Struct(f"<{len(LANGUAGES)}H")
_MOST_TOKENS, _SAMPLE = 300, 80
# Lists end at different depths, so a word as rare as this counts as one that is missing.
_RARE = 3
_VOTES = [
    max(frequency - _RARE, 0) << 16 * language
    for language in range(len(LANGUAGES))
    for frequency in range(16)
]
# A tie goes to the earlier language, and a near tie to English.
_HEAD_START = 3 << 16 * ENGLISH
_AGAINST_ENGLISH = sum(2 << 16 * language for language in range(1, len(LANGUAGES)))
# What a sentence needs to differ from its text, as a quoted reply or a pasted error does.
_SHORTEST_PART, _CLEAR_LEAD = 4, 18
# From here on, too few words are listed to help, so such texts are read as English ones are.
_FIRST_UNLISTED = LANGUAGES.index("vi")
# Short words are few and so mostly cached. They are asked first, and a fair lead needs no others.
_SHORT_TOKEN, _FEW_TOKENS, _FAIR_LEAD = 5, 12, 6
_SENTENCE_ENDS = frozenset((".", "?", "!", "\n", "\n\n", " \n", " \n\n", "\r\n", "\r\n\r\n", "\n "))
_ONLY_ENGLISH = frozenset(
    spelling
    for word in word_set("""
    the and you your that this with from what how why when where which have has been would could
    should not it they their there about please thanks does did our any just but if she his
""")
    for spelling in (f" {word}", word.title(), f" {word.title()}")
)
_COMMON_ENGLISH = _ONLY_ENGLISH | {
    f" {word}" for word in word_set("I to of is my for on at be are was can will we or by as up")
}
_CACHED_TOKENS = 60_000


class _Votes(dict[str, int]):
    def __missing__(self, token: str) -> int:
        if len(self) > _CACHED_TOKENS:
            self.clear()
        votes = self[token] = _count_votes(token)
        return votes


def _count_votes(token: str) -> int:
    word = token.lstrip()
    # Short pieces that no space precedes are mostly parts of links and codes.
    if not word[:1].isalpha() or (token.isascii() and len(token) < 3 and token[0].islower()):
        return 0
    entry = shipped_lexicon()[key := key_of(word)]
    # Dana is a name anywhere, though in Serbian it is "of the day".
    if entry.first_name > 2 and word.istitle():
        return 0
    listed = shipped_usage().frequencies(key)
    votes = sum(map(_VOTES.__getitem__, listed))
    is_unknown = not listed and entry.english < 5 and word[1:].islower()
    if is_unknown or not key.isascii():
        votes += sum(map(_votes_of_clue, clues_of(key)))
    # The lexicon has so much of English that a word which it lacks tells against English.
    is_prose = token[0] == " " and word.islower() and len(word) > 5
    is_missing = is_prose and not entry.english and not entry.is_listed_name
    return votes + (_AGAINST_ENGLISH if is_missing else _VOTES[min(entry.english, 15)])


@lru_cache(maxsize=10_000)
def _votes_of_clue(clue: str) -> int:
    return sum(map(_VOTES.__getitem__, shipped_usage().frequencies(clue)))


_VOTES_OF_TOKEN = _Votes()


def language_of(tokens: list[str]) -> int:
    """The number of the language that most of a text is in."""
    if _is_plainly_english(tokens):
        return ENGLISH
    totals = _totals(tokens, _SHORT_TOKEN) if len(tokens) > _FEW_TOKENS else None
    if totals is None or max(totals) - sorted(totals)[-2] < _FAIR_LEAD:
        totals = _totals(tokens)
    language = _winner(totals)
    # Names alone show no language, and are safest under the low bars of English.
    if language != ENGLISH and len(tokens) <= _SHORTEST_PART and tokens[-1] not in ".?":
        return language if any(_is_own_word(token, language) for token in tokens) else ENGLISH
    return language


def _is_own_word(token: str, language: int) -> bool:
    """Whether it is an ordinary word of the language or, if unlisted, is spelt like one."""
    key = key_of(token.lstrip()[:LONGEST_WORD])
    usage, entry = shipped_usage().usage(key, language), shipped_lexicon()[key]
    is_native = usage.frequency > entry.english or not entry.english
    is_common = usage.frequency > 9 and entry.first_name < 3
    is_name = entry.is_listed_name and not is_common
    if len(key) < 3 or not key.isalpha() or not is_native or is_name:
        return False
    if usage.like_name < BY_SPELLING:
        return usage.like_name < 5 or 0 < usage.casing < 4
    return usage.dictionary == 1 or usage.frequency > 8 or usage.like_name < BY_SPELLING + 3


def parts_by_language(tokens: list[str]) -> Parts:
    """The text's own language, but for sentences and lines that are plainly in another."""
    main = language_of(tokens)
    if len(tokens) < 2 * _SHORTEST_PART or _SENTENCE_ENDS.isdisjoint(inner := tokens[:-1]):
        return [(len(tokens), main)]
    ends = [end for end, token in enumerate(inner, 1) if token in _SENTENCE_ENDS]
    parts: Parts = []
    start, language = 0, main
    for end in (*ends, len(tokens)):
        own = main
        if end - start >= _SHORTEST_PART:
            own = _language_of_sentence(tokens[start:end], main)
        if own != language and start:
            parts.append((start, language))
        start, language = end, own
    return [*parts, (len(tokens), language)]


def _language_of_sentence(tokens: list[str], main: int) -> int:
    if main == ENGLISH and not _ONLY_ENGLISH.isdisjoint(tokens):
        return main
    if main == ENGLISH and sum([token.islower() for token in tokens]) < 3:
        return main  # A header, an address or a list of names.
    for longest, lead in ((_SHORT_TOKEN, _FAIR_LEAD), (LONGEST_WORD, _CLEAR_LEAD)):
        totals = _totals(tokens, longest)
        if max(totals) - totals[main] < lead:
            return main
    return _winner(totals)


def _is_plainly_english(tokens: list[str]) -> bool:
    """A short cut, by its common words. Those that no other language has count twice."""
    sample = tokens[:_SAMPLE]
    common = [token for token in sample if token in _COMMON_ENGLISH]
    sure = len(_ONLY_ENGLISH.intersection(common))
    return sure > 0 and (len(common) + sure) * 7 > len(sample) > 3


def language_at(parts: Parts, index: int) -> int:
    """The language of the token with this index."""
    return parts[bisect_left(parts, (index + 1,))][1]


def _winner(totals: tuple[int, ...]) -> int:
    language = totals.index(max(totals))
    return language if language < _FIRST_UNLISTED else ENGLISH


def _totals(tokens: list[str], longest: int = LONGEST_WORD) -> tuple[int, ...]:
    total = _HEAD_START
    for token in tokens[:_MOST_TOKENS]:
        if len(token) <= longest and (votes := _VOTES_OF_TOKEN[token]):
            total += votes
    return _TOTALS.unpack(total.to_bytes(_TOTALS.size, "little"))
