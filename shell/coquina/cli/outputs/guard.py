"""Keeps a job from writing over its own inputs, a person's work, or labels that it lacks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from coquina.cli.outputs.finding import best_match, written_at
from coquina.cli.outputs.labelled_file import LabelledFile
from coquina.cli.outputs.ledger import Ledger, row_digest, stamp_of
from coquina.cli.row_cells import text_of
from coquina.cli.terminal import counted
from coquina.errors import ConfigurationError
from coquina.tables import TableError, read_table


class LabelsAtStake(Exception):
    """The output was left as it was, since a run that failed rows would have lost its labels."""


def refuse_inputs(output: str, *inputs: str | Path | None) -> None:
    for path in inputs:
        with suppress(OSError):
            if path and Path(output).samefile(path):
                raise ConfigurationError(f"{output} is an input of this job. Choose another -o.")


def refuse_edited(output: str, ledger: Ledger) -> None:
    stamp = stamp_of(output)
    if not stamp or not Path(output).stat().st_size:
        return
    parts = written_at(ledger, output)
    if parts and stamp == next(iter(parts.values())).stamp:
        return
    try:
        with read_table(output, columns=["label", "status"]) as table:
            # With no record for this path, it may be an output that was moved or copied here.
            if parts:
                file: LabelledFile | None = LabelledFile(ledger, table, parts)
            else:
                file = best_match(ledger, table, ledger.files())
            if file is None:
                return
            edits = [edit.number for edit in file.comparison.edits]
            edits += [stray.number for stray in file.strays]
    except TableError as error:
        if not parts:
            return
        raise ConfigurationError(
            f"{output} was changed after it was written, and may hold somebody's work. Move it, "
            f"or choose another -o. It cannot be compared: {error}"
        ) from None
    if edits:
        raise ConfigurationError(
            f"{output} has {counted(len(edits), 'edited row')} that would be lost, from data row "
            f"{min(edits)}. Take the labels with `coquina correct {output}`, or move the "
            "file, or choose another -o."
        )


def refuse_losing_labels(
    output: str,
    failed: Counter[bytes],
    *,
    has_labels: bool,
    text_columns: Sequence[str],
    results: Mapping[str, str],
) -> None:
    """`failed` counts a run's failed rows by digest, and `has_labels` says that others got one.

    It goes by the file and not the ledger, since a colleague may have written it.
    """
    labelled, unlabelled = Counter[bytes](), Counter[bytes]()
    with suppress(TableError), read_table(output, columns=["label", "status"]) as table:
        label, status = table.column(results["label"]), table.column(results["status"])
        text = list(map(table.column, text_columns if has_labels else ()))
        for row in table.rows():
            if (digest := row_digest(text_of(row, text))) in failed or not has_labels:
                is_labelled = row[label].strip() or row[status] == "ok"
                (labelled if is_labelled else unlabelled)[digest] += 1
    # A text that is there twice may have failed for one client alone, as it did before.
    if lost := (labelled & (failed - unlabelled) if has_labels else labelled).total():
        raise LabelsAtStake(
            f"{output} was left as it was, since {counted(lost, 'label')} in it would be lost. "
            "Run it again once the cause is mended: answered rows are free. To have this run's "
            "rows as they are, choose another -o."
        )
