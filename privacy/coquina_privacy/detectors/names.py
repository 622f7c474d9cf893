"""People's names and street addresses, from the tagger's scores for each token.

The bars say how sure it must be to call a word a name, in log-odds. A miss is a leak and a false
alarm only a placeholder, so they are low. They rise for words that a classification may depend on.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from coquina_privacy.detectors.addresses import before_trailing_words
from coquina_privacy.detectors.identifiers import find_emails
from coquina_privacy.detectors.names_east_asian import find_east_asian_names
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
    words_of_firm,
)
from coquina_privacy.everyday import FUNCTION_WORDS
from coquina_privacy.patterns import UNSPACED, LazyPattern, word_set
from coquina_privacy.spans import Span
from coquina_privacy.tagger.features import LONGEST_WORD, key_of, text_casing, tokenise
from coquina_privacy.tagger.languages import Parts, language_at, parts_by_language
from coquina_privacy.tagger.lexicon import UNLISTED, Entry, shipped_lexicon, word_list
from coquina_privacy.tagger.network import REACH, Network
from coquina_privacy.tagger.usage import ENGLISH, LANGUAGES, Usage, shipped_usage

_FAINT = -8.0
_DIM = -7.3
_WEAK = -6.5
_SLIGHT = -5.7
_FAIR = -4.7
_GOOD = -2.0
_EVEN = -0.5
_STRONG = 2.0
_UNCASED_EXTRA = 0.5
_NEVER = float("inf")
# Outside English: for a word that may be a name, one that nothing lists, and an everyday one.
_LIKELY, _UNKNOWN, _EVERYDAY, _PLACE = -3.5, -1.0, 0.0, 1.0
# How far the first two fall in a text of more tokens than this, and as far again for a capital.
_LENIENCE, _SHORT_TEXT = 2.0, 14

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
# Forms of address that are names or words in English.
_FOREIGN_TITLES = word_set("m pan pana panu panem panią paní don doña dottor doutor heer bay")
_RELATIONS = word_set("""
    wife husband partner boyfriend girlfriend fiance fiancee son daughter brother sister cousin
    aunt uncle niece nephew grandson granddaughter friend colleague coworker roommate neighbour
    neighbor boss
