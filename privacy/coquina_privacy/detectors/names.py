"""Names and street addresses: turn the tagger's scores for tokens into whole spans."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from coquina_privacy.detectors.emails import find_emails
from coquina_privacy.detectors.names_east_asian import find_east_asian_names
from coquina_privacy.detectors.names_recurring import recurrences
from coquina_privacy.patterns import UNSPACED, LazyPattern
from coquina_privacy.spans import Span
from coquina_privacy.tagger.features import text_casing
from coquina_privacy.tagger.lexicon import shipped_lexicon, word_list
from coquina_privacy.tagger.network import Network
from coquina_privacy.tagger.tokens import key_of, tokenise

# Log-odds. A miss is a leak and a false alarm only a placeholder, so most lie far below even.
_NAME = -5.0
_EVERYDAY_NAME = -3.0
_PRODUCT_NAME = -0.5
_SURE = 0.5
_ADDRESS_PART = -2.0
_ADDRESS = 0.5

_GLUE = frozenset("-‐'’._")
_ADDRESS_MARKS = frozenset(",.-/#'’º°")
_LONGEST_GAP = 3
# A token of these scripts is a whole clause.
_UNSPACED = LazyPattern(f"[{UNSPACED}]")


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
        tokens = tokenise(text)
        scored = list(self._network.candidates(tokens, text_casing(text), _NAME))
        spans = _spans(text, tokens, scored) if scored else []
        if not text.isascii():
            spans += find_east_asian_names(text)
        return spans


def _spans(text: str, tokens: list[str], scored: list[tuple[int, float, float]]) -> list[Span]:
    ends = list(accumulate(map(len, tokens)))
    # A name that ran into an email address would make one placeholder of the two.
    in_email = bytearray(len(text) + 1)
    for start, end, _ in find_emails(text):
        in_email[start + 1 : end + 1] = b"\1" * (end - start)
    hits = {
        index: (person, address)
        for index, person, address in scored
        if not in_email[ends[index]] and _passes(tokens[index].lstrip(), person, address)
    }
    sure = [index for index, (person, _) in hits.items() if person > _SURE]
    for index in recurrences(tokens, sure):
        if not in_email[ends[index]]:
            hits.setdefault(index, (_NAME, _NAME))

    def span(first: int, last: int, kind: str) -> Span:
        return Span(ends[first] - len(tokens[first].lstrip()), ends[last], kind)

    spans = []
    for run in _runs(tokens, hits):
        words = [token.lstrip() for token in tokens[run.first : run.last + 1]]
        if run.is_address and run.address > _ADDRESS and _could_be_address(words):
            spans.append(span(run.first, run.last, "ADDRESS"))
        elif run.person >= _NAME and any(len(word) > 1 and word[0].isalpha() for word in words):
            spans.append(span(*_whole_name(tokens, run), "PERSON"))
    return spans


def _passes(word: str, person: float, address: float) -> bool:
    if not word.isascii() and _UNSPACED.regex.match(word):
        return False
    if address > _ADDRESS_PART and address > person:
        return word[:1].isalnum()
    if person <= _NAME or not word[:1].isalpha():
        return False
    key = key_of(word)
    if key in word_list("titles"):
        return False
    if key in word_list("products"):
        return person > _PRODUCT_NAME
    if person > _EVERYDAY_NAME:
        return True
    return len(word) > 1 and not (word.islower() and shipped_lexicon()[key].is_everyday_word)


def _runs(tokens: list[str], hits: dict[int, tuple[float, float]]) -> Iterator[_Run]:
    run: _Run | None = None
    for index in sorted(hits):
        following = _Run(index, index, *hits[index])
        if run is not None and _continues(run, following, tokens):
            run.last = index
            run.person = max(run.person, following.person)
            run.address = max(run.address, following.address)
        else:
            if run is not None:
                yield run
            run = following
    if run is not None:
        yield run


def _continues(run: _Run, following: _Run, tokens: list[str]) -> bool:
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
        return not gap and name.person - name.address < 3
    if not gap:
        return "\t" not in after and not after.startswith("   ")
    if len(gap) == 1 and gap[0] in _GLUE:
        return not after[0].isspace() or (gap[0] == "." and len(before.strip()) == 1)
    return all(_joins_names(token.strip()) for token in gap) and gap[0] not in _GLUE


def _joins_names(word: str) -> bool:
    is_initial = len(word) == 1 and word.isupper() and word != "I"
    return is_initial or word in _GLUE or (len(word) > 1 and word in word_list("particles"))


def _could_be_address(words: list[str]) -> bool:
    return len(words) > 1 and any(len(word) > 1 and word[0].isalpha() for word in words)


def _whole_name(tokens: list[str], run: _Run) -> tuple[int, int]:
    """Take in the O of O'Neill, and the digits that end a user name."""
    first, last = run.first, run.last
    is_glued = first > 1 and tokens[first - 1] in ("'", "’") and not tokens[first][0].isspace()
    if is_glued and tokens[first - 2].strip() in ("O", "o", "D"):
        first -= 2
    if last + 1 < len(tokens) and tokens[last + 1].isdigit() and len(tokens[last + 1]) <= 4:
        last += 1
    return first, last
