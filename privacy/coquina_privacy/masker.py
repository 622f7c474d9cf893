"""The settings of masking, with users' own patterns and detectors."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from operator import index
from os import PathLike
from typing import Any

from coquina_privacy.decoding import Decoded
from coquina_privacy.detectors import DETECTORS
from coquina_privacy.detectors import Detector as SpanDetector
from coquina_privacy.finder import Finder, Memory
from coquina_privacy.markup import ThroughMarkup
from coquina_privacy.phrases import Phrases
from coquina_privacy.session import NotingSession, OffSession, Session
from coquina_privacy.spans import ANY_KIND, BUILT_IN_KINDS, Span, kind_name
from coquina_privacy.tagger import Tagger

Detector = Callable[[str], Iterable[tuple[int, int, str]]]
Patterns = Mapping[str, str | re.Pattern[str] | Iterable[str | re.Pattern[str]]]


class Masker:
    """Says what is personal data. Immutable, so threads and clients can share one.

    Detection misses things, above all unusual names. Declare what you know, with `known` or with
    `Private` fields.

    Args:
        known: Values to hide, by kind. They match as whole words, in any letter case.
            A pickled masker contains them.
        keep: Words and phrases to leave, unless they are only part of an address or number.
        allow: Kinds to leave, such as "EMAIL".
        patterns: Regular expressions to hide, by kind, in addition to the built-in detectors.
        detectors: More functions that take a text and give its `(start, end, kind)` spans.
            Like patterns, they read the text with its escapes undone.
        tagger: A retrained tagger file, to find names and addresses in place of the shipped one.
    """

    __slots__ = ("_enabled", "_finder")

    def __init__(
        self,
        *,
        known: Mapping[str, Iterable[str]] | None = None,
        keep: Iterable[str] = (),
        allow: Iterable[str] = (),
        patterns: Patterns | None = None,
        detectors: Iterable[Detector] = (),
        tagger: str | PathLike[str] | None = None,
    ) -> None:
        by_kind = _by_kind(known)
        by_pattern, by_function = _pattern_detectors(patterns), _checked_detectors(detectors)
        kinds = BUILT_IN_KINDS.union((kind for kind, _ in by_kind), (p.kind for p in by_pattern))
        allowed = frozenset(kind_name(kind) for kind in checked_strings(allow, "allow"))
        if by_function:
            kinds |= {ANY_KIND}
        elif unknown := allowed - kinds:
            raise ValueError(
                f"allow names an unknown kind: {', '.join(sorted(unknown))}. "
                f"Choose from {', '.join(sorted(kinds))}."
            )
        known_phrases, kept_phrases = Phrases(whole_words=True), Phrases(whole_words=True)
        _add(known_phrases, [(kind, values) for kind, values in by_kind if kind not in allowed])
        _add(kept_phrases, [("KEEP", checked_strings(keep, "keep"))])
        # Users' own come first, so that they name the kind of a span that others find too.
        own: tuple[SpanDetector, ...] = (*by_pattern, *by_function)
        every: tuple[SpanDetector, ...] = (*own, ThroughMarkup((*DETECTORS, Tagger(tagger))))
        self._finder = Finder(every, known_phrases, kept_phrases, allowed, kinds)
        self._enabled = True

    @classmethod
    def off(cls) -> Masker:
        """A masker that hides nothing, not even `Private` fields. A model sees all of it."""
        return cls().switched_off()

    def adding(
        self, *, known: Mapping[str, Iterable[str]] | None = None, keep: Iterable[str] = ()
    ) -> Masker:
        """A masker with these rules and longer lists. `allow` does not let the new values pass."""
        finder, by_kind, masker = self._finder, _by_kind(known), copy(self)
        masker._finder = replace(
            finder,
            known=_add(finder.known.copy(), by_kind),
            keep=_add(finder.keep.copy(), [("KEEP", checked_strings(keep, "keep"))]),
            kinds=finder.kinds.union(kind for kind, _ in by_kind),
        )
        return masker

    def switched_off(self) -> Masker:
        """A masker that hides nothing, but keeps these rules for `without_exceptions`."""
        masker = copy(self)
        masker._enabled = False
        return masker

    @property
    def enabled(self) -> bool:
        """Whether it hides anything. False only after `off` or `switched_off`."""
        return self._enabled

    def without_exceptions(self) -> Masker:
        """This masker, switched on and allowing no kind. It is `self` if that is so already."""
        if self._enabled and not self._finder.allow:
            return self
        masker = copy(self)
        masker._enabled, masker._finder = True, replace(self._finder, allow=frozenset())
        return masker

    def find(self, text: str) -> list[Span]:
        """What a new session would hide in the text, in order and without overlaps.

        The offsets index the text as given, escapes included. A session that has met other texts
        may hide more, since it remembers their values.
        """
        if not isinstance(text, str):
            raise TypeError(f"find takes a string, not {type(text).__name__}.")
        if not self._enabled:
            return []
        memory, decoded = Memory(self._finder), Decoded(text)
        return memory.complete(decoded, memory.learn(decoded))

    def session(
        self,
        *,
        prefix: str = "",
        shared: Session | None = None,
        joining: Session | None = None,
        resuming: Mapping[str, Any] | None = None,
        is_kept: bool = False,
    ) -> Session:
        """Start a set of placeholders for one item or conversation.

        Args:
            prefix: "VAR" or "EXAMPLE", for placeholders that no item can have.
            shared: A session whose placeholders this one also restores, and whose values it
                also hides. It is never altered.
            joining: A session whose placeholders this one uses and adds to, under our own rules.
            resuming: What `Session.state` returned.
            is_kept: Its state will be stored, so it notes `Private` values even with masking off.
        """
        if not self._enabled:
            return NotingSession(self._finder) if is_kept else _idle_session()
        return Session(self._finder, prefix, shared, joining, resuming)

    def __repr__(self) -> str:
        if not self._enabled:
            return "Masker.off()"
        hidden = self._finder.kinds - self._finder.allow - {ANY_KIND}
        return f"<Masker hiding {', '.join(sorted(hidden))}>"


@cache
def _idle_session() -> Session:
    """It holds nothing, so one serves every row."""
    return OffSession(Masker()._finder)


def _by_kind(known: Mapping[str, Iterable[str]] | None) -> list[tuple[str, list[str]]]:
    if known is not None and not isinstance(known, Mapping):
        raise TypeError('known maps kinds to values, for example {"ACCOUNT": ["Initech"]}.')
    named = ((kind_name(kind), values) for kind, values in (known or {}).items())
    return [(kind, list(checked_strings(values, f'known["{kind}"]'))) for kind, values in named]


def _add(phrases: Phrases, by_kind: Iterable[tuple[str, Iterable[str]]]) -> Phrases:
    for kind, values in by_kind:
        for value in values:
            phrases.add(value, kind)
    return phrases


def checked_strings(values: Iterable[str], argument: str) -> Iterator[str]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(
            f"{argument} takes a list of strings, not a single {type(values).__name__}. "
            "Put it in square brackets."
        )
    for value in values:
        if not isinstance(value, str):
            raise TypeError(f"{argument} takes strings only, but holds a {type(value).__name__}.")
        yield value


@dataclass(frozen=True, slots=True)
class _PatternDetector:
    kind: str
    regex: re.Pattern[str]

    def __call__(self, text: str) -> list[Span]:
        return [Span(*match.span(), self.kind) for match in self.regex.finditer(text) if match[0]]


@dataclass(frozen=True, slots=True)
class _CheckedDetector:
    detector: Detector

    def __call__(self, text: str) -> Iterator[Span]:
        found = self.detector(text)
        if not isinstance(found, Iterable):
            raise TypeError(f"{self._name} must return a list of spans, even an empty one.")
        for span in found:
            try:
                first, last, kind = span
                start, end = index(first), index(last)
            except (TypeError, ValueError):
                raise TypeError(f"{self._name} must give (start, end, kind) tuples.") from None
            if not 0 <= start <= end <= len(text):
                raise ValueError(
                    f"{self._name} gave the offsets {start} and {end} for a text of {len(text)} "
                    "characters. They must index the text that it was given."
                )
            if start < end:
                yield Span(start, end, kind_name(kind))

    @property
    def _name(self) -> str:
        return f"The detector {getattr(self.detector, '__name__', type(self.detector).__name__)}"


def _pattern_detectors(patterns: Patterns | None) -> list[_PatternDetector]:
    if patterns is not None and not isinstance(patterns, Mapping):
        raise TypeError('patterns maps kinds to regular expressions: {"ORDER": r"ORD-\\d+"}.')
    detectors = []
    for kind, given in (patterns or {}).items():
        name = kind_name(kind)
        sources = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
        detectors += [_PatternDetector(name, _compiled(source, name)) for source in sources]
    return detectors


def _checked_detectors(detectors: Iterable[Detector]) -> list[_CheckedDetector]:
    if not isinstance(detectors, Iterable):
        raise TypeError("detectors takes a list of functions. Put it in square brackets.")
    checked = [_CheckedDetector(detector) for detector in detectors]
    if not all(callable(each.detector) for each in checked):
        raise TypeError("detectors takes a list of functions that each turn a text into spans.")
    return checked


def _compiled(source: str | re.Pattern[str], kind: str) -> re.Pattern[str]:
    if not isinstance(source.pattern if isinstance(source, re.Pattern) else source, str):
        raise TypeError(f'patterns["{kind}"] takes strings, or patterns compiled from strings.')
    try:
        return re.compile(source)
    except re.error as error:
        raise ValueError(f'patterns["{kind}"] is no valid regular expression: {error}.') from None