""")

_SHORTEST = 4

# Log-odds.
_SURE = 0.5
_ADDRESS_PART = -2.0
_ADDRESS = 0.5
_CLEAR_LEAD = 3.0

# Long texts are read in sections, with context on both sides, which bounds the memory.
_SECTION = 20_000
_MARGIN = 300

_GLUE = frozenset("-‐'’._")
_ADDRESS_MARKS = frozenset(",.-/#'’º°")
# They join a name's parts, and are everywhere in the languages that they come from.
_PREPOSITIONS = frozenset(("von", "der", "den", "de", "zu", "af", "av", "la", "le", "des", "das"))
_LONGEST_GAP = 3
_GERMAN, _TURKISH = LANGUAGES.index("de"), LANGUAGES.index("tr")
_FIRST_UNSPACED, _FIRST_EAST_ASIAN = "\u0e00", "\u3040"

# By token index: the log-odds of a name and of an address.
_Scores = dict[int, tuple[float, float]]


def _is_name(tokens: list[str], index: int, odds: float, *, is_cased: bool) -> bool:
    """Whether a token of English is part of a name. `is_cased`: the text uses both cases."""
    word = tokens[index].lstrip()
    if len(word) > LONGEST_WORD or not word[:1].isalpha():
        return False
    if word.lower() in word_list("name_slot_words"):
        return shipped_lexicon()[key_of(word)].is_listed_name and _follows_title(tokens, index)
    opens_sentence = index == 0 or tokens[index - 1].strip()[:1] in _SENTENCE_ENDS
    if odds <= _bar(word, is_cased, opens_sentence):
        return _is_introduced(tokens, index, word)
    # The score of a word that stands alone, such as a key or a category, says little.
    is_doubtful = odds < (_GOOD if len(tokens) > 1 or not word.islower() else _STRONG)
    if is_file_extension(tokens, index) or (is_doubtful and is_in_plain_heading(tokens, index)):
        return False
    if odds < _GOOD and _is_rare_word(word):
        return False
    if odds > _STRONG:
        return True
    if odds < _STRONG and names_a_town(tokens, index, is_doubtful=odds < _SURE):
        return False
    following = tokens[index + 1 : index + 3]
    if odds < _STRONG and "_" in tokens[max(0, index - 1) : index + 2]:
        if is_in_error_code(tokens, index):
            return False
        if odds < _EVEN:
            return not is_ordinary(shipped_lexicon()[key_of(word)])  # Part of an identifier.
    if not following:
        return True
    if word.isupper() and "".join(following).lstrip("-_")[:1].isdigit():
        return False  # An error code or a part number.
    if opens_sentence and following[0].strip().lower() in _OBJECTS:
        entry = shipped_lexicon()[key_of(word)]
        is_verb = entry.is_everyday_word and (entry.english_casing <= 6 or odds < _EVEN)
        return not is_verb  # "Mark it urgent."
    return True


def _follows_title(tokens: list[str], index: int, more: frozenset[str] = frozenset()) -> bool:
    before = "".join(tokens[max(0, index - 2) : index]).rstrip(".").lower().split()
    return bool(before) and (before[-1] in word_list("titles") or before[-1] in more)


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
    is_due = is_due and word.lower() not in word_list("name_slot_words")
    return is_due and shipped_lexicon()[key_of(word)].first_name > 1


def _is_foreign_name(
    tokens: list[str], index: int, odds: float, language: int, *, is_cased: bool
) -> bool:
    """The same outside English, where the network's own word counts for more."""
    word = tokens[index].lstrip()
    is_ending = index > 1 and tokens[index - 1] in ("'", "’") and len(tokens[index - 2].strip()) > 1
    if is_ending and language == _TURKISH:
        return False  # A case ending, unlike the Connor of O'Connor.
    if word in ("d", "l") and tokens[index + 1 : index + 2] in (["'"], ["’"]):
        return False  # As in d'Antoine.
    # Only in a short text does one word decide the label, so a long one has lower bars.
    is_lenient = len(tokens) > _SHORT_TEXT and not (is_cased and word.islower())
    bar = _foreign_bar(word, language, is_lenient)
    if bar != _NEVER and word.istitle() and _follows_title(tokens, index, _FOREIGN_TITLES):
        bar = min(bar, _LIKELY)
    if odds <= bar:
        return False
    is_technical = "_" in tokens[max(0, index - 1) : index + 2] and is_in_error_code(tokens, index)
    return not is_file_extension(tokens, index) and not (is_technical and odds < _STRONG)


def _speakers(tokens: list[str]) -> Iterator[int]:
    """The rare words with no article that are quoted in German, where nouns hide the names."""
    for index in range(len(tokens) - 1) if not _SPEECH.isdisjoint(tokens) else ():
        word = tokens[index].lstrip()
        opens_clause = index == 0 or not tokens[index - 1].strip().isalpha()
        if opens_clause and word.istitle() and tokens[index + 1] in _SPEECH:
            usage = shipped_usage().listed(key_of(word), _GERMAN)
            if usage.frequency < 9 and not usage.dictionary:
                yield index


@lru_cache(maxsize=10_000)
def _foreign_bar(word: str, language: int, is_lenient: bool) -> float:
    usage = shipped_usage().listed(key_of(word), language)
    bar = _bar_by_usage(word, usage, language)
    if not is_lenient:
        return bar
    is_german_noun = language == _GERMAN and usage.dictionary and usage.like_name < 6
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
    if language == _GERMAN and usage.dictionary:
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


def _completes_name(token: str, odds: float, *, beside: str, is_after: bool) -> bool:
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


def _is_listed_part(token: str, odds: float) -> bool:
    """Whether a common word belongs to the doubtful name beside it, as in Nguyễn Văn An."""
    word = token.lstrip()
    entry = shipped_lexicon()[key_of(word)]
    return odds > _FAIR and word.istitle() and entry.is_listed_name and entry.english_casing > 6


