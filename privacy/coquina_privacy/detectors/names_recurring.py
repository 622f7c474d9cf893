"""Find the words of a sure name again where the context gives them no support."""

from collections.abc import Iterator

from coquina_privacy.tagger.lexicon import shipped_lexicon, word_list
from coquina_privacy.tagger.tokens import LONGEST_WORD, key_of

_SHORTEST_IN_USER_NAME = 4


def distinctive_words(tokens: list[str], sure: list[int]) -> Iterator[int]:
    """Those of the sure tokens that are a name wherever they stand, in any letter case."""
    for index in sure:
        key = key_of(tokens[index].lstrip())
        is_word = shipped_lexicon()[key].is_everyday_word or key in word_list("particles")
        if len(key) > 2 and not is_word:
            yield index


def recurrences(tokens: list[str], sure: list[int]) -> list[int]:
    """The tokens that repeat a sure word, alone or inside a user name such as dwhitlock."""
    if not sure:
        return []
    keys = {key_of(tokens[index].lstrip()) for index in distinctive_words(tokens, sure)}
    # The Baker of Rose Baker recurs only with its capital.
    words = {tokens[index].lstrip() for index in sure}
    capitalised = {word for word in words if len(word) > 2 and word.istitle()}
    stems = {key for key in keys if len(key) >= _SHORTEST_IN_USER_NAME}
    heads = {stem[:_SHORTEST_IN_USER_NAME] for stem in stems}
    tails = {stem[-_SHORTEST_IN_USER_NAME:] for stem in stems}
    found = set()
    for token in set(tokens):
        word = token.lstrip()
        key = word.lower() if word.isascii() else key_of(word)
        may_hold_stem = (
            key[:_SHORTEST_IN_USER_NAME] in heads or key[-_SHORTEST_IN_USER_NAME:] in tails
        )
        if key in keys or word in capitalised or (may_hold_stem and _is_user_name(key, stems)):
            found.add(token)
    return [index for index, token in enumerate(tokens) if token in found]


def _is_user_name(key: str, stems: set[str]) -> bool:
    if len(key) > LONGEST_WORD:
        return False
    entry = shipped_lexicon()[key]
    if max(entry.english, entry.foreign) >= 5 and entry.english_casing < 6:
        return False
    return any(key[:cut] in stems or key[cut:] in stems for cut in range(1, len(key)))
