"""The language of each part of a text, from how common its words are in each."""

from bisect import bisect_left
from struct import Struct

from coquina_privacy.tagger.features import LONGEST_WORD, key_of
from coquina_privacy.tagger.lexicon import shipped_lexicon
from coquina_privacy.tagger.usage import ENGLISH, LANGUAGES, clues_of, language_and_frequency, shipped_usage

# The parts of a text, in order: the index after each one's last token, and its language.
Parts = list[tuple[int, int]]

# A word's votes for all the languages are one integer, two bytes each, so that one sum adds them.
_TOTALS = Struct(f"<{len(LANGUAGES)}H")
_MOST_TOKENS = 500
# Lists end at different depths, so a word as rare as this counts as one that is missing.
_RARE = 3
_VOTES = [
    max(frequency - _RARE, 0) << 16 * language
    for language in range(len(LANGUAGES))
    for frequency in range(16)
]
# A tie goes to the earlier language, and a near tie to English.
_HEAD_START = 3 << 16 * ENGLISH
# What a sentence needs to differ from its text, as a quoted reply or a pasted error does.
_SHORTEST_PART, _CLEAR_LEAD = 4, 18
_CACHED_TOKENS = 60_000


class _Votes(dict[str, int]):
    def __missing__(self, token: str) -> int:
        if len(token) > LONGEST_WORD:
            return 0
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
    table = shipped_usage()
    rows = table.rows(key)
    is_unknown = not rows and entry.english < 5 and word[1:].islower()
    if is_unknown or not key.isascii():
        rows = [*rows, *(row for clue in clues_of(key) for row in table.rows(clue))]
    return sum([_VOTES[language_and_frequency(row)] for row in rows], _VOTES[min(entry.english, 15)])


_votes_of = _Votes().__getitem__


def language_of(tokens: list[str]) -> int:
    """The number of the language that most of a text is in."""
    totals = _totals(tokens)
    return totals.index(max(totals))


def parts_by_language(tokens: list[str]) -> Parts:
    """The text's own language, but for sentences and lines that are plainly in another."""
    main = language_of(tokens)
    if len(tokens) < 4 * _SHORTEST_PART:
        return [(len(tokens), main)]
    ends = [index for index, token in enumerate(tokens, 1) if token in ".?!" or "\n" in token]
    parts: Parts = []
    start = 0
    for end in (*ends, len(tokens)):
        language = main
        if _SHORTEST_PART <= end - start < len(tokens):
            totals = _totals(tokens[start:end])
            if (best := max(totals)) - totals[main] >= _CLEAR_LEAD:
                language = totals.index(best)
        if parts and (parts[-1][1] == language or start == end):
            language = parts.pop()[1]
        parts.append((end, language))
        start = end
    return parts


def language_at(parts: Parts, index: int) -> int:
    """The language of the token with this index."""
    return parts[bisect_left(parts, (index + 1,))][1]


def _totals(tokens: list[str]) -> tuple[int, ...]:
    votes = sum(map(_votes_of, tokens[:_MOST_TOKENS]), _HEAD_START)
    return _TOTALS.unpack(votes.to_bytes(_TOTALS.size, "little"))
