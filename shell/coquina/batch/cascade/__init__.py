"""The cascade: the embedded model learns from the large one, and answers what it is sure of."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

# A label's own sample is tiny, so it is blended with this many rows' worth of the whole.
_ROWS_OF_PRIOR = 20

__all__ = ["CascadeReport"]


@dataclass(frozen=True)
class LabelReport:
    """`checked` rows like the local ones were put to the large model, and `agreed` of them did."""

    rows: int
    local: int
    checked: int
    agreed: int
    agreement: float


@dataclass(frozen=True)
class CascadeReport:
    """`agreement` estimates the share of all rows that carry the large model's label.

    It takes the `failed` rows as answered, as a later run will. If no row was answered locally,
    `reason` says why.
    """

    client: str | None
    promised: float
    rows: int
    local: int = 0
    agreement: float = 1.0
    labels: Mapping[str, LabelReport] = field(default_factory=dict)
    reason: str = ""
    failed: int = 0


def estimated(
    client: str | None,
    promised: float,
    *,
    given: Counter[str],
    local: Counter[str],
    checked: Counter[str],
    agreed: Counter[str],
    rows: int,
) -> CascadeReport:
    # The sample stops short of one more disagreement, which counts as half.
    overall = (checked.total() - agreed.total() + 0.5) / (checked.total() + 1)
    labels = {}
    for label, count in given.most_common():
        missed = checked[label] - agreed[label] + overall * _ROWS_OF_PRIOR
        agreement = 1 - missed / (checked[label] + _ROWS_OF_PRIOR) * local[label] / count
        labels[label] = LabelReport(count, local[label], checked[label], agreed[label], agreement)
    agreement = 1 - overall * local.total() / rows
    return CascadeReport(client, promised, rows, local.total(), agreement, labels)
