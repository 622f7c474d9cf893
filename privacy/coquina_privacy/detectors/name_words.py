"""Whether a word is part of a name, from the tagger's score for it and what kind of word it is.

The bars say how sure it must be to call a word a name, in log-odds. A miss is a leak and a false
alarm only a placeholder, so they are low. They rise for words that a classification may depend on.
"""

from collections.abc import Iterator
from functools import lru_cache

from coquina_privacy.detectors.word_kinds import (
    is_compound_noun,
    is_exclamation,
    is_file_extension,
    is_identifier,
    is_in_error_code,
    is_in_plain_heading,
    is_ordinary,
    is_prefixed_word,
    is_typing_slip,
    names_a_town,
)
from coquina_privacy.everyday import FUNCTION_WORDS
from coquina_privacy.patterns import UNSPACED, LazyPattern, word_set
from coquina_privacy.tagger.features import LONGEST_WORD, key_of
from coquina_privacy.tagger.lexicon import UNLISTED, Entry, shipped_lexicon, word_list
from coquina_privacy.tagger.usage import LANGUAGES, Usage, shipped_usage

FAINT = -8.0
_DIM = -7.3
WEAK = -6.5
_SLIGHT = -5.7
_FAIR = -4.7
_GOOD = -2.0
EVEN = -0.5
SURE = 0.5
STRONG = 2.0
_UNCASED_EXTRA = 0.5
_NEVER = float("inf")
# Outside English: for a word that may be a name, one that nothing lists, and an everyday one.
_LIKELY, _UNKNOWN, _EVERYDAY, _PLACE = -3.5, -1.0, 0.0, 1.0
# How far the first two fall in a text of more tokens than this, and as far again for a capital.
_LENIENCE, _SHORT_TEXT = 2.0, 14
FOREIGN_FLOOR = _LIKELY - 2 * _LENIENCE
GERMAN, TURKISH = LANGUAGES.index("de"), LANGUAGES.index("tr")

# A token of these scripts is a whole clause.
_UNSPACED = LazyPattern(f"[{UNSPACED}]")
_FIRST_UNSPACED = "\u0e00"
_EXCEPTION_ENDINGS = ("Error", "Exception", "Warning")
_SENTENCE_ENDS = ("", ".", "!", "?", ":")
_OBJECTS = frozenset(
    ("i", "you", "we", "it", "they", "me", "us", "them", "this", "that", "the", "my", "your", "our")
)
_SPEECH = frozenset(
    f" {verb}"
    for verb in word_set("""
    sagte sagt erklärte betonte meinte forderte kritisierte warnte widersprach schrieb nannte
    kündigte verwies ergänzte berichtete bestätigte
    """)
)
# Forms of address that are names or words in English.
_FOREIGN_TITLES = word_set("m pan pana panu panem panią paní don doña dottor doutor heer bay")
_RELATIONS = word_set("""
    wife husband partner boyfriend girlfriend fiance fiancee son daughter brother sister cousin
    aunt uncle niece nephew grandson granddaughter friend colleague coworker roommate neighbour
    neighbor boss
""")


def is_name(tokens: list[str], index: int, odds: float, *, is_cased: bool) -> bool:
    """Whether a token of English is part of a name. `is_cased`: the text uses both cases."""
    word = tokens[index].lstrip()
    if len(word) > LONGEST_WORD or not word[:1].isalpha():
        return False
    if word.lower() in word_list("name_slot_words"):
        return shipped_lexicon()[key_of(word)].is_listed_name and follows_title(tokens, index)
    opens_sentence = index == 0 or tokens[index - 1].strip()[:1] in _SENTENCE_ENDS
    if odds <= _bar(word, is_cased, opens_sentence):
        return is_introduced(tokens, index, word)
    # The score of a word that stands alone, such as a key or a category, says little.
    is_doubtful = odds < (_GOOD if len(tokens) > 1 or not word.islower() else STRONG)
    if is_file_extension(tokens, index) or (is_doubtful and is_in_plain_heading(tokens, index)):
        return False
    if odds < _GOOD and _is_rare_word(word):
        return False
    if odds > STRONG:
        return True
    if odds < STRONG and names_a_town(tokens, index, is_doubtful=odds < SURE):
        return False
    following = tokens[index + 1 : index + 3]
    if odds < STRONG and "_" in tokens[max(0, index - 1) : index + 2]:
        if is_in_error_code(tokens, index):
            return False
        if odds < EVEN:
            return not is_ordinary(shipped_lexicon()[key_of(word)])  # Part of an identifier.
    if not following:
        return True
    if word.isupper() and "".join(following).lstrip("-_")[:1].isdigit():
        return False  # An error code or a part number.
    if opens_sentence and following[0].strip().lower() in _OBJECTS:
        entry = shipped_lexicon()[key_of(word)]
        is_verb = entry.is_everyday_word and (entry.english_casing <= 6 or odds < EVEN)
        return not is_verb  # "Mark it urgent."
    return True


