"""Which of our writings a copy of an output was made from, and so what each of its rows showed.

A file carries no number of its own. But people leave `source`, `prompt_version` and our notes
alone, so it descends from the writing that agrees with those, and then needs the fewest edits.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from more_itertools import map_reduce

from coquina.labelling.ledger import Lineage, Mark, Revision, Written

# A distance is one number, which counts three kinds of difference from the greatest down.
_EDIT = 1 << 32
_UNEXPLAINED = _EDIT << 32
MODEL_SOURCES = ("model", "cache", "local")


class Fit(NamedTuple):
    """How far a copy is from a writing: in the cells that people leave alone, and in edits."""

    unexplained: int
    edits: int


def is_edit(now: Mark, was: Mark) -> bool:
    """Whether a person has changed the label, or approved it."""
    return now.label != was.label or (was.status != "ok" and now.status == "ok")


class Descent:
    """One client's rows of a copy at `path`, as marks by row key, beside a labelling's lineage.

    `revision` is the id of the writing that they descend from, or "" for the labelling itself,
    and `changes` are what set that writing apart from the labelling.
    """

    def __init__(
        self,
        rows: Mapping[bytes, Sequence[Mark]],
        written: Mapping[bytes, Sequence[Written]],
        lineage: Lineage,
        path: str,
        is_in_place: bool,
    ) -> None:
        self._rows, self._written, self._lineage = rows, written, lineage
        own = {key: distance for key in rows if (distance := self._distance(key, None))}
        by_id = {revision.id: revision for revision in lineage.revisions}
        children = map_reduce(by_id.values(), lambda revision: revision.parent)
        distances = dict(self._descend("", sum(own.values()), own, children))

        def rank(id: str) -> tuple[int, bool, int, float]:
            is_here = by_id[id].path == path if id else is_in_place
            greater, least = divmod(distances[id], _EDIT)
            return greater, not is_here, least, -by_id[id].at if id else 0

        # What one person typed is no part of another's copy, however alike their edits are.
        foreign = {each.id for each in by_id.values() if each.is_typed and each.path != path}
        self.revision = id = min(distances.keys() - foreign, key=rank)
        self.fit = Fit(*divmod(distances[id] // _EDIT, _EDIT))
        self.is_in_place = not rank(id)[1]
        self._is_oldest = bool(id) and not by_id[id].parent
        changes: dict[bytes, Mark | None] = {}
        while id:
            changes, id = {**by_id[id].changes, **changes}, by_id[id].parent
        self.changes = {key: mark for key, mark in changes.items() if mark}

    def origins(self, key: bytes) -> list[Mark | None]:
        """Return what each row with this key showed, or None for one that we never wrote."""
        rows = self._rows[key]
        if key not in self._written:
            return [None] * len(rows)
        shown = _paired(rows, self._shown(key, self.changes.get(key)))
        return [self._origin(key, now, was) for now, was in zip(rows, shown, strict=True)]

    def _origin(self, key: bytes, now: Mark, was: Mark) -> Mark | None:
        if now[:4] == was[:4]:
            return was
        for mark in self._lineage.former.get(key, ()):
            is_alike = now.source in (mark.source, "") and not is_edit(now, mark)
            if is_alike and self._may_show(mark, now):
                return mark
        is_another_run = now.source in MODEL_SOURCES and now.prompt_version not in ("", was[3])
        if now.source in (was.source, "") and not is_another_run:
            return was
        # The row comes from another writing than its neighbours do.
        ever = [*self._shown(key, None), *self._ever_shown.get(key, ())]
        alike = [mark for mark in ever if mark.source == now.source and not is_another_run]
        if untouched := [mark for mark in alike if not is_edit(now, mark)]:
            return untouched[-1]
        if now.source not in MODEL_SOURCES or not is_edit(now, was):
            return was
        return alike[0] if alike else None

    def _may_show(self, former: Mark, now: Mark) -> bool:
        """Whether the copy may be from a writing that is no longer kept, and so have this mark."""
        if former.note is None:
            return not self.revision
        if former.source == "human":
            return (now.note or "") in ("", former.note)
        # Otherwise a person has chosen a label that the model also had for a while.
        return self._is_oldest or bool(self.fit.unexplained)

    @cached_property
    def _ever_shown(self) -> dict[bytes, list[Mark]]:
        found = defaultdict(list, {key: [*own] for key, own in self._lineage.former.items()})
        for revision in self._lineage.revisions:
            for key, mark in revision.changes.items():
                found[key] += [mark] if mark and not revision.is_typed else []
        return found

    def _descend(
        self,
        id: str,
        total: int,
        own: dict[bytes, int],
        children: Mapping[str, list[Revision]],
    ) -> Iterator[tuple[str, int]]:
        """Yield the distance from this writing, and from each that descends from it."""
        yield id, total
        for child in children.get(id, ()):
            before = {key: own.get(key, 0) for key in child.changes if key in self._rows}
            after = {key: self._distance(key, child.changes[key]) for key in before}
            own.update(after)
            moved = sum(after.values()) - sum(before.values())
            yield from self._descend(child.id, total + moved, own, children)
            own.update(before)

    def _distance(self, key: bytes, change: Mark | None) -> int:
        if key not in self._written:
            return 0
        rows = self._rows[key]
        return sum(map(_distance, rows, _paired(rows, self._shown(key, change))))

    def _shown(self, key: bytes, change: Mark | None) -> list[Mark]:
        labelled = [row.mark for row in self._written[key]]
        if change is None:
            return labelled
        changed = [change._replace(prompt_version=labelled[0].prompt_version)]
        # Of several rows with one text, a person may have typed in only some.
        is_partial = len(labelled) > 1 and change.events and change.source != "human"
        return changed * len(labelled) + labelled if is_partial else changed


def _paired(rows: Sequence[Mark], written: list[Mark]) -> list[Mark]:
    """Give each row the mark that it most likely had. Each mark vouches for one row."""
    if len(written) == 1:
        return written * len(rows)
    left, found = Counter(written), dict[int, Mark]()
    for at, row in enumerate(rows):
        if same := next((m for m in left if left[m] and not _distance(row, m)), None):
            found[at] = same
            left[same] -= 1
    unused = list(+left or left)
    return [
        found.get(at) or min(unused, key=lambda mark: _distance(row, mark))
        for at, row in enumerate(rows)
    ]


@lru_cache(maxsize=4096)
def _distance(now: Mark, was: Mark) -> int:
    note, ours = now.note or "", now.note or "" if was.note is None else was.note
    unexplained = (
        # Without the column, nothing shows that its reader saw anybody's decision.
        2 * (now.source != was.source and bool(now.source or was.source == "human"))
        + 2 * (now.prompt_version not in ("", was.prompt_version))
        + bool(note and not (ours and note.startswith(ours)))
    )
    return (
        unexplained * _UNEXPLAINED
        + is_edit(now, was) * _EDIT
        + (note != ours or now.status != was.status)
    )
