"""Saves decisions on the rows of an output."""

from __future__ import annotations

from typing import TYPE_CHECKING

from more_itertools import map_reduce

from coquina.batch.decisions import Decisions
from coquina.cli.outputs.labelled_file import Edit, LabelledFile
from coquina.cli.outputs.ledger import Output

if TYPE_CHECKING:
    from coquina_privacy import Vault


def decisions_on(vault: Vault, part: Output) -> Decisions:
    return Decisions(vault, labels=part.labels, key=part.key, client=part.client)


def save_edits(vault: Vault, file: LabelledFile, edits: list[Edit]) -> None:
    # In the order of the rows, which is the quick one to fetch them in.
    rows = {edit.number: file.table.row(edit.number) for edit in edits}
    for client, own in map_reduce(edits, lambda edit: edit.client).items():
        decisions_on(vault, file.parts[client]).record(
            [(file.text_of(rows[e.number]), file.labels_in(e.mark.label, client)) for e in own],
            about=[file.others_in(rows[edit.number]) for edit in own],
        )
