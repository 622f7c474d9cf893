"""The closing summary of a job."""

from collections import Counter
from time import monotonic
from typing import Any

from coquina.batch.cascade import CascadeReport
from coquina.batch.columns import STATUSES, status_of
from coquina.cli.labelling import Labelling
from coquina.cli.terminal import counted, say, say_table
from coquina.cost import Meter
from coquina.cost.meter import cost_in_words
from coquina.errors import FailureKind
from coquina.outcome import Outcome

_MOST_REASONS = _WEAKEST_LABELS = 5
_ADVICE = {
    FailureKind.BUDGET: (
        "Run it again to go on, with --budget counted afresh. Answered rows are free."
    ),
    FailureKind.TRUNCATED: "For the replies that were cut off, raise --max-output-tokens.",
}


class Summary:
    """Counts rows by label, or by client where several have labels of their own."""

    def __init__(self, job: Labelling) -> None:
        self._by_client, self._fallbacks = job.client_column is not None, job.fallbacks
        self._stood_in: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()
        self._cells: Counter[tuple[str, str]] = Counter()
        self._reasons: Counter[str] = Counter()
        self._from_journal = self._from_people = self._sent_alone = 0
        self._kinds: set[FailureKind] = set()
        self._started = monotonic()

    def add(self, outcome: Outcome[Any], client: str | None) -> None:
        status = status_of(outcome)
        self.statuses[status] += 1
        labels = outcome.value if isinstance(outcome.value, list) else [outcome.value]
        for name in [client or "(no client)"] if self._by_client else labels or [None]:
            self._cells[name or "(no label)", status] += 1
        self._from_people += outcome.source == "human"
        self._sent_alone += outcome.sent_alone
        self._from_journal += outcome.source == "cache"
        if outcome.ok and outcome.model in self._fallbacks.get(client, ()):
            self._stood_in[outcome.model] += 1
        if status == "failed" and outcome.failure:
            self._kinds.add(outcome.failure.kind)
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
        for name, count in self._stood_in.items():
            say(f"Warning: the first model failed, so {name} answered {counted(count, 'row')}.")
        if self._sent_alone:
            rows = counted(self._sent_alone, "row")
            say(f"{rows} sent alone, for seeming to give the model orders.")
        if self._from_journal:
            say(f"{counted(self._from_journal, 'answer')} came from the journal, at no cost.")
        if self._from_people:
            say(f"{counted(self._from_people, 'label')} came from people's decisions.")
        cost, seconds = cost_in_words(meter.charges), monotonic() - self._started
        say(f"Tokens: {tokens}. Cost: {cost}. Time: {seconds:.1f} s.")
        for kind, advice in _ADVICE.items():
            if kind in self._kinds:
                say(advice)

    def _show_labels(self) -> None:
        totals: Counter[str] = Counter()
        for (label, _), count in self._cells.items():
            totals[label] += count
        rows = [
            [label, *(f"{self._cells[label, status]:,}" for status in STATUSES)]
            for label, _ in totals.most_common()
        ]
        say_table(["client" if self._by_client else "label", *STATUSES], rows)


def show_cascade(reports: list[CascadeReport]) -> None:
    for report in reports:
        title = f"Cascade for {report.client}" if report.client else "Cascade"
        if not report.local:
            what = (
                "no row was answered locally"
                if report.failed
                else "the large model answered every row"
            )
            say(f"{title}: {what}. {report.reason}".strip())
            continue
        say(
            f"{title}: {report.local:,} of {counted(report.rows, 'row')} answered locally, saving "
            f"{report.local / report.rows:.0%}. Agreement with the large model: about "
            f"{report.agreement:.1%}, and at least {report.promised * 100:g}% with 95% confidence."
        )
        if report.failed:
            say(f"That holds only once the {counted(report.failed, 'failed row')} can be answered.")
        labels = list(report.labels.items())
        if len(reports) > 1:
            labels = sorted(labels, key=lambda label: label[1].agreement)[:_WEAKEST_LABELS]
        rows = [
            [name, f"{own.rows:,}", f"{own.local:,}", f"{own.checked:,}", f"{own.agreement:.1%}"]
            for name, own in labels
        ]
        which = "label" if len(labels) == len(report.labels) else "weakest labels"
        say_table([which, "rows", "local", "checked", "estimated agreement"], rows)
