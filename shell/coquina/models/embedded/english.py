"""Telling English from other languages and from gibberish, which the encoder cannot read."""

import re
from collections.abc import Mapping, Set

_ADDRESS = re.compile(r"@|://|^www\.")
_WORD = re.compile(r"(?<![\w'’])[^\W\d_]{2,}(?!\w)")

# Words that any English sentence is full of, less those that neighbouring languages share.
_ENGLISH_WORDS = (
    "the and you your my it this that with from have has had not what why how when where which "
    "can could would should does did are were been be to of for please there they but about "
    "get got our she his its if any some at"
)
# The reverse: frequent in a language written in Latin letters, and rare in English.
_FOREIGN_WORDS = (
    "el la los las una que por para con mi del es está pero cómo qué "  # Spanish
    "le les des une est je pas mon ma et de du pour vous ne sur avec qui ce "  # French
    "der das und ist ich nicht ein eine mein meine mit wie auf zu sie wurde "  # German
    "il di che non mia mio sono della ho un "  # Italian
    "não uma meu minha em da foi "  # Portuguese
    "het een ik niet mijn en voor dat "  # Dutch
    "og jeg ikke det er på att och jag inte "  # Scandinavian
    "nie się jest bir ve saya yang tidak"  # Polish, Turkish, Indonesian
)
_ENGLISH = frozenset(_ENGLISH_WORDS.split())
_FOREIGN = frozenset(_FOREIGN_WORDS.split())


def words_of(text: str) -> list[str]:
    """The text's words in lower case, without addresses, numbers and codes."""
    pieces = (piece for piece in text.lower().split() if not _ADDRESS.search(piece))
    return _WORD.findall(" ".join(pieces))


def is_english(text: str, vocabulary: Mapping[str, int], taught: Set[str]) -> bool:
    """Judge by how many words the encoder knows whole. `taught` words are the task's jargon."""
    words = words_of(text)
    if not words:
        return False
    english = sum(word in _ENGLISH for word in words)
    foreign = sum(word in _FOREIGN for word in words)
    known = sum(
        word.isascii() and word not in _FOREIGN and (word in vocabulary or word in taught)
        for word in words
    )
    if foreign > english:
        return known >= 0.75 * len(words)
    # English grammar excuses more names and typing slips.
    return known + english - foreign >= 0.5 * len(words)
