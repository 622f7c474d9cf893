"""Runs a job into its output file."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Any

from coquina.batch.columns import RESULT_COLUMNS, result_cells
from coquina.cli.batch_api import Batches
from coquina.cli.labelling import Labelling, Row
from coquina.errors import ConfigurationError
from coquina.labelling.edits import refuse_edited, refuse_losing_labels
from coquina.labelling.ledger import Ledger, Mark, Marks, Output, row_digest, stamp_of
from coquina.labelling.rows import text_of
from coquina.outcome import Outcome
from coquina.tables import added_names, write_table
from coquina_prompts import PromptsUnavailable

_MISREAD = "OCR is unsure of this text. Check the original."


def write_labelled(
    job: Labelling,
    output: str,
    ledger: Ledger,
    note: Callable[[Outcome[Any], str | None], None],
    batches: Batches | None = None,
) -> None:
    """`note` is told each row's outcome and client, in order. Raises `LabelsAtStake`."""
    table = job.table
    added = added_names(table.header, RESULT_COLUMNS)
    marks: defaultdict[str | None, Marks] = defaultdict(Marks)
    failed, has_labels, is_rerun = Counter[bytes](), False, bool(stamp_of(output))
    refuse_edited(output, ledger)
    with ExitStack() as stack:
        # A file is opened first, so that a bad path shows before anything is paid for.
        # Standard output cannot be taken back, so it waits until there is something to write.
        opening = write_table(output, [*table.header, *added], like=table)
        writer = None if batches and output == "-" else stack.enter_context(opening)
        report = stack.enter_context(job.progress("Labelling"))
        labelled: Iterable[tuple[Row, Outcome[Any]]]
        labelled = stack.enter_context(closing(job.rows(report)))
        if batches:
            labelled = list(labelled)
            batches.leave_if_pending()
        writer = writer or stack.enter_context(opening)
        rows = zip(labelled, job.row_clients(), strict=True)
        for number, ((row, answer), client) in enumerate(rows, 1):
            outcome = _doubted(answer) if number in table.unsure_rows else answer
            label, status, _, source, version, _ = cells = result_cells(outcome)
            writer.write(row, cells)
            digest = row_digest(text_of(row, job.columns))
            marks[client].add(digest, Mark(label, status, source, version))
            note(outcome, client)
            has_labels = has_labels or outcome.ok
            if is_rerun and status == "failed":
                failed[digest] += 1
        # Somebody may have saved edits while the job ran.
        refuse_edited(output, ledger)
        if failed:
            refuse_losing_labels(
                output,
                failed,
                has_labels=has_labels,
                text_columns=[table.header[column] for column in job.columns],
                results=dict(zip(RESULT_COLUMNS, added, strict=True)),
            )
    parts = []
    for client, own in marks.items():
        # Without labels, all of a client's rows have failed and none can be corrected.
        with suppress(ConfigurationError, PromptsUnavailable):
            parts.append((_described(job, client, added), own))
    ledger.record(output, parts)


def _doubted(outcome: Outcome[Any]) -> Outcome[Any]:
    if not outcome or outcome.source == "human":
        return outcome
    return replace(
        outcome, needs_review=True, review_reason=f"{_MISREAD} {outcome.review_reason}".strip()
    )


def _described(job: Labelling, client: str | None, added: list[str]) -> Output:
    header, classifier = job.table.header, job.classifier
    return Output(
        client=client,
        client_column=None if job.client_column is None else header[job.client_column],
        text_columns=[header[column] for column in job.columns],
        results=dict(zip(RESULT_COLUMNS, added, strict=True)),
        labels=classifier.labels_for(client),
        key=classifier.key or None,
        multi=classifier.multi,
    )
