"""How right the `ok` rows are, going by people's decisions on a random sample of them.

Each row has a seeded place from 0 to 1, and the sample is the rows whose place is under the share.
So a text that many rows hold is the likelier to be drawn, and counts for as many of them as a
sample of that size would hold. Offered in order of place, a half-done audit is a smaller sample.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from hashlib import blake2b
from math import fsum
from typing import Any, NamedTuple

from coquina.batch.decision_events import Decision, Draw, History, Labels
from coquina.batch.decisions import Decisions
from coquina.batch.statistics import wilson_interval
from coquina.errors import ConfigurationError


@dataclass(frozen=True)
class Accuracy:
    """What an audit found about one client's `ok` rows."""

    count: int = 0
    """The sampled texts that people have decided."""
    right: int = 0
    """Those whose label the decision confirms."""
    accuracy: float | None = None
    """The share of `ok` rows that are right, or None if nothing was checked.

    It differs from `right / count` where several rows hold the same text.
    """
    interval: tuple[float, float] = (0.0, 1.0)
    """Its 95% interval."""
    conflicts: int = 0
    """The sampled texts that are left out until a conflict is settled."""

    def to_json(self) -> dict[str, Any]:
        """Return the figures as `coquina eval --json` prints them."""
        return asdict(self) | {"interval": list(self.interval)}


class Check(NamedTuple):
    """A sampled text: what the model gave, and the truth, which is None in a conflict."""

    given: Labels
    truth: Labels | None
    weight: float = 1.0

    @property
    def is_right(self) -> bool:
        return set(map(str.casefold, self.given)) == set(map(str.casefold, self.truth or ()))


def checked_share(share: float | None) -> float:
    if share is not None and not 0 <= share <= 1:
        raise ConfigurationError("`audit_share` is a share from 0 to 1, such as 0.01.")
    return share or 0.0


def draw(client: str | None, ok_rows: Mapping[bytes, int], share: float) -> dict[bytes, Draw]:
    """Return the drawn items in the order to offer them. Every process draws the same.

    Save each one's `Draw` with its decision.
    `ok_rows` has the key of every item of this client in the file, with how many of its rows are
    `ok` and undecided, which may be none.
    """
    sample = blake2b(b"".join(sorted(ok_rows)), digest_size=8).hexdigest()
    places = ((_first_place(client, key, rows), key) for key, rows in ok_rows.items() if rows)
    drawn = sorted(each for each in places if each[0] < share)
    reaches = [*(place for place, _ in drawn[1:]), share]
    pairs = zip(drawn, reaches, strict=False)
    return {key: Draw(sample, ok_rows[key], reach) for (_, key), reach in pairs}


def _first_place(client: str | None, key: bytes, rows: int) -> float:
    """The least of so many uniform numbers."""
    digest = blake2b(ascii([client, key]).encode(), digest_size=6, person=b"audit").digest()
    return float(1 - (1 - int.from_bytes(digest) / 2**48) ** (1 / rows))


def accuracy(decided: Iterable[History | Decision]) -> Accuracy:
    """Estimate from one client's histories or decisions. Those of no audit are passed over."""
    return estimate(_checks(decided))


class FileAudit:
    """Tells one client's audit of a file from those of other files.

    Next month's file shares a few common texts with this one, and they are no sample of it. So a
    sample counts only if most of it is here, or if it is among the `own` draws.
    """

    def __init__(self, decisions: Decisions, own: Iterable[Draw] = ()) -> None:
        self._decisions = decisions
        self._is_own = {"": True} | {each.sample: True for each in own}

    def accuracy(self, here: Iterable[History]) -> Accuracy:
        """Estimate from the histories of the file's items."""
        found = _audited(here)
        present = Counter(sample for sample, _ in found)
        if unknown := present.keys() - self._is_own.keys():
            everything = _audited(history for _, history in self._decisions.all_histories())
            whole = Counter(sample for sample, _ in everything)
            self._is_own |= {sample: present[sample] * 2 > whole[sample] for sample in unknown}
        return accuracy(history for sample, history in found if self._is_own[sample])


def _audited(histories: Iterable[History]) -> list[tuple[str, History]]:
    """Each audited item once, with the name of its sample."""
    audits = ((history.audit, history) for history in histories)
    return [
        *{one.id: (one.draw.sample if one.draw else "", own) for one, own in audits if one}.values()
    ]


def _checks(decided: Iterable[History | Decision]) -> list[Check]:
    found: list[tuple[Labels, Labels | None, Draw | None]] = []
    conflicts = set()
    for each in decided:
        truth = None if each.is_conflict else each.labels
        if isinstance(each, History):
            if each.audit:
                found.append((each.audit.saw or (), truth, each.audit.draw))
        elif each.is_audit and (each.id, each.text) not in conflicts:
            found.append((each.saw or (), truth, each.draw))
            if each.is_conflict:  # It has a decision for each side.
                conflicts.add((each.id, each.text))
    pairs = zip(found, weights([own for _, _, own in found]), strict=True)
    return [Check(given, truth, weight) for (given, truth, _), weight in pairs]


def weights(draws: list[Draw | None]) -> list[float]:
    """How many rows of the sample each drawn item is expected to hold."""
    shares: dict[str, float] = {}
    for each in filter(None, draws):
        shares[each.sample] = max(each.reach, shares.get(each.sample, 0))

    def weight(own: Draw | None) -> float:
        if own is None or own.rows == 1:
            return 1.0
        share = shares[own.sample]
        return own.rows * share / (1 - (1 - share) ** own.rows)

    return list(map(weight, draws))


def estimate(checked: list[Check]) -> Accuracy:
    settled = [check for check in checked if check.truth is not None]
    conflicts = len(checked) - len(settled)
    if not settled:
        return Accuracy(conflicts=conflicts)
    confirmed = [check.weight for check in settled if check.is_right]
    right, total = fsum(confirmed), fsum(check.weight for check in settled)
    interval = wilson_interval(right, total)
    return Accuracy(len(settled), len(confirmed), right / total, interval, conflicts)
