"""Saves decisions on the rows of an output."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from more_itertools import map_reduce

from coquina.batch.decisions import Decisions
from coquina.cli.outputs.labelled_file import Edit, LabelledFile
from coquina.cli.outputs.ledger import Output

if TYPE_CHECKING:
    from coquina_privacy import Vault


class Decided(NamedTuple):
    """`rows` are those that hold the text, by column name. They say whose ticket it is."""

    text: str
    labels: Sequence[str]
    rows: Sequence[dict[str, str]]


def decisions_on(vault: Vault, part: Output) -> Decisions:
    return Decisions(vault, labels=part.labels, key=part.key, client=part.client)


def save(vault: Vault, part: Output, decided: Sequence[Decided]) -> None:
    real = revealed(vault, part, [[each.text, list(each.rows)] for each in decided])
    chosen = [(text, each.labels) for (text, _), each in zip(real, decided, strict=True)]
    decisions_on(vault, part).record(chosen, about=[rows for _, rows in real])


def save_edits(vault: Vault, file: LabelledFile, edits: list[Edit]) -> None:
    # In the order of the rows, which is the quick one to fetch them in.
    rows = {edit.number: file.table.row(edit.number) for edit in edits}
    for client, own in map_reduce(edits, lambda edit: edit.client).items():
        decided = []
        for edit in own:
            row, labels = rows[edit.number], file.labels_in(edit.mark.label, client)
            decided.append(Decided(file.text_of(row), labels, [file.others_in(row)]))
        save(vault, file.parts[client], decided)


def revealed(vault: Vault, part: Output, data: list[Any]) -> list[Any]:
    """The next job reads the input, which has values where the output has tokens."""
    return vault.reveal_data(data, client=part.client) if vault.tokens_in(data) else data
