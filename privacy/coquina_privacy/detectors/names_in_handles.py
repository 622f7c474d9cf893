"""Find the words of a sure name again inside user names, such as the dwhitlock of Whitlock.

The session's memory finds them where they stand alone.
"""

from collections.abc import Iterator

from coquina_privacy.tagger.lexicon import shipped_lexicon
from coquina_privacy.tagger.tokens import LONGEST_WORD, key_of

_SHORTEST = 4


def find_in_handles(tokens: list[str], sure: list[int]) -> Iterator[int]:
    """The index of each rare word that starts or ends with one of the sure tokens."""
    keys = {key_of(tokens[index].lstrip()) for index in sure}
    lexicon = shipped_lexicon()
    stems = {key for key in keys if len(key) >= _SHORTEST and not lexicon[key].is_everyday_word}
    if not stems:
        return
    heads, tails = {stem[:_SHORTEST] for stem in stems}, {stem[-_SHORTEST:] for stem in stems}
    handles = {
        token
        for token in set(tokens)
        if len(token) > _SHORTEST + 1
        and ((word := token.lstrip().lower())[:_SHORTEST] in heads or word[-_SHORTEST:] in tails)
        and _holds(word, stems)
    }
    if handles:
        yield from (index for index, token in enumerate(tokens) if token in handles)


def _holds(word: str, stems: set[str]) -> bool:
    key = key_of(word)
    if len(word) > LONGEST_WORD or key in stems:
        return False
    entry = shipped_lexicon()[key]
    if max(entry.english, entry.foreign) >= 5 and entry.english_casing < 6:
        return False
    return any(key[:cut] in stems or key[cut:] in stems for cut in range(1, len(key)))