def _is_surname(token: str, odds: float, *, first_name: str, language: int) -> bool:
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
    is_unlike_a_name = not entry.first_name and 0 < entry.like_surname <= 3
    if is_unlike_a_name and entry.english >= 7 and entry.is_usually_lower_case:
        return _GOOD
    # Without capitals to go by, far more words come near the bar.
    return _UNCASED_EXTRA + (
        _FAIR if is_ordinary(entry) else _WEAK if entry != UNLISTED else _SLIGHT
    )


def _bar_by_case(word: str, entry: Entry, opens_sentence: bool) -> float:
    is_word, is_first_name = is_ordinary(entry), entry.first_name > 1
    if word.isupper() and not entry.is_listed_name:
        return _FAIR if len(word) <= 3 and word.isascii() else _GOOD
    if word.islower() or (word.isupper() and len(word) <= 4):
        if is_word and 0 < entry.english_casing <= 2 and entry.first_name <= 3:
            return _EVEN  # One who writes capitals would give Hung one.
        if is_word:
            return _FAIR if is_first_name and max(entry.english, entry.foreign) < 11 else _GOOD
        return _WEAK if is_first_name else _SLIGHT
    is_foreign = entry.foreign - entry.english >= 4 and not entry.is_listed_name
    if is_foreign and len(word) > 5:
        return _FAIR if opens_sentence else _WEAK
    if entry.english >= 9 and 0 < entry.english_casing <= 3 and not entry.is_listed_name:
        return _FAIR  # Menus and headings give capitals to plain words.
    if opens_sentence and is_word:
        return _SLIGHT if entry.is_listed_name else _FAIR
    if opens_sentence and entry == UNLISTED:
        return _WEAK
    return _WEAK if is_word else _FAINT if word.istitle() or word.isupper() else _DIM


def _find_in_handles(tokens: list[str], sure: list[int]) -> Iterator[int]:
    """The index of each rare word that starts or ends with one of the sure tokens."""
    stems = {stem for index in sure if (stem := _stem_of_handles(tokens[index]))}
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


@lru_cache(maxsize=10_000)
def _stem_of_handles(token: str) -> str:
    key = key_of(token.lstrip())
    return key if len(key) >= _SHORTEST and not shipped_lexicon()[key].is_everyday_word else ""


def _holds(word: str, stems: set[str]) -> bool:
    key = key_of(word)
    if len(word) > LONGEST_WORD or key in stems:
        return False
    entry = shipped_lexicon()[key]
    if max(entry.english, entry.foreign) >= 5 and entry.english_casing < 6:
        return False
    return any(key[:cut] in stems or key[cut:] in stems for cut in range(1, len(key)))


@dataclass(slots=True)
class _Run:
    """Tokens `first` to `last`, and the highest log-odds of each kind among them."""

    first: int
    last: int
    person: float
    address: float

    @property
    def is_address(self) -> bool:
        return self.address > _ADDRESS_PART and self.address > self.person


class NameFinder:
    """The detector behind `Tagger`."""

    def __init__(self, english: Network, foreign: Network | None = None) -> None:
        self._english, self._foreign = english, foreign

    def __call__(self, text: str) -> list[Span]:
        casing = text_casing(text)
        if len(text) <= _SECTION:
            return self._find(text, casing)
        spans: dict[Span, None] = {}
        for section in range(0, len(text), _SECTION):
            offset, stop = max(0, section - _MARGIN), section + _SECTION
            for start, end, kind in self._find(text[offset : stop + _MARGIN], casing):
                if start + offset < stop and end + offset > section:
                    spans[Span(start + offset, end + offset, kind)] = None
        return list(spans)

    def _find(self, text: str, casing: int) -> list[Span]:
        tokens = tokenise(text)
        parts = parts_by_language(tokens) if self._foreign else [(len(tokens), ENGLISH)]
        scored = self._scores(tokens, parts, casing)
        hits = _hits(tokens, parts, scored, is_cased=not casing) if scored else {}
        if parts[0][1] == _GERMAN:
            hits |= dict.fromkeys(_speakers(tokens), (_EVEN, _FAINT))
        spans = _spans(text, tokens, parts, hits, scored) if hits else []
        if not text.isascii():
            spans += find_east_asian_names(text)
        return spans

    def _scores(self, tokens: list[str], parts: Parts, casing: int) -> _Scores:
        scored: _Scores = {}
        start = 0
        for end, language in parts:
            network, floor = self._english, _FAINT
            if language != ENGLISH and self._foreign:
                network, floor = self._foreign, _LIKELY - 2 * _LENIENCE
            if len(parts) == 1:
                return network.candidates(tokens, language, casing, floor)
            offset = max(0, start - REACH)
            found = network.candidates(tokens[offset : end + REACH], language, casing, floor)
            scored |= {
                offset + at: odds for at, odds in found.items() if start <= offset + at < end
            }
            start = end
        return scored


