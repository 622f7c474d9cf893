"""People's decisions on the rows of an output: saving them, taking its edits, and exporting."""

from __future__ import annotations

import getpass
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from more_itertools import map_reduce

from coquina.batch.columns import label_cell
from coquina.batch.decision_events import Choice, Decision, History
from coquina.batch.labels import number_in
from coquina.errors import ConfigurationError, counted
from coquina.labelling.audit import weights
from coquina.labelling.edits import Edit, LabelledFile, Place, identify, under_key
from coquina.labelling.ledger import Ledger, decisions_on, full_path, stamp_of
from coquina.labelling.options import CorrectOptions, Storage, listed, read_options, refuse_unknown
from coquina.labelling.rewriting import Rewriter, Shown, can_be_rewritten, extras_in, sole_writer
from coquina.loop.prompts import as_configuration_error
from coquina.tables import TableError, read_table, write_table
from coquina.tables.formats import table_of
from coquina_privacy import Masker
from coquina_prompts.prompt import described_labels

if TYPE_CHECKING:
    from coquina_privacy import Vault

_MOST_NAMED = 10
_EMPTY_BYTES = 8
_ALWAYS_EXPORTED = ("text", "label", "decided_at")
_EXPORTED = (*_ALWAYS_EXPORTED, "reviewer", "id", "saw", "conflict", "audit", "audit_weight")


@dataclass(frozen=True)
class CorrectionReport:
    """What `Workspace.correct` took from a file. Data rows are counted from 1."""

    changed: int
    """The rows whose label a person changed."""
    approved: int
    """The rows whose status a person set from `review` to `ok`."""
    outdated: list[int]
    """The rows that show a label which a decision has since replaced. The decision stands."""
    not_kept: list[int]
    """The edited rows that were not taken, since their text or client is not as labelled."""
    notices: list[str]
    """What a person should know, in words."""
    conflicts: list[int] = field(default_factory=list)
    """The rows on which people differ, neither having seen the other's choice. Both are kept."""


def reviewer_name(given: str | None) -> str:
    """Return the name that was given, or else the login name."""
    if given is None:
        # A container's user may have no name.
        with suppress(KeyError, OSError, ImportError):
            return getpass.getuser()
        return ""
    if not (isinstance(given, str) and given.strip()):
        raise ConfigurationError("`reviewer` must be a name. Leave it out for the login name.")
    return given.strip()


def correct(storage: Storage, path: str, options: CorrectOptions) -> CorrectionReport:
    refuse_unknown(options, CorrectOptions)
    reviewer, labels = reviewer_name(options.get("reviewer")), options.get("labels")
    with as_configuration_error():
        given = described_labels(labels) if labels else {}
    vault, expected = storage.existing_vault(), ["label", "status", *listed(options.get("column"))]
    with sole_writer(path):
        stamp, how = stamp_of(path), read_options(options)
        with read_table(path, columns=expected, **how) as table:
            found = identify(Ledger(vault), table, path, options)
            # Under a key, the stored prompt's labels may have replaced those that were given.
            tasks = {
                name: replace(p, labels=p.labels | given if p.key else given or p.labels)
                for name, p in under_key(found.parts, storage, options).items()
            }
            correction = _Correction(vault, found.with_parts(tasks), reviewer)
            # We could not write it in the way that it had to be read.
            is_shown = correction.show(stamp, may_write=not any(how.values()))
            return correction.report(found, is_shown=is_shown)


