"""Decide what to hide in a text: what detectors find, less what the user lets pass."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from coquina_privacy.decoding import Decoded, with_spaces_for_pluses
from coquina_privacy.detectors import Detector
from coquina_privacy.detectors.addresses import parted_from_addresses
from coquina_privacy.detectors.fields import cue_of
from coquina_privacy.phrases import Phrases
from coquina_privacy.spans import INDIVISIBLE_KINDS, Span, outermost, unite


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


def _unkept(span: Span, kept: list[Span], text: str) -> Iterator[Span]:
    start, end, kind = span
    index = bisect_right(kept, start, key=lambda phrase: phrase.end)
    if index == len(kept) or kept[index].start >= end:
        yield span
    elif kind in INDIVISIBLE_KINDS:
        if kept[index].start > start or kept[index].end < end:
            yield span
    else:
        while index < len(kept) and kept[index].start < end:
            yield from _trimmed(start, kept[index].start, kind, text)
            start = kept[index].end
            index += 1
        yield from _trimmed(start, end, kind, text)


def _trimmed(start: int, end: int, kind: str, text: str) -> Iterator[Span]:
    part = text[start:end]
    if any(map(str.isalnum, part)):
        start += len(part) - len(part.lstrip())
        yield Span(start, start + len(part.strip()), kind)
