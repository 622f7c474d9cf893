"""`coquina correct`: takes the labels that a person edited in an output file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Annotated

import typer
from typer import Argument

from coquina.cli import options
from coquina.cli.outputs.deciding import save_edits
from coquina.cli.outputs.edit_checks import MOST_NAMED, check_edits
from coquina.cli.outputs.finding import identify, under_key
from coquina.cli.outputs.labelled_file import Edit, LabelledFile, Line
from coquina.cli.outputs.ledger import Ledger
from coquina.cli.terminal import announcing, counted, say
from coquina.tables import read_labels, read_table
from coquina.workspace import Workspace


def correct(
    file: Annotated[str, Argument(metavar="FILE", help="An output of classify, edited.")],
    labels: options.Labels = None,
    column: options.Columns = None,
    client: options.Client = None,
    key: options.Key = None,
    prompts: options.Prompts = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
) -> None:
    """Keep the labels that a person changed, or approved by setting `review` to `ok`."""
    given = read_labels(labels) if labels else {}
    vault = Workspace().existing_vault()
    ledger, expected = Ledger(vault), ["label", "status", *(column or ())]
    reading = partial(
        read_table, file, columns=expected, encoding=encoding, separator=separator, sheet=sheet
    )
    with announcing(f"Reading {file}"), reading() as table:
        found = identify(ledger, table, file, client=client, key=key, columns=column or ())
        # Under a key, the stored prompt's labels may have replaced those that were given.
        tasks = {
            name: replace(part, labels=part.labels | given if part.key else given or part.labels)
            for name, part in under_key(found.parts, key, prompts).items()
        }
        edited = found.with_parts(tasks)
        taken = [edit for edit in edited.comparison.edits if edit.can_be_taken]
        left = [edit for edit in edited.comparison.edits if not edit.can_be_taken]
        strays = [stray.number for stray in edited.strays]
        check_edits(edited, taken)
        save_edits(vault, edited, taken)
        _remember(file, edited, left)
    changed = sum(bool(edit.was and edit.was.label != edit.mark.label) for edit in taken)
    approved = len(taken) - changed
    say(f"Kept {counted(len(taken), 'decision')}: {changed:,} changed, {approved:,} approved.")
    if taken and edited.written.task != found.written.task:
        say("They apply to jobs with the --key or --labels given here, unlike this file's job.")
    if outdated := edited.comparison.outdated:
        say(
            f"Passed over: {_rows(outdated)} showing a label that was since replaced on the review "
            f"page. What was done there stands. `coquina review {file}` writes it in again, and "
            "lets you change it."
        )
    if left:
        say(
            f"Not kept: {_rows([edit.number for edit in left])} with no text, or whose text or "
            "client is not the one that was labelled. A decision is tied to both."
        )
    if strays:
        say(
            f"Not kept: {_rows(strays)} of a client that this file's job did not label. Put the "
            "client cell back. To move a row to another client, change it in the input."
        )
    if left or strays:
        raise typer.Exit(1)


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
    named = ", ".join(map(str, numbers[:MOST_NAMED]))
    return f"{counted(len(numbers), 'row')} (data row {named})"
