"""Reads the true labels, and refuses any that the classifier could never give."""

from coquina.batch.evaluation.label_cells import LabelReader, Written, names_in
from coquina.errors import ConfigurationError

_MOST_LISTED = 20


class TruthReader(LabelReader):
    def match(self, written: Written) -> tuple[str, ...] | None:
        """Return the labels as the classifier spells them, or None if any is unknown."""
        names = self.names(written)
        fits = (self.multi or len(names) == 1) and all(name in self._places for name in names)
        return tuple(names) if fits else None

    def read(self, written: Written, place: str) -> tuple[str, ...]:
        if (labels := self.match(written)) is not None:
            return labels
        names = self.labels
        more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
        is_several = not self.multi and len(names_in(written, multi=True)) > 1
        fix = "Several labels a row need `multi` or --multi." if is_several else ""
        # Not quoted: from the wrong column, it would be someone's text.
        raise ConfigurationError(
            f"{place}: the true label is not one of the labels: "
            f"{', '.join(names[:_MOST_LISTED])}{more}. "
            f"{fix or 'Correct it, leave it blank, or add it to the labels.'}"
        )
