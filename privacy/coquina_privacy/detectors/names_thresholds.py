"""How sure the tagger must be to call a word a name, in log-odds.

A miss is a leak and a false alarm only a placeholder, so the bar is low. It rises for words
that a classification may depend on.
"""

from functools import lru_cache

from coquina_privacy.patterns import UNSPACED, LazyPattern
from coquina_privacy.tagger.lexicon import UNLISTED, Entry, shipped_lexicon, word_list
from coquina_privacy.tagger.tokens import LONGEST_WORD, key_of

FAINT = -7.8
_WEAK = -6.3
_SLIGHT = -5.3
_FAIR = -4.3
_GOOD = -2.0
_EVEN = -0.5
_STRONG = 2.0
_UNCASED_EXTRA = 0.5
_NEVER = float("inf")

# A token of these scripts is a whole clause.
_UNSPACED = LazyPattern(f"[{UNSPACED}]")
_HUMP = LazyPattern(r"[A-Z]?[a-z]+|[A-Z]{3,}(?![a-z])")
_SENTENCE_ENDS = ("", ".", "!", "?", ":")
_OBJECTS = frozenset(
    ("i", "you", "we", "it", "they", "me", "us", "them", "this", "that", "the", "my", "your", "our")
)


def is_name(tokens: list[str], index: int, odds: float, *, is_cased: bool) -> bool:
    """Whether the token is a word of a name. `is_cased` says that the text uses both cases."""
    word = tokens[index].lstrip()
    opens_sentence = index == 0 or tokens[index - 1].strip()[:1] in _SENTENCE_ENDS
    if len(word) > LONGEST_WORD or odds <= _bar(word, is_cased, opens_sentence):
        return False
    if odds < _GOOD and word.islower() and _is_typing_slip(word):
        return False
    following = tokens[index + 1 : index + 3]
    if odds < _EVEN and "_" in tokens[max(0, index - 1) : index + 2]:
        return not _is_ordinary(shipped_lexicon()[key_of(word)])  # Part of an identifier.
    if odds > _STRONG or not following:
        return True
    if word.isupper() and "".join(following).lstrip("-_")[:1].isdigit():
        return False  # An error code or a part number.
    if opens_sentence and following[0].strip().lower() in _OBJECTS:
        return not shipped_lexicon()[key_of(word)].is_everyday_word  # "Mark it urgent."
    return True


def completes_name(token: str, odds: float, *, beside: str) -> bool:
    """Whether a word belongs to the sure name beside it, as in Dana Visa or dana kraft."""
    word = token.lstrip()
    if len(word) > LONGEST_WORD or _bar(word, True, False) == _NEVER:
        return False
    entry = shipped_lexicon()[key_of(word)]
    if word.istitle():
        return odds > (_WEAK if entry.is_listed_name else _FAIR)
    is_function_word = max(entry.english, entry.foreign) >= 11
    return beside.islower() and entry.is_listed_name and not is_function_word and odds > _SLIGHT


@lru_cache(maxsize=10_000)
def _bar(word: str, is_cased: bool, opens_sentence: bool) -> float:
    if not word[:1].isalpha() or (not word.isascii() and _UNSPACED.regex.match(word)):
        return _NEVER
    key = key_of(word)
    if key in word_list("titles"):
        return _NEVER
    if key in word_list("products") or _is_identifier(word):
        return _EVEN
    entry = shipped_lexicon()[key]
    if key in word_list("seldom_names"):
        return _GOOD if entry.first_name > 2 else _EVEN
    if word.lower() == word.title():  # A script without capitals.
        return _EVEN if not entry.is_listed_name else _GOOD if entry.foreign >= 8 else _FAIR
    is_common = entry.english >= 9 and entry.first_name < 2 and entry.surname < 3
    if len(word) == 1 or (is_common and (opens_sentence or not word.istitle())):
        return _GOOD
    if is_cased:
        return _bar_by_case(word, entry, opens_sentence)
    # Without capitals to go by, far more words come near the bar.
    return _UNCASED_EXTRA + (
        _FAIR if _is_ordinary(entry) else _WEAK if entry != UNLISTED else _SLIGHT
    )


def _bar_by_case(word: str, entry: Entry, opens_sentence: bool) -> float:
    is_ordinary, is_first_name = _is_ordinary(entry), entry.first_name > 1
    if word.isupper() and not entry.is_listed_name:
        return _FAIR if len(word) <= 3 and word.isascii() else _GOOD
    if word.islower() or (word.isupper() and len(word) <= 4):
        if is_ordinary:
            return _FAIR if is_first_name and max(entry.english, entry.foreign) < 11 else _GOOD
        return _WEAK if is_first_name else _SLIGHT if entry != UNLISTED else _FAIR
    is_foreign = entry.foreign - entry.english >= 4 and not entry.is_listed_name
    if is_foreign and len(word) > 5:
        return _FAIR
    if opens_sentence and is_ordinary:
        return _SLIGHT if entry.is_listed_name else _FAIR
    if opens_sentence and entry == UNLISTED:
        return _WEAK
    return _WEAK if is_ordinary else FAINT


def _is_typing_slip(word: str) -> bool:
    """Whether an unlisted word is one letter away from a common English word."""
    lexicon = shipped_lexicon()
    if not 6 <= len(word) <= 12 or not word.isascii() or lexicon[word].is_listed_name:
        return False
    if lexicon[word].english > 3:
        return False
    for at in range(1, len(word)):
        head, tail = word[:at], word[at:]
        endings = (tail[1:], tail[1::-1] + tail[2:], *(add + tail for add in f"aeir{tail[0]}"))
        for ending in endings:
            entry = lexicon[head + ending]
            if entry.english >= 6 and entry.english_casing <= 5:
                return True
    return False


def _is_identifier(word: str) -> bool:
    """Whether it is like getUserById: words run together, none of them plainly a name."""
    parts = _HUMP.regex.findall(word)
    entries = (shipped_lexicon()[part.lower()] for part in parts if part[2:].islower())
    return len(parts) > 1 and word.isascii() and all(map(_is_ordinary, entries))


def _is_ordinary(entry: Entry) -> bool:
    """Whether it is a dictionary word of English or of another language."""
    if entry.english >= 4 and 0 < entry.english_casing <= 4:
        return True
    is_native = entry.foreign - entry.english >= 4 and entry.foreign >= 6
    return entry.is_everyday_word or (is_native and not entry.is_listed_name)
