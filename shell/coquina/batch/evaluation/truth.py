"""Reads the true labels, and refuses any that the classifier could never give."""

from collections.abc import Iterable

from coquina.batch.result_columns import LABEL_SEPARATOR
from coquina.errors import ConfigurationError
from coquina.results.conform import Choices

TrueLabel = str | Iterable[str] | None

_MOST_LISTED = 20


def is_blank(value: object) -> bool:
    # A data frame marks a missing cell with NaN, which differs from itself.
    is_missing = value is None or (isinstance(value, float) and value != value)
    return is_missing or (isinstance(value, str) and not value.strip())


def names_in(written: TrueLabel, *, multi: bool) -> list[str]:
    parts: Iterable[object] = [written]
    if isinstance(written, str):
        parts = written.split(LABEL_SEPARATOR) if multi else parts
    elif isinstance(written, Iterable):
        parts = written
    return [" ".join(str(part).split()) for part in parts if not is_blank(part)]


class TruthReader:
    def __init__(self, labels: Iterable[str], *, multi: bool) -> None:
        self._places = {label: place for place, label in enumerate(labels)}
        self._choices, self._multi = Choices(list(self._places)), multi

    def match(self, written: TrueLabel) -> tuple[str, ...] | None:
        """Return the labels as the classifier spells them, or None if any is unknown."""
        found = set()
        for name in names_in(written, multi=self._multi):
            # An apostrophe keeps a spreadsheet from taking a label for a formula.
            label = self._choices.match(name) or self._choices.match(name.removeprefix("'"))
            if label is None:
                return None
            found.add(label)
        fits = self._multi or len(found) == 1
        return tuple(sorted(found, key=self._places.__getitem__)) if fits else None

    def read(self, written: TrueLabel, place: str) -> tuple[str, ...]:
        if (labels := self.match(written)) is not None:
            return labels
        names = list(self._places)
        more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
        is_several = not self._multi and len(names_in(written, multi=True)) > 1
        fix = "Several labels a row need `multi` or --multi." if is_several else ""
        # Not quoted: from the wrong column, it would be someone's text.
        raise ConfigurationError(
            f"{place}: the true label is not one of the labels: "
            f"{', '.join(names[:_MOST_LISTED])}{more}. "
            f"{fix or 'Correct it, leave it blank, or add it to the labels.'}"
        )
