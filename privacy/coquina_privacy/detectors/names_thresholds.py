"""How sure the tagger must be to call a word a name, in log-odds.

A miss is a leak and a false alarm only a placeholder, so the bar is low. It rises for words
that a classification may depend on.
"""

from functools import lru_cache

from coquina_privacy.detectors.word_kinds import (
    follows_german_article,
    is_compound_noun,
    is_everyday_german_noun,
    is_exclamation,
    is_file_extension,
    is_german_noun,
    is_identifier,
    is_in_error_code,
    is_in_plain_heading,
    is_ordinary,
    is_prefixed_word,
    is_typing_slip,
    opens_a_foreign_sentence,
)
from coquina_privacy.everyday import FUNCTION_WORDS
from coquina_privacy.patterns import UNSPACED, LazyPattern, word_set
from coquina_privacy.tagger.lexicon import UNLISTED, Entry, shipped_lexicon, word_list
from coquina_privacy.tagger.tokens import LONGEST_WORD, key_of

FAINT = -7.8
_DIM = -7.0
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
_RELATIONS = word_set("""
    wife husband partner boyfriend girlfriend fiance fiancee son daughter brother sister cousin
    aunt uncle niece nephew grandson granddaughter friend colleague coworker roommate neighbour
    neighbor boss
""")


def is_name(tokens: list[str], index: int, odds: float, *, is_cased: bool) -> bool:
    """Whether the token is a word of a name. `is_cased` says that the text uses both cases."""
    word = tokens[index].lstrip()
    if len(word) > LONGEST_WORD or not word[:1].isalpha():
        return False
    if word.lower() in word_list("name_slot_words"):
        return shipped_lexicon()[key_of(word)].is_listed_name and _follows_title(tokens, index)
    opens_sentence = index == 0 or tokens[index - 1].strip()[:1] in _SENTENCE_ENDS
    # Only a capital brings the bar lower than this, which spares most look-ups.
    if (odds <= _WEAK and word.islower()) or odds <= _bar(word, is_cased, opens_sentence):
        return _is_introduced(tokens, index, word) or _speaks(tokens, index, word)
    if is_file_extension(tokens, index) or (odds < _GOOD and is_in_plain_heading(tokens, index)):
        return False
    if odds < _GOOD and _is_rare_word(word) and not _speaks(tokens, index, word):
        return False
    if odds < _EVEN and word.istitle() and follows_german_article(tokens, index):
        return False
    following = tokens[index + 1 : index + 3]
    if word.istitle() and is_everyday_german_noun(tokens, index):
        return False
    if odds < _STRONG and opens_sentence and opens_a_foreign_sentence(word, following):
        return False
    if odds < _STRONG and "_" in tokens[max(0, index - 1) : index + 2]:
        if is_in_error_code(tokens, index):
            return False
        if odds < _EVEN:
            return not is_ordinary(shipped_lexicon()[key_of(word)])  # Part of an identifier.
    if odds > _STRONG or not following:
        return True
    if word.isupper() and "".join(following).lstrip("-_")[:1].isdigit():
        return False  # An error code or a part number.
    if opens_sentence and following[0].strip().lower() in _OBJECTS:
        entry = shipped_lexicon()[key_of(word)]
        is_verb = entry.is_everyday_word and (entry.english_casing <= 6 or odds < _EVEN)
        return not is_verb  # "Mark it urgent."
    return True


def _follows_title(tokens: list[str], index: int) -> bool:
    before = "".join(tokens[max(0, index - 2) : index]).rstrip(".").lower().split()
    return bool(before) and before[-1] in word_list("titles")


def _is_introduced(tokens: list[str], index: int, word: str) -> bool:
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
    return is_due and shipped_lexicon()[key_of(word)].first_name > 1


def _speaks(tokens: list[str], index: int, word: str) -> bool:
    """Whether a rare word with no article is quoted in German, where nouns hide the names."""
    if not word.istitle() or _SPEECH.isdisjoint(tokens[index + 1 : index + 2]):
        return False
    opens_clause = index == 0 or not tokens[index - 1].strip().isalpha()
    return opens_clause and shipped_lexicon()[key_of(word)].foreign < 8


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
        return entry.is_listed_name and odds > _WEAK if is_after else odds > _EVEN
    if word.istitle():
        return odds > (_WEAK if entry.is_listed_name else _FAIR)
    is_function_word = max(entry.english, entry.foreign) >= 11
    return beside.islower() and entry.is_listed_name and not is_function_word and odds > _SLIGHT


def is_listed_part(token: str, odds: float) -> bool:
    """Whether a common word belongs to the doubtful name beside it, as in Nguyễn Văn An."""
    word = token.lstrip()
    entry = shipped_lexicon()[key_of(word)]
    return odds > _FAIR and word.istitle() and entry.is_listed_name and entry.english_casing > 6


@lru_cache(maxsize=10_000)
def _bar(word: str, is_cased: bool, opens_sentence: bool) -> float:
    if not word[:1].isalpha() or (not word.isascii() and _UNSPACED.regex.match(word)):
        return _NEVER
    key = key_of(word)
    if key in word_list("titles") or word.endswith(_EXCEPTION_ENDINGS):
        return _NEVER
    if key in word_list("products") or is_identifier(word):
        return _EVEN
    entry = shipped_lexicon()[key]
    if key in word_list("seldom_names") or (is_cased and word in word_list("seldom_names")):
        return _GOOD if entry.first_name > 2 else _EVEN
    if word.lower() == word.title():  # A script without capitals.
        return _EVEN if not entry.is_listed_name else _GOOD if entry.foreign >= 8 else _FAIR
    is_frequent = entry.english >= 9 or (opens_sentence and entry.foreign >= 11)
    is_common = is_frequent and entry.first_name < 2 and entry.surname < 3
    if len(word) == 1 or (is_common and (opens_sentence or not word.istitle())):
        return _GOOD
    if is_cased:
        return _bar_by_case(word, entry, opens_sentence)
    # Without capitals to go by, far more words come near the bar.
    return _UNCASED_EXTRA + (
        _FAIR if is_ordinary(entry) else _WEAK if entry != UNLISTED else _SLIGHT
    )


def _bar_by_case(word: str, entry: Entry, opens_sentence: bool) -> float:
    is_word, is_first_name = is_ordinary(entry), entry.first_name > 1
    if word.isupper() and not entry.is_listed_name:
        return _FAIR if len(word) <= 3 and word.isascii() else _GOOD
    if word.islower() or (word.isupper() and len(word) <= 4):
        if is_word:
            return _FAIR if is_first_name and max(entry.english, entry.foreign) < 11 else _GOOD
        return _WEAK if is_first_name else _SLIGHT
    is_foreign = entry.foreign - entry.english >= 4 and not entry.is_listed_name
    if is_foreign and len(word) > 5:
        # Only German gives its nouns a capital within a sentence.
        return _FAIR if opens_sentence or is_german_noun(entry) else _WEAK
    if entry.english >= 9 and 0 < entry.english_casing <= 3 and not entry.is_listed_name:
        return _FAIR  # Menus and headings give capitals to plain words.
    if opens_sentence and is_word:
        return _SLIGHT if entry.is_listed_name else _FAIR
    if opens_sentence and entry == UNLISTED:
        return _WEAK
    return _WEAK if is_word else FAINT if word.istitle() or word.isupper() else _DIM
