"""People's decisions on the rows of an output: saving them, taking its edits, and exporting."""

from __future__ import annotations

import getpass
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

from more_itertools import map_reduce

from coquina.batch.columns import label_cell
from coquina.batch.decision_events import Decision
from coquina.batch.decisions import Decisions
from coquina.batch.labels import number_in
from coquina.errors import ConfigurationError, counted
from coquina.labelling.audit import weights
from coquina.labelling.edits import Edit, LabelledFile, Line, identify, under_key
from coquina.labelling.ledger import Ledger, Output
from coquina.labelling.options import CorrectOptions, Storage, listed, read_options, refuse_unknown
from coquina.loop.prompts import as_configuration_error
from coquina.tables import read_table, write_table
from coquina.tables.formats import table_of
from coquina_privacy import Masker
from coquina_prompts.prompt import described_labels

if TYPE_CHECKING:
    from coquina_privacy import Vault

_MOST_NAMED = 10


@dataclass(frozen=True)
class CorrectionReport:
    """What `Workspace.correct` took from a file. Data rows are counted from 1."""

    changed: int
    """The rows whose label a person changed."""
    approved: int
    """The rows whose status a person set from `review` to `ok`."""
    outdated: list[int]
    """The rows that show a label which a review has since replaced. The review's stands."""
    not_kept: list[int]
    """The edited rows that were not taken, since their text or client is not as labelled."""
    notices: list[str]
    """What a person should know, in words."""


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


def decisions_on(vault: Vault, part: Output) -> Decisions:
    """Return the decisions on exactly the task of the job that wrote this part."""
    multi = None if part.instructions is None else part.multi
    return Decisions(
        vault,
        labels=part.labels,
        key=part.key,
        client=part.client,
        instructions=part.instructions,
        multi=multi,
    )


def correct(storage: Storage, path: str, options: CorrectOptions) -> CorrectionReport:
    refuse_unknown(options, CorrectOptions)
    reviewer, labels = reviewer_name(options.get("reviewer")), options.get("labels")
    with as_configuration_error():
        given = described_labels(labels) if labels else {}
    vault, expected = storage.existing_vault(), ["label", "status", *listed(options.get("column"))]
    with read_table(path, columns=expected, **read_options(options)) as table:
        found = identify(Ledger(vault), table, path, options)
        # Under a key, the stored prompt's labels may have replaced those that were given.
        tasks = {
            name: replace(part, labels=part.labels | given if part.key else given or part.labels)
            for name, part in under_key(found.parts, storage, options).items()
        }
        file = found.with_parts(tasks)
        taken = [edit for edit in file.comparison.edits if edit.can_be_taken]
        left = [edit for edit in file.comparison.edits if not edit.can_be_taken]
        _check_edits(file, taken)
        _save(vault, file, taken, reviewer)
        _remember(path, file, left)
    changed = sum(bool(edit.was and edit.was.label != edit.mark.label) for edit in taken)
    unknown, strays = [edit.number for edit in left], [stray.number for stray in file.strays]
    notices = []
    if taken and file.written.task != found.written.task:
        notices.append(
            "They apply to jobs with the `key` or `labels` given here, unlike this file's job."
        )
    if outdated := file.comparison.outdated:
        notices.append(
            f"Passed over: {_rows(outdated)} showing a label that was since replaced on the review "
            f"page. What was done there stands. `coquina review {path}` writes it in again, and "
            "lets you change it."
        )
    if unknown:
        notices.append(
            f"Not kept: {_rows(unknown)} with no text, or whose text or client is not the one "
            "that was labelled. A decision is tied to both."
        )
    if strays:
        notices.append(
            f"Not kept: {_rows(strays)} of a client that this file's job did not label. Put the "
            "client cell back. To move a row to another client, change it in the input."
        )
    approved = len(taken) - changed
    return CorrectionReport(changed, approved, outdated, sorted(unknown + strays), notices)


def export(vault: Vault, decisions: Iterable[Decision], output: str, client: str | None) -> None:
    header = ["text", "label", "decided_at", "reviewer", "id", "saw", "conflict"]
    header += ["audit", "audit_weight"]
    found = list(decisions)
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


def _save(vault: Vault, file: LabelledFile, edits: list[Edit], reviewer: str) -> None:
    # In the order of the rows, which is the quick one to fetch them in.
    rows = {edit.number: file.table.row(edit.number) for edit in edits}
    for client, own in map_reduce(edits, lambda edit: edit.client).items():
        decisions_on(vault, file.parts[client]).record(
            [(file.text_of(rows[e.number]), file.labels_in(e.mark.label, client)) for e in own],
            about=[file.others_in(rows[edit.number]) for edit in own],
            reviewer=reviewer,
        )


def _remember(path: str, file: LabelledFile, left: list[Edit]) -> None:
    """Edits that were not taken keep their former marks, so that they still look like edits."""
    former = {edit.number: edit.was for edit in left}
    lines = (
        Line(client, digest, mark)
        for number, (client, digest, now) in file.lines.items()
        if (mark := former.get(number, now))
    )
    displaced = (stray.was for stray in file.strays if stray.was)
    file.remember(path, file.marks_of(chain(lines, displaced)), is_whole=not (left or file.strays))


def _rows(numbers: Sequence[int]) -> str:
    named = ", ".join(map(str, numbers[:_MOST_NAMED]))
    return f"{counted(len(numbers), 'row')} (data row {named})"


def _check_edits(file: LabelledFile, edits: list[Edit]) -> None:
    """Raise one error that names the rows at fault, if there are any."""
    problems, respelt = [], _respelt(file, edits)
    first: dict[tuple[str | None, bytes], Edit] = {}
    for edit in edits:
        part, chosen = file.parts[edit.client], file.labels_in(edit.mark.label, edit.client)
        twin = first.setdefault((edit.client, edit.digest), edit)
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
