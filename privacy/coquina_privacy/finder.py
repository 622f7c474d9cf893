"""Decide what to hide in a text: what is detected or has been met before, less what may pass."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from coquina_privacy.dates import Day, find_days, spellings_to_watch
from coquina_privacy.decoding import (
    Decoded,
    may_be_escaped,
    number_spellings,
    with_spaces_for_pluses,
)
from coquina_privacy.detectors import Detector
from coquina_privacy.detectors.addresses import parted_from_addresses
from coquina_privacy.detectors.fields import cue_of
from coquina_privacy.detectors.spelled_names import spelled_word
from coquina_privacy.everyday import EVERYDAY_WORDS, TITLES, TITLES_AND_PARTICLES
from coquina_privacy.inflection import common_start, entry_of, is_common_word
from coquina_privacy.patterns import MARKS, LazyPattern, any_of, word_set
from coquina_privacy.phrases import Phrases, fold
from coquina_privacy.spans import INDIVISIBLE_KINDS, Span, gaps, outermost, outside, unite

_NAME_WORD = LazyPattern(rf"(?:[^\W\d_]|[{MARKS}]){{2,}}")
# As in the Turkish Ahmet'in, and not O'Neill.
_CASE_ENDING = LazyPattern(r"(?<=\w{3})['’][^\W\d_]+\Z")
_ASCII_NAME_WORD = LazyPattern(r"[A-Za-z]{2,}")
_TITLES = TITLES | word_set("""
    herrn monsieur madame señor señora senhor senhora signor signora meneer mevrouw dhr pan pani
    pana panu panem fru sayın господин госпожа
""")
_INTRODUCTION = (
    rf"{any_of(_TITLES)}|hi|hello|hey|dear|thanks|regards|cheers|named?|name is|signed|hallo"
    r"|name ist|heiße|bonjour|m'appelle|hola|llamo|ciao|chiamo|naam is|heet|cześć|nazywam się|olá"
    r"|nome é|hej|heter|hedder|merhaba|adım|привет|зовут"
)
_INTRODUCED = LazyPattern(rf"(?i:\b(?:{_INTRODUCTION})[ ,.:\n]{{1,3}}|@)\Z")
_BEFORE_NAME = LazyPattern(
    r"(?i:\b(?:this is|i am|i'm|ask|tell|told|for|with|from|by|cc)[ ,.:\n]{1,3}|[/=])\Z"
)
_AFTER_NAME = LazyPattern(r"'s\b| (?:says|said|wants|asked|called|wrote|here)\b|[._@][a-z]")
_SENTENCE_START = LazyPattern(r"(?:\A|[.!?\n])[ \"']{0,3}\Z")
# After these, the word is a verb: "Will you call?", "Mark it urgent".
_OBJECT = LazyPattern(r" (?:i|you|we|it|they|this|that|the|my|your|me|us|there)\b", re.I)

_FEW_VALUES = 48
_MOST_NEIGHBOURS = 12


@dataclass(frozen=True, slots=True, repr=False)
class Finder:
    """A masker's rules. All spans are offsets into the original text."""

    detectors: tuple[Detector, ...]
    known: Phrases
    keep: Phrases
    allow: frozenset[str]
    kinds: frozenset[str]

    def detect(self, decoded: Decoded) -> list[Span]:
        """What the detectors find. The spans may overlap."""
        spans: list[Span] = []
        # A plus may be a space, or part of a key or an email address, so both are read.
        spaced = with_spaces_for_pluses(decoded.text)
        for text in (spaced,) if spaced == decoded.text else (decoded.text, spaced):
            for detector in self.detectors:
                spans += detector(text)
        if not spans:
            return spans
        if self.allow:
            spans = self._without_allowed(spans)
        spans = decoded.to_original(parted_from_addresses(decoded.text, spans))
        if self.known and any(span.kind == "PERSON" for span in spans):
            spans = self._names_without_known(spans, decoded)
        return self.without_kept(spans, decoded)

    def _names_without_known(self, spans: list[Span], decoded: Decoded) -> list[Span]:
        """A guess at a name yields to a listed value, which so keeps its own kind."""
        known = unite([span for span in self.known.find(decoded) if span.kind != "PERSON"])
        parts: list[Span] = []
        for span in spans:
            parts += _unkept(span, known, decoded.original) if span.kind == "PERSON" else [span]
        return parts

    def detect_by_key(self, decoded: Decoded, key: str, parent: str) -> list[Span]:
        """The whole of a field's value, if the field's name says that it is personal."""
        cue, text = cue_of(key, parent), decoded.text
        if cue is None or cue[0] in self.allow or not (value := text.strip()) or not cue[1](value):
            return []
        start = len(text) - len(text.lstrip())
        spans = [Span(start, start + len(value), cue[0])]
        return self.without_kept(decoded.to_original(spans), decoded)

    def _without_allowed(self, spans: list[Span]) -> list[Span]:
        # An allowed email address passes whole, even with a phone number as its first half.
        outer = list(outermost(spans))
        # But no secret passes inside anything else, nor a number inside a name or an address.
        outer += (span for span in spans if span.kind == "SECRET")
        if loose := self.allow & {"ADDRESS", "PERSON"}:
            others = outermost(span for span in spans if span.kind not in loose)
            outer += (span for span in others if span.kind in INDIVISIBLE_KINDS)
        return [span for span in outer if span.kind not in self.allow]

    def look_up(self, decoded: Decoded) -> list[Span]:
        """Where the known values are."""
        return self.without_kept(self.known.find(decoded), decoded)

    def without_kept(self, spans: list[Span], decoded: Decoded) -> list[Span]:
        """Take the kept words and phrases out of the spans."""
        if not spans or not (kept := unite(self.keep.find(decoded))):
            return spans
        return [part for span in spans for part in _unkept(span, kept, decoded.original)]