def follows_title(tokens: list[str], index: int, more: frozenset[str] = frozenset()) -> bool:
    before = "".join(tokens[max(0, index - 2) : index]).rstrip(".").lower().split()
    return bool(before) and (before[-1] in word_list("titles") or before[-1] in more)


def is_introduced(tokens: list[str], index: int, word: str) -> bool:
    """Whether a first name stands where one is due: "my wife april", "this is will from"."""
    before = tokens[index - 1].lstrip().lower() if index > 1 else ""
    if before in _RELATIONS:
        is_due = word.lower() not in FUNCTION_WORDS
        is_due = is_due and tokens[index - 2].lstrip().lower() in ("my", "our", "his", "her")
    elif before == "is":
        following = "".join(tokens[index + 1 : index + 2]).lower()
        is_due = tokens[index - 2].lstrip().lower() == "this" and following == " from"
    else:
        return False
    is_due = is_due and word.lower() not in word_list("name_slot_words")
    return is_due and shipped_lexicon()[key_of(word)].first_name > 1


def is_foreign_name(
    tokens: list[str], index: int, odds: float, language: int, *, is_cased: bool
) -> bool:
    """The same outside English, where the network's own word counts for more."""
    word = tokens[index].lstrip()
    is_ending = index > 1 and tokens[index - 1] in ("'", "’") and len(tokens[index - 2].strip()) > 1
    if is_ending and language == TURKISH:
        return False  # A case ending, unlike the Connor of O'Connor.
    if word in ("d", "l") and tokens[index + 1 : index + 2] in (["'"], ["’"]):
        return False  # As in d'Antoine.
    # Only in a short text does one word decide the label, so a long one has lower bars.
    is_lenient = len(tokens) > _SHORT_TEXT and not (is_cased and word.islower())
    bar = _foreign_bar(word, language, is_lenient)
    if bar != _NEVER and word.istitle() and follows_title(tokens, index, _FOREIGN_TITLES):
        bar = min(bar, _LIKELY)
    if odds <= bar:
        return False
    is_technical = "_" in tokens[max(0, index - 1) : index + 2] and is_in_error_code(tokens, index)
    return not is_file_extension(tokens, index) and not (is_technical and odds < STRONG)


def speakers(tokens: list[str]) -> Iterator[int]:
    """The rare words with no article that are quoted in German, where nouns hide the names."""
    for index in range(len(tokens) - 1) if not _SPEECH.isdisjoint(tokens) else ():
        word = tokens[index].lstrip()
        opens_clause = index == 0 or not tokens[index - 1].strip().isalpha()
        if opens_clause and word.istitle() and tokens[index + 1] in _SPEECH:
            usage = shipped_usage().listed(key_of(word), GERMAN)
            if usage.frequency < 9 and not usage.dictionary:
                yield index


@lru_cache(maxsize=10_000)
def _foreign_bar(word: str, language: int, is_lenient: bool) -> float:
    usage = shipped_usage().listed(key_of(word), language)
    bar = _bar_by_usage(word, usage, language)
    if not is_lenient:
        return bar
    is_german_noun = language == GERMAN and usage.dictionary and usage.like_name < 6
    has_capital = word.istitle() and not is_german_noun
    if bar <= _UNKNOWN:
        return bar - _LENIENCE * (1 + has_capital)
    return bar - _LENIENCE * (has_capital and usage.name > 0)


def _bar_by_usage(word: str, usage: Usage, language: int) -> float:
    if _bar(word, True, False) == _NEVER:
        return _NEVER
    key = key_of(word)
    entry = shipped_lexicon()[key]
    if key in word_list("products") or key in word_list("seldom_names") or is_identifier(word):
        return _UNKNOWN if usage.name & 1 and usage.like_name > 5 else _EVERYDAY
    if word.lower() == word.title():
        return _bar(word, False, False)
    if usage.town and not usage.name & 1 and usage.like_name < 7:
        return _PLACE
    is_lower_case = 0 < usage.casing <= 3 if usage.casing else usage.dictionary == 1
    is_common = usage.frequency > 8 and usage.dictionary & 1 and usage.casing < 5
    if language == GERMAN and usage.dictionary:
        is_common = is_common or usage.like_name <= (5 if usage.frequency > 9 else 2)
    if is_common or ((is_lower_case or usage.frequency > 10) and not usage.name & 1):
        return _EVERYDAY
    is_listed = usage.name or entry.first_name > 1 or entry.surname > 1
    is_proper_noun = word.istitle() and usage.casing > 5 and not usage.dictionary
    is_like_name = usage.like_name in (6, 7) or (is_proper_noun and usage.like_name > 3)
    return _LIKELY if (is_listed or is_like_name) and not is_lower_case else _UNKNOWN