def _spans(
    text: str, tokens: list[str], parts: Parts, hits: _Scores, scored: _Scores
) -> list[Span]:
    ends = list(accumulate(map(len, tokens)))
    sure = [index for index, (person, _) in hits.items() if person > _SURE]
    for index, (person, _) in list(hits.items()):
        for beside in (index - 1, index + 1):
            if beside in hits or beside not in scored or not tokens[beside].lstrip()[:1].isalpha():
                continue
            token, odds = tokens[beside], scored[beside][0]
            language = language_at(parts, beside)
            if person > _SURE:
                belongs = _completes_name(token, odds, beside=tokens[index], is_after=beside > index)
            else:
                belongs = _is_listed_part(token, odds)
            if not belongs and beside > index and language != ENGLISH:
                belongs = _is_surname(token, odds, first_name=tokens[index], language=language)
            if belongs:
                hits[beside] = scored[beside]
    for index in [*_find_in_handles(tokens, sure), *_hyphenated_parts(tokens, hits)]:
        hits.setdefault(index, (_FAINT, _FAINT))
    # A name that ran into an email address would make one placeholder of the two.
    for start, end, _ in find_emails(text):
        for index in range(bisect_right(ends, start), bisect_right(ends, end)):
            hits.pop(index, None)

    def span(first: int, last: int, kind: str) -> Span:
        return Span(ends[first] - len(tokens[first].lstrip()), ends[last], kind)

    spans = []
    has_turkish = any(language == _TURKISH for _, language in parts)
    for run in _runs(tokens, hits, scored):
        words = [token.lstrip() for token in tokens[run.first : run.last + 1]]
        is_address = run.is_address
        if is_address and run.address > _ADDRESS and _could_be_address(words):
            following = "".join(tokens[run.last + 1 : run.last + 2])
            has_letter = words[-1].isdigit() and len(following) == 1 and following.isalpha()  # 12f
            start, end, kind = span(run.first, run.last + has_letter, "ADDRESS")
            spans.append(Span(start, before_trailing_words(text, start, end), kind))
            continue
        # What was too doubtful as an address may still hold a name.
        named = {index: word for index, word in enumerate(words, run.first) if word[:1].isalpha()}
        if is_address:
            named = {index: word for index, word in named.items() if _names(tokens, index, scored)}
        if any(map(_can_stand_alone, named.values())) and not _is_firm(tokens, run):
            is_turkish = has_turkish and language_at(parts, run.first) == _TURKISH
            spans.append(span(*_whole_name(tokens, min(named), max(named), is_turkish), "PERSON"))
    return spans


def _hits(tokens: list[str], parts: Parts, scored: _Scores, *, is_cased: bool) -> _Scores:
    hits = {}
    language, is_mixed = parts[0][1], len(parts) > 1
    for index, (person, address) in scored.items():
        word = tokens[index].lstrip()
        if is_mixed:
            language = language_at(parts, index)
        if address > _ADDRESS_PART and address > person:
            is_hit = word[:1].isalnum() and word < _FIRST_EAST_ASIAN
        elif not word[:1].isalpha() or len(word) > LONGEST_WORD:
            continue
        elif language != ENGLISH:
            is_hit = _is_foreign_name(tokens, index, person, language, is_cased=is_cased)
        elif person <= _WEAK and word.islower():
            # Only a capital brings the bar lower than this, which spares most look-ups.
            is_hit = _is_introduced(tokens, index, word)
        else:
            is_hit = _is_name(tokens, index, person, is_cased=is_cased)
        if is_hit:
            hits[index] = person, address
    return hits


