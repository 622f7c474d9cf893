"""Names and street addresses: turn the tagger's scores for tokens into whole spans."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from coquina_privacy.detectors.address_edges import before_trailing_words
from coquina_privacy.detectors.emails import find_emails
from coquina_privacy.detectors.names_east_asian import find_east_asian_names
from coquina_privacy.detectors.names_in_handles import find_in_handles
from coquina_privacy.detectors.names_thresholds import (
    FAINT,
    completes_name,
    is_listed_part,
    is_name,
)
from coquina_privacy.spans import Span
from coquina_privacy.tagger.features import text_casing
from coquina_privacy.tagger.lexicon import shipped_lexicon, word_list
from coquina_privacy.tagger.network import Network
from coquina_privacy.tagger.tokens import key_of, tokenise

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
_FIRST_EAST_ASIAN = "\u3040"

# By token index: the log-odds of a name and of an address.
_Scores = dict[int, tuple[float, float]]


@dataclass(slots=True)
class _Run:
    """Tokens `first` to `last`, and the highest log-odds of each kind among them."""

    first: int
    last: int
    person: float
    address: float

    @property
    def is_address(self) -> bool:
        return self.address > max(self.person, _ADDRESS_PART)


class NameFinder:
    """The detector behind `Tagger`."""

    def __init__(self, network: Network) -> None:
        self._network = network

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
        scored = self._network.candidates(tokens, casing, FAINT)
        hits = _hits(tokens, scored, is_cased=not casing)
        spans = _spans(text, tokens, hits, scored) if hits else []
        if not text.isascii():
            spans += find_east_asian_names(text)
        return spans


def _spans(text: str, tokens: list[str], hits: _Scores, scored: _Scores) -> list[Span]:
    ends = list(accumulate(map(len, tokens)))
    sure = [index for index, (person, _) in hits.items() if person > _SURE]
    for index, (person, _) in list(hits.items()):
        for beside in (index - 1, index + 1):
            if beside in hits or beside not in scored:
                continue
            token, odds = tokens[beside], scored[beside][0]
            if (
                completes_name(token, odds, beside=tokens[index], is_after=beside > index)
                if person > _SURE
                else is_listed_part(token, odds)
            ):
                hits[beside] = scored[beside]
    for index in [*find_in_handles(tokens, sure), *_hyphenated_parts(tokens, hits)]:
        hits.setdefault(index, (FAINT, FAINT))
    # A name that ran into an email address would make one placeholder of the two.
    for start, end, _ in find_emails(text):
        for index in range(bisect_right(ends, start), bisect_right(ends, end)):
            hits.pop(index, None)

    def span(first: int, last: int, kind: str) -> Span:
        return Span(ends[first] - len(tokens[first].lstrip()), ends[last], kind)

    spans = []
    for run in _runs(tokens, hits, scored):
        words = [token.lstrip() for token in tokens[run.first : run.last + 1]]
        if run.is_address and run.address > _ADDRESS and _could_be_address(words):
            following = "".join(tokens[run.last + 1 : run.last + 2])
            has_letter = words[-1].isdigit() and len(following) == 1 and following.isalpha()  # 12f
            start, end, kind = span(run.first, run.last + has_letter, "ADDRESS")
            spans.append(Span(start, before_trailing_words(text, start, end), kind))
            continue
        # What was too doubtful as an address may still hold a name.
        named = [
            index
            for index, word in enumerate(words, run.first)
            if word[:1].isalpha() and (not run.is_address or _names(tokens, index, scored))
        ]
        if any(_can_stand_alone(words[index - run.first]) for index in named):
            spans.append(span(*_whole_name(tokens, named[0], named[-1]), "PERSON"))
    return spans


def _hits(tokens: list[str], scored: _Scores, *, is_cased: bool) -> _Scores:
    hits = {}
    for index, (person, address) in scored.items():
        word = tokens[index].lstrip()
        if address > _ADDRESS_PART and address > person:
            if word[:1].isalnum() and word < _FIRST_EAST_ASIAN:
                hits[index] = person, address
        elif is_name(tokens, index, person, is_cased=is_cased):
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


def _can_stand_alone(word: str) -> bool:
    return len(word) > 1 and word not in _PREPOSITIONS


def _names(tokens: list[str], index: int, scored: _Scores) -> bool:
    return index in scored and is_name(tokens, index, scored[index][0], is_cased=True)


def _could_be_address(words: list[str]) -> bool:
    return len(words) > 1 and any(len(word) > 1 and word[0].isalpha() for word in words)


def _whole_name(tokens: list[str], first: int, last: int) -> tuple[int, int]:
    """Take in the O of O'Neill, and the digits that end a user name."""
    is_glued = first > 1 and tokens[first - 1] in ("'", "’") and not tokens[first][0].isspace()
    if is_glued and tokens[first - 2].strip() in ("O", "o", "D"):
        first -= 2
    if last + 1 < len(tokens) and tokens[last + 1].isdigit() and len(tokens[last + 1]) <= 4:
        last += 1
    return first, last


def _hyphenated_parts(tokens: list[str], hits: _Scores) -> Iterator[int]:
    """The short listed names that a hyphen ties to a hit, as in Soo-ah."""
    for index, (person, address) in hits.items():
        for first, part in ((index - 2, index - 2), (index, index + 2)):
            if first < 0 or first + 2 >= len(tokens) or tokens[first + 1] != "-":
                continue
            word = tokens[part].lstrip()
            is_short = person > address and tokens[first + 2].isalpha() and len(word) <= 4
            if is_short and shipped_lexicon()[key_of(word)].is_listed_name:
                yield part
