"""People's names and street addresses: the tagger's scores for tokens, made into spans."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from coquina_privacy.detectors.addresses import before_trailing_words
from coquina_privacy.detectors.identifiers import find_emails
from coquina_privacy.detectors.name_words import (
    EVEN,
    FAINT,
    FOREIGN_FLOOR,
    GERMAN,
    STRONG,
    SURE,
    TURKISH,
    WEAK,
    completes_name,
    follows_title,
    is_foreign_name,
    is_introduced,
    is_listed_part,
    is_name,
    is_surname,
    speakers,
)
from coquina_privacy.detectors.names_east_asian import find_east_asian_names
from coquina_privacy.detectors.word_kinds import (
    words_of_firm,
)
from coquina_privacy.spans import Span
from coquina_privacy.tagger.features import LONGEST_WORD, key_of, text_casing, tokenise
from coquina_privacy.tagger.languages import Parts, language_at, parts_by_language
from coquina_privacy.tagger.lexicon import shipped_lexicon, word_list
from coquina_privacy.tagger.network import REACH, Network
from coquina_privacy.tagger.usage import ENGLISH

_SHORTEST = 4

# Log-odds.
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
_FIRST_EAST_ASIAN = "\u3040"

# By token index: the log-odds of a name and of an address.
_Scores = dict[int, tuple[float, float]]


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
        if parts[0][1] == GERMAN:
            hits |= dict.fromkeys(speakers(tokens), (EVEN, FAINT))
        spans = _spans(text, tokens, parts, hits, scored) if hits else []
        if not text.isascii():
            spans += find_east_asian_names(text)
        return spans

    def _scores(self, tokens: list[str], parts: Parts, casing: int) -> _Scores:
        scored: _Scores = {}
        start = 0
        for end, language in parts:
            network, floor = self._english, FAINT
            if language != ENGLISH and self._foreign:
                network, floor = self._foreign, FOREIGN_FLOOR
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
    sure = [index for index, (person, _) in hits.items() if person > SURE]
    for index, (person, _) in list(hits.items()):
        for beside in (index - 1, index + 1):
            if beside in hits or beside not in scored or not tokens[beside].lstrip()[:1].isalpha():
                continue
            token, odds = tokens[beside], scored[beside][0]
            language = language_at(parts, beside)
            if person > SURE:
                belongs = completes_name(token, odds, beside=tokens[index], is_after=beside > index)
            else:
                belongs = is_listed_part(token, odds)
            if not belongs and beside > index and language != ENGLISH:
                belongs = is_surname(token, odds, first_name=tokens[index], language=language)
            if belongs:
                hits[beside] = scored[beside]
    for index in [*_find_in_handles(tokens, sure), *_hyphenated_parts(tokens, hits)]:
        hits.setdefault(index, (FAINT, FAINT))
    # A name that ran into an email address would make one placeholder of the two.
    for start, end, _ in find_emails(text):
        for index in range(bisect_right(ends, start), bisect_right(ends, end)):
            hits.pop(index, None)

    def span(first: int, last: int, kind: str) -> Span:
        return Span(ends[first] - len(tokens[first].lstrip()), ends[last], kind)

    spans = []
    has_turkish = any(language == TURKISH for _, language in parts)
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
            is_turkish = has_turkish and language_at(parts, run.first) == TURKISH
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
            is_hit = is_foreign_name(tokens, index, person, language, is_cased=is_cased)
        elif person <= WEAK and word.islower():
            # Only a capital brings the bar lower than this, which spares most look-ups.
            is_hit = is_introduced(tokens, index, word)
        else:
            is_hit = is_name(tokens, index, person, is_cased=is_cased)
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
        return run.last + 1 in scored and scored[run.last + 1][0] > SURE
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
    is_listed = length > 1 or (length == 1 and (run.person < STRONG or not entry.is_listed_name))
    return is_listed and not follows_title(tokens, run.first)


def _can_stand_alone(word: str) -> bool:
    return len(word) > 1 and word not in _PREPOSITIONS


def _names(tokens: list[str], index: int, scored: _Scores) -> bool:
    return index in scored and is_name(tokens, index, scored[index][0], is_cased=True)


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
