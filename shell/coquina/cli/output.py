"""Runs a job into its output file."""

from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from coquina.batch.result_columns import RESULT_COLUMNS, result_cells
from coquina.cli.batch_api import Batches
from coquina.cli.labelling import Labelling, Row
from coquina.cli.summary import Summary
from coquina.cli.terminal import progress_bar
from coquina.errors import ConfigurationError
from coquina.outcome import Outcome
from coquina.tables import added_names, write_table


def refuse_to_overwrite(output: str, *inputs: str | Path | None) -> None:
    for path in inputs:
        with suppress(OSError):
            if path and Path(output).samefile(path):
                raise ConfigurationError(f"{output} is an input of this job. Choose another -o.")


def write_labelled(job: Labelling, output: str, batches: Batches | None) -> Summary:
    summary, table = Summary(), job.table
    header = [*table.header, *added_names(table.header, RESULT_COLUMNS)]
    with ExitStack() as stack:
        # A file is opened first, so that a bad path shows before anything is paid for.
        # Standard output cannot be taken back, so it waits until there is something to write.
        opening = write_table(output, header, like=table)
        writer = None if batches and output == "-" else stack.enter_context(opening)
        report = stack.enter_context(progress_bar("Labelling", len(table)))
        labelled: Iterable[tuple[Row, Outcome[Any]]]
        labelled = stack.enter_context(closing(job.rows(report)))
        if batches:
            labelled = list(labelled)
            batches.leave_if_pending()
        writer = writer or stack.enter_context(opening)
        for row, outcome in labelled:
            writer.write(row, result_cells(outcome))
            summary.add(outcome)
    return summary