class _Correction:
    """Making one saves the file's edits as decisions."""

    def __init__(self, vault: Vault, file: LabelledFile, reviewer: str) -> None:
        self._vault, self._file, self._reviewer = vault, file, reviewer
        self._edits = [edit for edit in file.edits if edit.can_be_taken]
        _check_edits(file, self._edits)
        before = file.histories(vault, (edit.number for edit in self._edits))
        self._new = [edit for edit in self._edits if not edit.is_in(before[edit.number])]
        for client, own in map_reduce(self._new, lambda edit: edit.client).items():
            revisions, place = file.lineage(client).revisions, full_path(file.path)
            earlier = {id for each in revisions if each.path == place for id in each.taken}
            choices = [self._choice(edit, before[edit.number], earlier) for edit in own]
            decisions_on(vault, file.parts[client]).add(choices, reviewer=reviewer)
        found = file.histories(vault, (numbers[0] for numbers in file.numbers.values()))
        self._histories = {file.lines[n][:2]: own for n, own in found.items() if own.events}

    def _choice(self, edit: Edit, history: History, from_this_file: set[str]) -> Choice:
        file, was = self._file, edit.was or edit.mark
        seen = set(was.events)
        for event in history.events:
            # Their spreadsheet may have stayed open, and so not show that its edit was taken.
            is_own = event.id in from_this_file and event.reviewer == self._reviewer
            was_there = (
                was.note is None
                and label_cell(event.labels) == was.label
                and event.at.timestamp() <= file.written.at
            )
            if is_own or was_there:
                seen.add(event.id)
        row = file.table.row(edit.number)
        labels, saw = (file.labels_in(mark.label, edit.client) for mark in (edit.mark, was))
        return Choice(file.item_of(row), labels, saw, seen, file.others_in(row), id=edit.event_id)

    def show(self, stamp: list[int], *, may_write: bool) -> bool:
        """Make the file show what stands, and say whether it does.

        That is how a label which is later changed back is told from an old copy.
        """
        file, taken = self._file, {edit.event_id for edit in self._new}
        rewriter = Rewriter(self._vault, file, stamp)
        if may_write and can_be_rewritten(file):
            with suppress(TableError):
                rewriter.write(rewriter.news(self._wanted()), taken)
                return True
        typed = {
            (edit.client, edit.key): edit.mark._replace(
                note=edit.was.note or "", events=self._events_of(edit)
            )
            for edit in self._edits
            if edit.was
        }
        rewriter.accept(typed, taken)
        return False

    def _events_of(self, edit: Edit) -> tuple[str, ...]:
        history = self._histories.get((edit.client, edit.key), History())
        agreed = (e.id for e in history.standing if label_cell(e.labels) == edit.mark.label)
        return tuple(dict.fromkeys([edit.event_id, *agreed]))

    def _wanted(self) -> Mapping[Place, Shown | None]:
        file = self._file
        wanted = dict.fromkeys(self._histories.keys() - self._left(), None)
        for edit in self._new:
            place = edit.client, edit.key
            shown = Shown.fitting(self._histories.get(place, History()), file.parts[edit.client])
            # Without the note, going back to the earlier label would look like an old copy.
            was = edit.was or edit.mark
            if shown and not shown.note and was.source == "human" and was.status == "ok":
                wanted[place] = shown._replace(note=f'Changed from "{was.label or "none"}".')
        return wanted

    def _left(self) -> set[Place]:
        return {(edit.client, edit.key) for edit in self._file.edits if not edit.can_be_taken}

    def report(self, found: LabelledFile, *, is_shown: bool) -> CorrectionReport:
        file, conflicts, outdated = self._file, list[int](), list[int]()
        new = {(edit.client, edit.key) for edit in self._new}
        for place, history in self._histories.items():
            for number in file.numbers[place]:
                mark, shown = file.lines[number].mark, Shown.fitting(history, file.parts[place[0]])
                is_undone = not history.standing and mark.source == "human"
                if history.is_conflict:
                    conflicts.append(number)
                elif place not in new and (is_undone or (shown and shown.mark.label != mark.label)):
                    outdated.append(number)
        unknown = [edit.number for edit in file.edits if not edit.can_be_taken]
        notices = []
        if self._new and not file.written.question.fits(found.written.question):
            notices.append(
                "They apply to jobs with the `key` or `labels` given here, unlike this file's job."
            )
        if outdated:
            notices.append(
                f"Passed over: {_rows(outdated)} showing a label that people have since replaced. "
                f"What they decided stands{', and is now in the file' if is_shown else ''}."
            )
        if conflicts:
            how = (
                "The file now has the status `review` and a note there. Edit or approve each row, "
                "and run this again."
                if is_shown
                else "Settle each in a review, or in the output of the next labelling."
            )
            notices.append(
                f"Conflict: {_rows(conflicts)} that people decided differently, without seeing "
                f"each other's choice. Both are kept. {how}"
            )
        if unknown:
            notices.append(
                f"Not kept: {_rows(unknown)} with no text, from another run, or whose text or "
                "client is not the one that was labelled. A decision is tied to both."
            )
        if file.strays:
            notices.append(
                f"Not kept: {_rows(file.strays)} of a client that this file's job did not label. "
                "Put the client cell back. To move a row to another client, change it in the input."
            )
        changed = sum(bool(edit.was and edit.was.label != edit.mark.label) for edit in self._new)
        return CorrectionReport(
            changed,
            len(self._new) - changed,
            sorted(outdated),
            sorted(unknown + file.strays),
            notices,
            sorted(conflicts),
        )