def _runs(tokens: list[str], hits: _Scores, scored: _Scores) -> Iterator[_Run]:
    run: _Run | None = None
    for index in sorted(hits):
        following = _Run(index, index, *hits[index])
        if run is not None and _continues(run, following, tokens, scored):
            run.last = index
            run.person = max(run.person, following.person)
            run.address = max(run.address, following.address)
        else:
            if run is not None:
                yield run
            run = following
    if run is not None:
        yield run


def _continues(run: _Run, following: _Run, tokens: list[str], scored: _Scores) -> bool:
    if following.first - run.last > _LONGEST_GAP + 1:
        return False
    gap = tokens[run.last + 1 : following.first]
    if run.is_address and following.is_address:
        return all(token.strip() in _ADDRESS_MARKS or token == "\n" for token in gap) or (
            len(gap) == 1 and gap[0].strip().isalnum() and len(gap[0]) <= 4 and gap[0] != " and"
        )
    before, after = tokens[run.last], tokens[following.first]
    if run.is_address != following.is_address:
        name = following if run.is_address else run
        return not gap and name.person - name.address < _CLEAR_LEAD
    if not gap:
        return "\t" not in after and not after.startswith("   ")
    if gap == [","]:  # Whitlock, Dana
        return run.last + 1 in scored and scored[run.last + 1][0] > _SURE
    if len(gap) == 1 and gap[0] in _GLUE:
        return not after[0].isspace() or (gap[0] == "." and len(before.strip()) == 1)
    return all(_joins_names(token.strip()) for token in gap) and gap[0] not in _GLUE


def _joins_names(word: str) -> bool:
    is_initial = len(word) == 1 and word.isupper() and word != "I"
    return is_initial or word in _GLUE or (len(word) > 1 and word in word_list("particles"))


def _is_firm(tokens: list[str], run: _Run) -> bool:
    """A firm that is also a surname yields to a sure name, and any to a title: Frau Rossmann."""
    if not (length := words_of_firm(tokens, run.first, run.last)):
        return False
    entry = shipped_lexicon()[key_of(tokens[run.first].lstrip())]
    is_listed = length > 1 or (length == 1 and (run.person < _STRONG or not entry.is_listed_name))
    return is_listed and not _follows_title(tokens, run.first)


def _can_stand_alone(word: str) -> bool:
    return len(word) > 1 and word not in _PREPOSITIONS


def _names(tokens: list[str], index: int, scored: _Scores) -> bool:
    return index in scored and _is_name(tokens, index, scored[index][0], is_cased=True)


def _could_be_address(words: list[str]) -> bool:
    return len(words) > 1 and any(len(word) > 1 and word[0].isalpha() for word in words)


def _whole_name(tokens: list[str], first: int, last: int, is_turkish: bool) -> tuple[int, int]:
    """Take in the O of O'Neill, the digits that end a user name, and a Turkish case ending."""
    ending = tokens[last + 1 : last + 3]
    if is_turkish and len(ending) == 2 and ending[0] in ("'", "’") and ending[1].isalpha():
        last += 2  # Its vowel gives away the name's.
    is_glued = first > 1 and tokens[first - 1] in ("'", "’") and not tokens[first][0].isspace()
    if is_glued and tokens[first - 2].strip() in ("O", "o", "D"):
        first -= 2
    if last + 1 < len(tokens) and tokens[last + 1].isdigit() and len(tokens[last + 1]) <= 4:
        last += 1
    return first, last


def _hyphenated_parts(tokens: list[str], hits: _Scores) -> Iterator[int]:
    """The short listed names that a hyphen ties to a hit, as in Soo-ah."""
    for index, (person, address) in hits.items():
        if "-" not in tokens[max(0, index - 1) : index + 2]:
            continue
        for first, part in ((index - 2, index - 2), (index, index + 2)):
            if first < 0 or first + 2 >= len(tokens) or tokens[first + 1] != "-":
                continue
            word = tokens[part].lstrip()
            is_short = person > address and tokens[first + 2].isalpha() and len(word) <= 4
            if is_short and shipped_lexicon()[key_of(word)].is_listed_name:
                yield part
