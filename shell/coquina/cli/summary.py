"""The closing summary of a job."""

import sys
from collections import Counter
from time import monotonic
from typing import Any

from coquina.batch.result_columns import STATUSES, status_of
from coquina.cli.terminal import counted, say
from coquina.outcome import Outcome
from coquina.tables import printable
from coquina.usage import NO_USAGE

_MOST_REASONS = 5


class Summary:
    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self._cells: Counter[tuple[str, str]] = Counter()
        self._reasons: Counter[str] = Counter()
        self._from_journal = 0
        self._usage = NO_USAGE
        self._started = monotonic()

    def add(self, outcome: Outcome[Any]) -> None:
        status = status_of(outcome)
        self.statuses[status] += 1
        self._cells[outcome.value or "(no label)", status] += 1
        self._from_journal += outcome.source == "cache"
        self._usage += outcome.usage
        if status == "failed":
            self._reasons[str(outcome.failure)] += 1

    def show(self) -> None:
        self._show_labels()
        for reason, count in self._reasons.most_common(_MOST_REASONS):
            say(f"{counted(count, 'row')} failed with {reason}")
        statuses = ", ".join(f"{self.statuses[status]:,} {status}" for status in STATUSES)
        tokens = f"{self._usage.input_tokens:,} in, {self._usage.output_tokens:,} out"
        say(f"{counted(self.statuses.total(), 'row')}: {statuses}.")
        if self._from_journal:
            say(f"{counted(self._from_journal, 'answer')} came from the journal, at no cost.")
        say(f"Tokens: {tokens}. Time: {monotonic() - self._started:.1f} s.")

    def _show_labels(self) -> None:
        from rich import box
        from rich.console import Console
        from rich.table import Column, Table
        from rich.text import Text

        totals: Counter[str] = Counter()
        for (label, _), count in self._cells.items():
            totals[label] += count
        counts = [Column(status, justify="right") for status in STATUSES]
        table = Table(Column("label", overflow="fold"), *counts, box=box.SIMPLE_HEAD)
        for label, _ in totals.most_common():
            row = [f"{self._cells[label, status]:,}" for status in STATUSES]
            table.add_row(Text(printable(label)), *row)
        if totals:
            Console(file=sys.stderr).print(table)