class Memory:
    """The values that a session has met, so that they are hidden wherever they recur.

    Nothing lets a declared one pass. A detected one yields to `keep`.
    """

    __slots__ = (
        "_beside",
        "_days",
        "_declared",
        "_detected",
        "_finder",
        "_shared",
        "_sure",
        "_unlisted",
    )

    def __init__(self, finder: Finder, shared: Memory | None = None) -> None:
        self._finder = finder
        self._shared = shared
        self._declared: Phrases | None = None
        self._detected: Phrases | None = None
        self._days: dict[Day, str] = {}
        # Most values never recur, so the first few are listed only when they might.
        self._unlisted: dict[str, str] = {}
        # In lower case: the words of names that are known or follow a title; and for each word,
        # those with which it has made a name.
        self._sure: set[str] = set()
        self._beside: dict[str, list[str]] = {}

    def declare(self, value: str, kind: str) -> None:
        if self._declared is None:
            self._declared = Phrases()
        words = _words_of(value) if kind == "PERSON" else ()
        for spelling in (value, *words, "".join(words), *number_spellings(value)):
            self._declared.add(spelling, kind)
        self._days.update(dict.fromkeys(spellings_to_watch(value), kind))

    def learn(self, decoded: Decoded, is_no_name: bool = False) -> list[Span]:
        """Detect the values in a text, and remember them."""
        spans = self._finder.detect(decoded)
        if is_no_name:
            spans = [span for span in spans if span.kind != "PERSON"]
        return self.remember(decoded, spans)

    def remember(self, decoded: Decoded, spans: list[Span]) -> list[Span]:
        for start, end, kind in spans:
            value = decoded.original[start:end]
            self.note(value, kind)
            before = decoded.original[max(0, start - 10) : start].split()
            if kind == "PERSON" and before and before[-1].lower().rstrip(".") in _TITLES:
                self._sure.update(value.lower().split())
        return spans

    def note(self, value: str, kind: str) -> None:
        if value not in self._unlisted:
            self._unlisted[value] = kind
            if kind == "PERSON":
                words = _words_of(_plain(value))
                for word in words:
                    self._unlisted.setdefault(word, kind)
                    if len(words) > 1:
                        beside = self._beside.setdefault(word.lower(), [])
                        beside += words[: max(0, _MOST_NEIGHBOURS - len(beside))]
            elif kind == "BIRTH_DATE":
                self._days.update(dict.fromkeys(spellings_to_watch(value), kind))
        if len(self._unlisted) > _FEW_VALUES:
            self._detected = _listed(self._unlisted, self._detected or Phrases())
            self._unlisted = {}

    def complete(self, decoded: Decoded, spans: list[Span]) -> list[Span]:
        """Add the known and remembered values to a text's spans, sorted and made disjoint."""
        if known := self._finder.look_up(decoded):
            names = self.remember(decoded, [span for span in known if span.kind == "PERSON"])
            for start, end, _ in names:
                self._sure.update(decoded.original[start:end].lower().split())
        spans = unite(known + spans)
        if self._detected:  # The text is searched anyway, and once is enough.
            self._detected, self._unlisted = _listed(self._unlisted, self._detected), {}
        declared: list[Span] = []
        recurring: list[Span] = []
        memory: Memory | None = self
        while memory is not None:
            if memory._declared:
                declared += memory._declared.find(decoded)
            if memory._days:
                declared += decoded.to_original(list(find_days(decoded.text, memory._days)))
            if memory._detected:
                recurring += memory._detected.find(decoded)
            if memory._unlisted and (possible := _may_recur(memory._unlisted, decoded, spans)):
                recurring += _listed(possible, Phrases()).find(decoded)
            memory = memory._shared
        if not declared and not recurring:
            return spans
        text, found = decoded.original, set(spans)
        recurring = [span for span in recurring if span not in found]
        declared = [span for span in declared if not _is_ordinary_use(text, span)]
        recurring = [
            span
            for span in recurring
            if not (_is_ordinary_use(text, span) or self._spreads_a_guess(text, span))
        ]
        return unite(declared + spans + self._finder.without_kept(recurring, decoded))

    def _spreads_a_guess(self, text: str, span: Span) -> bool:
        """Whether these are everyday words, which were only guessed to be a name elsewhere."""
        start, end, kind = span
        written = text[start:end]
        if kind != "PERSON" or not written.islower() or written == text.strip():
            return False
        words = written.split()
        if not all(map(is_common_word, words)) or any(map(self._is_sure, words)):
            return False
        return not _stands_as_name(text, start, end, may_be_name=all(map(_is_listed, words)))

    def _is_sure(self, word: str) -> bool:
        """Whether it is more than a guess: Dana Carpenter, but not Ring Doorbell."""
        if word in self._sure or any(map(_is_first_name, self._beside.get(word, ()))):
            return True
        return self._shared is not None and self._shared._is_sure(word)


