"""`coquina correct`: takes the labels that a person edited in an output file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from more_itertools import map_reduce
from typer import Argument

from coquina.batch.decisions import text_digest
from coquina.batch.evaluation.label_cells import number_in
from coquina.cli import options
from coquina.cli.outputs.deciding import Decided, save
from coquina.cli.outputs.labelled_file import Edit, LabelledFile, identify
from coquina.cli.outputs.ledger import Ledger
from coquina.cli.state import State
from coquina.cli.terminal import announcing, counted, say
from coquina.errors import ConfigurationError
from coquina.tables import read_labels, read_table
from coquina_privacy import Masker

if TYPE_CHECKING:
    from coquina_privacy import Vault

_MOST_NAMED = 10


def correct(
    file: Annotated[str, Argument(metavar="FILE", help="An output of classify, edited.")],
    labels: options.Labels = None,
    column: options.Columns = None,
    client: options.Client = None,
    key: options.Key = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
) -> None:
    """Keep the labels that a person changed, or approved by setting `review` to `ok`."""
    given = read_labels(labels) if labels else {}
    vault = State().existing_vault()
    ledger, expected = Ledger(vault), ["label", "status", *(column or ())]
    reading = partial(
        read_table, file, columns=expected, encoding=encoding, separator=separator, sheet=sheet
    )
    with announcing(f"Reading {file}"), reading() as table:
        for name in column or ():
            table.column(name)
        found = identify(ledger, table, file, client=client, key=key, columns=column or ())
        # Under a key, the stored prompt's labels may have replaced those that were given.
        tasks = {
            name: replace(
                part,
                key=key or part.key,
                labels=part.labels | given if key or part.key else given or part.labels,
            )
            for name, part in found.parts.items()
        }
        edited = LabelledFile(ledger, table, tasks)
        edits = edited.comparison.edits
        taken = [edit for edit in edits if edit.was and edit.text.strip()]
        _check(edited, taken)
        _save(vault, edited, taken)
        left = {edit.number: edit.was for edit in edits if not (edit.was and edit.text.strip())}
        marks = ((row, left.get(number, edited.mark_of(row))) for number, row in edited.rows())
        rows = ((edited.client_of(row), edited.text_of(row), mark) for row, mark in marks if mark)
        edited.remember(file, edited.marks_of(rows), is_whole=not left)
    changed = sum(bool(edit.was and edit.was.label != edit.mark.label) for edit in taken)
    approved = len(taken) - changed
    say(f"Kept {counted(len(taken), 'decision')}: {changed:,} changed, {approved:,} approved.")
    if taken and edited.written.task != found.written.task:
        say("They apply to jobs with the --key or --labels given here, unlike this file's job.")
    if outdated := edited.comparison.outdated:
        say(
            f"Passed over: {counted(len(outdated), 'row')} showing a label that was since replaced "
            f"on the review page (data row {_named(outdated)}). What was done there stands. "
            f"`coquina review {file}` writes it in again, and lets you change it."
        )
    if left:
        say(
            f"Not kept: {counted(len(left), 'row')} whose text is empty or is not the text that "
            f"was labelled (data row {_named(left)}). A decision is tied to its text."
        )
        raise typer.Exit(1)


def _named(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, list(numbers)[:_MOST_NAMED]))


def _check(file: LabelledFile, edits: list[Edit]) -> None:
    problems, respelt = [], _respelt(file, edits)
    first: dict[tuple[str | None, bytes], Edit] = {}
    for edit in edits:
        part, chosen = file.parts[edit.client], file.labels_in(edit.mark.label, edit.client)
        twin = first.setdefault((edit.client, text_digest(edit.text)), edit)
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
    surviving = {file.mark_of(row).label for _, row in file.rows()}
    return {number: label for number, label in alike.items() if label not in surviving}


def _not_a_label(typed: str, labels: dict[str, str]) -> str:
    from coquina_prompts.agent_file import suggestion

    # People also type remarks there, and remarks may name somebody.
    shown = Masker().session().mask(typed)[:60]
    advice = suggestion(typed, labels) or f" The labels are {', '.join(list(labels)[:30])}."
    return f'"{shown}" is not a label.{advice} Name a new one in --labels.'


def _save(vault: Vault, file: LabelledFile, edits: list[Edit]) -> None:
    wanted = {edit.number for edit in edits}
    others = {number: file.others_in(row) for number, row in file.rows() if number in wanted}
    for client, own in map_reduce(edits, lambda edit: edit.client).items():
        decided = [
            Decided(edit.text, file.labels_in(edit.mark.label, client), [others[edit.number]])
            for edit in own
        ]
        save(vault, file.parts[client], decided)