def export(vault: Vault, decisions: Iterable[Decision], output: str, client: str | None) -> None:
    if not _is_replaceable(output):
        raise ConfigurationError(
            f"{output} holds something other than exported decisions, which would be lost. Move "
            "the file, or choose another `output`."
        )
    header, found = list(_EXPORTED), list(decisions)
    rows = [
        [
            *(d.text, label_cell(d.labels), d.decided_at.isoformat(" ", "seconds"), d.reviewer),
            *(d.id, label_cell(d.saw), "yes" * d.is_conflict),
            *(("yes", f"{weight:.6g}") if d.is_audit else ("", "")),
        ]
        for d, weight in zip(found, weights([d.draw for d in found]), strict=True)
    ]
    with table_of(header, rows) as table, write_table(output, header, like=table) as writer:
        for row in table.rows():
            writer.write(row[:3], row[3:])
    Ledger(vault).note_export(output, client)


def _is_replaceable(output: str) -> bool:
    """Whether there is no such file, or only an earlier export that nobody has added to."""
    if not stamp_of(output):
        return True
    # JSON with no rows has no header either.
    if Path(output).stat().st_size <= _EMPTY_BYTES:
        return not Path(output).read_bytes().strip(b"[] \r\n")
    with suppress(TableError), read_table(output, columns=_ALWAYS_EXPORTED) as table:
        if {*_ALWAYS_EXPORTED} <= {*table.header} <= {*_EXPORTED}:
            at = table.column("decided_at")
            is_ours = all(row[at].strip() for row in table.rows())
            return is_ours and not (table.has_title or extras_in(output))
    return False


def _rows(numbers: Sequence[int]) -> str:
    named = ", ".join(map(str, sorted(numbers)[:_MOST_NAMED])) + ", ..." * (
        len(numbers) > _MOST_NAMED
    )
    return f"{counted(len(numbers), 'row')} (data row {named})"


def _check_edits(file: LabelledFile, edits: list[Edit]) -> None:
    """Raise one error that names the rows at fault, if there are any."""
    problems, respelt = [], _respelt(file, edits)
    first: dict[tuple[str | None, bytes], Edit] = {}
    for edit in edits:
        part, chosen = file.parts[edit.client], file.labels_in(edit.mark.label, edit.client)
        twin = first.setdefault((edit.client, edit.key), edit)
        if unknown := [label for label in chosen if label not in part.labels]:
            problems.append(f"data row {edit.number}: {_not_a_label(unknown[0], part.labels)}")
        elif edit.number in respelt:
            problems.append(
                f"data row {edit.number}: a spreadsheet seems to have read {respelt[edit.number]} "
                f"as the number {edit.mark.label}, which is another label. Open the label column "
                "as text, or use XLSX."
            )
        elif not chosen and not part.multi:
            problems.append(f"data row {edit.number}: the label is empty. Type one.")
        elif twin.mark.label != edit.mark.label:
            problems.append(
                f"data rows {twin.number} and {edit.number} have the same text, but were given "
                "different labels. Make them agree."
            )
    if problems:
        listed = "\n".join(problems[:_MOST_NAMED])
        more = f"\n...and {len(problems) - _MOST_NAMED:,} more." * (len(problems) > _MOST_NAMED)
        raise ConfigurationError(f"Nothing was taken from {file.table.name}:\n{listed}{more}")


def _respelt(file: LabelledFile, edits: list[Edit]) -> dict[int, str]:
    """Rows where a label such as 1.10 became 1.1, and survives nowhere else in the file."""
    alike = {
        edit.number: edit.was.label
        for edit in edits
        if edit.was and (number := number_in(edit.was.label)) is not None
        if edit.mark.label == f"{number.normalize():f}"
    }
    if not alike:
        return {}
    surviving = {line.mark.label for line in file.lines.values()}
    return {number: label for number, label in alike.items() if label not in surviving}


def _not_a_label(typed: str, labels: dict[str, str]) -> str:
    from coquina_prompts.agent_file import suggestion

    # People also type remarks there, and remarks may name somebody.
    shown = Masker().session().mask(typed)[:60]
    advice = suggestion(typed, labels) or f" The labels are {', '.join(list(labels)[:30])}."
    return f'"{shown}" is not a label.{advice} Name a new one in `labels`, or `prompts`.'
