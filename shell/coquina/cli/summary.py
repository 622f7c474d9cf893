"""The closing summary of a job."""

import sys
from collections import Counter
from time import monotonic
from typing import Any

from coquina.batch.result_columns import STATUSES, status_of
from coquina.cli.spending import cost_in_words
from coquina.cli.terminal import counted, say
from coquina.cost import Meter
from coquina.errors import FailureKind
from coquina.outcome import Outcome
from coquina.tables import printable

_MOST_REASONS = 5


class Summary:
    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self._cells: Counter[tuple[str, str]] = Counter()
        self._reasons: Counter[str] = Counter()
        self._from_journal = 0
        self._is_over_budget = False
        self._started = monotonic()

    def add(self, outcome: Outcome[Any]) -> None:
        status = status_of(outcome)
        self.statuses[status] += 1
        self._cells[outcome.value or "(no label)", status] += 1
        self._from_journal += outcome.source == "cache"
        if status == "failed" and outcome.failure:
            self._is_over_budget |= outcome.failure.kind is FailureKind.BUDGET
            self._reasons[str(outcome.failure)] += 1

    def show(self, meter: Meter) -> None:
        self._show_labels()
        for reason, count in self._reasons.most_common(_MOST_REASONS):
            say(f"{counted(count, 'row')} failed with {reason}")
        statuses = ", ".join(f"{self.statuses[status]:,} {status}" for status in STATUSES)
        usage = meter.usage
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        tokens = f"{usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out"
        say(f"{counted(self.statuses.total(), 'row')}: {statuses}.")
        if self._from_journal:
            say(f"{counted(self._from_journal, 'answer')} came from the journal, at no cost.")
        cost, seconds = cost_in_words(meter.charges), monotonic() - self._started
        say(f"Tokens: {tokens}. Cost: {cost}. Time: {seconds:.1f} s.")
        if self._is_over_budget:
            say("Run it again to go on. --budget counts each run afresh; answered rows are free.")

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
