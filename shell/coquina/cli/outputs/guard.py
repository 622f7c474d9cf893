"""Keeps a job from writing over its own inputs, or over a person's work."""

from contextlib import suppress
from pathlib import Path

from coquina.cli.outputs.finding import best_match, written_at
from coquina.cli.outputs.labelled_file import LabelledFile
from coquina.cli.outputs.ledger import Ledger, stamp_of
from coquina.cli.terminal import counted
from coquina.errors import ConfigurationError
from coquina.tables import TableError, read_table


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
