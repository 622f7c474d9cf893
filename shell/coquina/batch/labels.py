"""A classifier's labels and examples: checked, shown to a model, and read as people type them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from operator import itemgetter
from typing import Any

from more_itertools import interleave_longest, map_reduce

from coquina.batch.columns import LABEL_SEPARATOR, label_cell
from coquina.errors import ConfigurationError
from coquina.loop.context import Guide
from coquina.loop.items import Excerpt, is_missing
from coquina.outcome import estimate_tokens
from coquina.results.schema import Choices
from coquina_privacy import Masker

Examples = Iterable[tuple[str, str] | Mapping[str, str]] | Mapping[str, str | Iterable[str]]

MOST_EXAMPLE_TOKENS = 8000


def example_pairs(examples: Examples) -> list[tuple[str, str]]:
    """Return (text, label) from pairs, from rows with those keys, or from label -> texts."""
    rows: Iterable[Any] = examples
    if isinstance(examples, Mapping):
        rows = [
            (text, label)
            for label, texts in examples.items()
            for text in ([texts] if isinstance(texts, str) else texts)
        ]
    pairs = []
    for number, row in enumerate(rows, 1):
        pair: Any = (row.get("text"), row.get("label")) if isinstance(row, Mapping) else row
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not is_pair or not all(isinstance(part, str) for part in pair):
            raise ConfigurationError(f"Example {number} is not a (text, label) pair of strings.")
        pairs.append((pair[0], pair[1]))
    return pairs


def matched_examples(
    examples: Sequence[tuple[str, str]],
    labels: Mapping[str, str],
    *,
    multi: bool,
    skip_others: bool = False,
) -> list[tuple[str, str]]:
    """Spell each example's label as in `labels`. Any other label is skipped, or an error.

    With `multi`, an example with several labels becomes a pair for each, and one with none
    keeps the label "".
    """
    choices = Choices(list(labels))
    matched = []
    for number, (text, written) in enumerate(examples, 1):
        if multi and not written.strip():
            matched.append((text, ""))
            continue
        found = [choices.match(n) for n in (written.split(LABEL_SEPARATOR) if multi else [written])]
        matched += [(text, label) for label in found if label is not None]
        if None in found and not skip_others:
            # Not quoted: with the pair the wrong way round, it would be someone's text.
            raise ConfigurationError(
                f"The label of example {number} is not one of the labels: {', '.join(labels)}."
            )
    return matched


def describe(
    labels: Mapping[str, str], examples: list[tuple[str, str]], masker: Masker, *, multi: bool
) -> Guide:
    """Write a line for each label, and for as many masked examples as fit, each label's in turn."""
    lines = [f"- {name}: {text}" if text else f"- {name}" for name, text in labels.items()]
    if multi:
        # Shown one by one, a text's labels would each seem to be the whole answer.
        by_text = map_reduce(examples, itemgetter(0), itemgetter(1), _several)
        examples = list(by_text.items())
    by_label = map_reduce(examples, itemgetter(1))
    session = masker.session(prefix="EXAMPLE")
    shown, room = [], MOST_EXAMPLE_TOKENS
    for text, label in interleave_longest(*by_label.values()):
        if (cost := estimate_tokens(text + label) + 3) <= room:
            room -= cost
            if isinstance(text, Excerpt):
                session.mask(text.whole)  # Its signature may show that a word is a name.
            shown.append(f"{json.dumps(session.mask(text), ensure_ascii=False)} -> {label}")
    return Guide(lines, shown, multi)


def _several(labels: list[str]) -> str:
    return label_cell([*filter(None, labels)]) or "(none of the labels)"


Written = str | Iterable[str] | None

_NUMBER = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]+)?")


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def names_in(written: Written, *, multi: bool) -> list[str]:
    parts: Iterable[object] = [written]
    if isinstance(written, str):
        parts = written.split(LABEL_SEPARATOR) if multi else parts
    elif isinstance(written, Iterable):
        parts = written
    return [" ".join(str(part).split()) for part in parts if not is_blank(part)]


def number_in(name: str) -> Decimal | None:
    """All that a spreadsheet keeps of a label such as 01 or 2.50."""
    return Decimal(name.replace(",", ".")) if _NUMBER.fullmatch(name) else None


class LabelReader:
    def __init__(self, labels: Iterable[str], *, multi: bool) -> None:
        self.labels, self.multi = list(labels), multi
        self._places = {label: place for place, label in enumerate(self.labels)}
        self._choices = Choices(self.labels)
        alike = map_reduce(self.labels, number_in).items()
        self._numbers = {n: own[0] for n, own in alike if n is not None and len(own) == 1}
        self._commas_divide = multi and not any("," in label for label in self.labels)

    def names(self, written: Written) -> list[str]:
        """Return the labels in our spelling and order, then what is no label, as it was typed."""
        if self._commas_divide and isinstance(written, str):
            written = written.replace(",", LABEL_SEPARATOR)
        given = {self._spelt(name) for name in names_in(written, multi=self.multi)}
        return sorted(given, key=lambda name: (self._places.get(name, len(self._places)), name))

    def _spelt(self, typed: str) -> str:
        # An apostrophe keeps a spreadsheet from taking a label for a formula.
        bare = typed.removeprefix("'")
        label: str | None = self._choices.match(typed) or self._choices.match(bare)
        if label is None and (number := number_in(bare)) is not None:
            label = self._numbers.get(number)
        return label or typed