def _unkept(span: Span, kept: list[Span], text: str) -> Iterator[Span]:
    start, end, kind = span
    index = bisect_right(kept, start, key=lambda phrase: phrase.end)
    if index == len(kept) or kept[index].start >= end:
        yield span
    elif kind in INDIVISIBLE_KINDS:
        if kept[index].start > start or kept[index].end < end:
            yield span
    else:
        for start, end, _ in outside(span, kept, text):
            part = text[start:end]
            yield Span(end - len(part.lstrip()), start + len(part.rstrip()), kind)


def _words_of(name: str) -> list[str]:
    if name.isalpha():
        return []  # It is its only word.
    if spelled := spelled_word(name):
        return [spelled] if len(spelled) > 2 else []
    pattern = _ASCII_NAME_WORD if name.isascii() else _NAME_WORD
    words: list[str] = pattern.regex.findall(_CASE_ENDING.regex.sub("", name))
    # "Al" and "Le" are names too, where they do not stand between two other words.
    outer = {words[0], words[-1]} if words else set()
    return [
        word
        for word in words
        if word.lower() not in TITLES_AND_PARTICLES
        or (word in outer and word.lower() in ("al", "le", "do", "di", "van") and word.istitle())
    ]


def _is_listed(word: str) -> bool:
    return entry_of(word).is_listed_name


def _is_first_name(word: str) -> bool:
    return entry_of(word).first_name > 1 and not is_common_word(word)


def _stands_as_name(text: str, start: int, end: int, *, may_be_name: bool = True) -> bool:
    """Whether the words around a word in lower case are those around a name."""
    is_name = (
        _INTRODUCED.precedes(text, start, within=16)
        or _AFTER_NAME.regex.match(text, end)
        or (may_be_name and _BEFORE_NAME.precedes(text, start, within=12))
    )
    return bool(is_name) and _OBJECT.regex.match(text, end) is None


def _is_ordinary_use(text: str, span: Span) -> bool:
    """Whether an everyday word that is also somebody's name is here only the word."""
    start, end, kind = span
    word = text[start:end]
    if kind != "PERSON" or not (word.lower() in EVERYDAY_WORDS or word.lower() in ("le", "di")):
        return False
    if word == text.strip():
        return False
    if word.islower():
        return not _stands_as_name(text, start, end)
    return bool(_SENTENCE_START.precedes(text, start, within=5) and _OBJECT.regex.match(text, end))


def _listed(values: dict[str, str], phrases: Phrases) -> Phrases:
    for value, kind in values.items():
        phrases.add(value, kind)
    return phrases


def _may_recur(values: dict[str, str], decoded: Decoded, spans: list[Span]) -> dict[str, str]:
    """The values that could lie outside the spans. A text with escapes gets no quick no."""
    if decoded.had_escapes:
        return values
    rest = _squeezed("".join(gaps(decoded.text, spans)))
    found = [decoded.original[start:end] for start, end, kind in spans if kind != "PERSON"]
    possible, whole = {}, b""
    for value, kind in values.items():
        plain = _plain(value)
        if kind == "PERSON":
            plain = common_start(plain)
        elif not plain.isalnum():
            # Where it recurs, a part of it may have been taken for something else.
            whole = whole or _squeezed(decoded.text)
            if whole.count(_squeezed(plain)) > found.count(value):
                possible[value] = kind
        if _squeezed(plain) in rest:
            possible[value] = kind
    return possible


def _plain(value: str) -> str:
    return Decoded(value).text if may_be_escaped(value) else value


def _squeezed(text: str) -> bytes:
    return fold(text).encode(errors="replace").translate(None, b" \t\n\r\v\f\x1c\x1d\x1e\x1f\\_+-")
