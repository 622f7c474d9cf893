"""Users' own patterns and detectors, checked so that a mistake in one cannot pass silently."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import index

from coquina_privacy.kinds import kind_name
from coquina_privacy.spans import Span

Detector = Callable[[str], Iterable[tuple[int, int, str]]]
Patterns = Mapping[str, str | re.Pattern[str] | Iterable[str | re.Pattern[str]]]


@dataclass(frozen=True, slots=True)
class PatternDetector:
    kind: str
    regex: re.Pattern[str]

    def __call__(self, text: str) -> list[Span]:
        return [Span(*match.span(), self.kind) for match in self.regex.finditer(text) if match[0]]


@dataclass(frozen=True, slots=True)
class CheckedDetector:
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


def pattern_detectors(patterns: Patterns | None) -> list[PatternDetector]:
    if patterns is not None and not isinstance(patterns, Mapping):
        raise TypeError('patterns maps kinds to regular expressions: {"ORDER": r"ORD-\\d+"}.')
    detectors = []
    for kind, given in (patterns or {}).items():
        name = kind_name(kind)
        sources = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
        detectors += [PatternDetector(name, _compiled(source, name)) for source in sources]
    return detectors


def checked_detectors(detectors: Iterable[Detector]) -> list[CheckedDetector]:
    if not isinstance(detectors, Iterable):
        raise TypeError("detectors takes a list of functions. Put it in square brackets.")
    checked = [CheckedDetector(detector) for detector in detectors]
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