@lru_cache(maxsize=10_000)
def _is_rare_word(word: str) -> bool:
    """Whether it is likelier a compound, a cry or a slip of the finger than a name."""
    key = key_of(word)
    entry = shipped_lexicon()[key]
    if entry.is_listed_name:
        return False
    if is_exclamation(key) or is_prefixed_word(key) or (word.islower() and is_typing_slip(word)):
        return True
    return entry.english < 3 and is_compound_noun(key)


def completes_name(token: str, odds: float, *, beside: str, is_after: bool) -> bool:
    """Whether a word belongs to the sure name beside it, as in Dana Visa or dana kraft."""
    word = token.lstrip()
    if len(word) > LONGEST_WORD or _bar(word, True, False) == _NEVER:
        return False
    entry = shipped_lexicon()[key_of(word)]
    if word.lower() in word_list("name_slot_words"):
        return entry.is_listed_name and odds > WEAK if is_after else odds > EVEN
    if word.istitle():
        return odds > (WEAK if entry.is_listed_name else _FAIR)
    is_function_word = max(entry.english, entry.foreign) >= 11
    return beside.islower() and entry.is_listed_name and not is_function_word and odds > _SLIGHT


def is_listed_part(token: str, odds: float) -> bool:
    """Whether a common word belongs to the doubtful name beside it, as in Nguyễn Văn An."""
    word = token.lstrip()
    entry = shipped_lexicon()[key_of(word)]
    return odds > _FAIR and word.istitle() and entry.is_listed_name and entry.english_casing > 6


def is_surname(token: str, odds: float, *, first_name: str, language: int) -> bool:
    """Whether a word follows a first name as a surname would, as in Paulo Portas."""
    word = token.removeprefix(" ")
    if odds <= _GOOD or word == token or _bar(word[:LONGEST_WORD], True, False) == _NEVER:
        return False
    is_uncommon = shipped_usage().listed(key_of(word), language).frequency < 9
    return word.istitle() or (first_name.islower() and is_uncommon and odds > _UNKNOWN)


@lru_cache(maxsize=10_000)
def _bar(word: str, is_cased: bool, opens_sentence: bool) -> float:
    if not word[:1].isalpha() or (word >= _FIRST_UNSPACED and _UNSPACED.regex.match(word)):
        return _NEVER
    key = key_of(word)
    if key in word_list("titles") or word.endswith(_EXCEPTION_ENDINGS):
        return _NEVER
    if key in word_list("products") or is_identifier(word):
        return EVEN
    entry = shipped_lexicon()[key]
    if key in word_list("seldom_names") or (is_cased and word in word_list("seldom_names")):
        return _GOOD if entry.first_name > 2 else EVEN
    if word.lower() == word.title():  # A script without capitals.
        return EVEN if not entry.is_listed_name else _GOOD if entry.foreign >= 8 else _FAIR
    is_frequent = entry.english >= 9 or (opens_sentence and entry.foreign >= 11)
    is_common = is_frequent and entry.first_name < 2 and entry.surname < 3
    if len(word) == 1 or (is_common and (opens_sentence or not word.istitle())):
        return _GOOD
    if is_cased:
        return _bar_by_case(word, entry, opens_sentence)
    is_unlike_a_name = not entry.first_name and 0 < entry.like_surname <= 3
    if is_unlike_a_name and entry.english >= 7 and entry.is_usually_lower_case:
        return _GOOD
    # Without capitals to go by, far more words come near the bar.
    return _UNCASED_EXTRA + (
        _FAIR if is_ordinary(entry) else WEAK if entry != UNLISTED else _SLIGHT
    )


def _bar_by_case(word: str, entry: Entry, opens_sentence: bool) -> float:
    is_word, is_first_name = is_ordinary(entry), entry.first_name > 1
    if word.isupper() and not entry.is_listed_name:
        return _FAIR if len(word) <= 3 and word.isascii() else _GOOD
    if word.islower() or (word.isupper() and len(word) <= 4):
        if is_word and 0 < entry.english_casing <= 2 and entry.first_name <= 3:
            return EVEN  # One who writes capitals would give Hung one.
        if is_word:
            return _FAIR if is_first_name and max(entry.english, entry.foreign) < 11 else _GOOD
        return WEAK if is_first_name else _SLIGHT
    is_foreign = entry.foreign - entry.english >= 4 and not entry.is_listed_name
    if is_foreign and len(word) > 5:
        return _FAIR if opens_sentence else WEAK
    if entry.english >= 9 and 0 < entry.english_casing <= 3 and not entry.is_listed_name:
        return _FAIR  # Menus and headings give capitals to plain words.
    if opens_sentence and is_word:
        return _SLIGHT if entry.is_listed_name else _FAIR
    if opens_sentence and entry == UNLISTED:
        return WEAK
    return WEAK if is_word else FAINT if word.istitle() or word.isupper() else _DIM
