"""Reads labels as people type them and as spreadsheets save them."""

import re
from collections.abc import Iterable
from decimal import Decimal

from more_itertools import map_reduce

from coquina.batch.result_columns import LABEL_SEPARATOR
from coquina.loop.items import is_missing
from coquina.results.conform import Choices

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
