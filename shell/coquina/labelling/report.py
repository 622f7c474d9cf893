"""What a labelling did: its rows by status and label, its cost, and why rows failed."""

from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from coquina.batch.cascade import CascadeReport
from coquina.batch.columns import status_of
from coquina.cost import Charge, Total
from coquina.cost.meter import cost_in_words
from coquina.errors import Failure, FailureKind, counted
from coquina.outcome import Outcome, Usage, estimate_tokens

_MOST_REASONS = 5
_ADVICE = {
    FailureKind.BUDGET: (
        "Run it again to go on, with `budget` counted afresh. Answered rows are free."
    ),
    FailureKind.TRUNCATED: "For the replies that were cut off, raise `max_output_tokens`.",
}


@dataclass
class Saving:
    """The quoted history, signatures and markup that were left out. Tokens are estimates."""

    rows: int = 0
    """The rows of which only a part was read."""
    tokens: int = 0
    """The tokens that were left out of them."""
    whole_tokens: int = 0
    """The tokens of those rows' texts as they came."""

    def add(self, text: str, unread_tokens: int) -> None:
        """Count one row."""
        if unread_tokens > 0:
            self.rows += 1
            self.tokens += unread_tokens
            self.whole_tokens += estimate_tokens(text)

    def summary(self) -> list[str]:
        """Return the figures in a sentence, or nothing if all was read."""
        if not self.rows:
            return []
        return [
            f"Left out the history, signatures and markup of {counted(self.rows, 'row')}, saving "
            f"about {counted(self.tokens, 'token')}, {100 * self.tokens // self.whole_tokens}% "
            "of their text. To read it all, use `whole_text=True`."
        ]


@dataclass
class LabelReport:
    """What `Workspace.label` did. A row that fails raises nothing, so check `failed`."""

    output: str
    """The path of the labelled file."""
    by_client: bool
    """Whether `counts` go by client, as they do with a `client_column`, and not by label."""
    ok: int = 0
    """The rows with a label that needs no review."""
    review: int = 0
    """The rows that a person should look at."""
    failed: int = 0
    """The rows that got no label. Labelling the file again asks only for these."""
    notices: list[str] = field(default_factory=list, repr=False)
    """What was assumed or chosen, such as the text column, the prompt and the model.

    One may name masked words to `keep`, which can be real names. Show them, and log none.
    """
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """The rows of each label or client, by status."""
    failures: Counter[Failure] = field(default_factory=Counter)
    """The failed rows, by reason."""
    sources: Counter[str] = field(default_factory=Counter)
    """The rows by where their labels came from: "cache" is the journal, "human" a decision."""
    fallbacks: Counter[str] = field(default_factory=Counter)
    """The rows that a later model of a chain answered, by its name."""
    sent_alone: int = 0
    """The rows that went in a call of their own, for seeming to give the model orders."""
    cascades: list[CascadeReport] = field(default_factory=list)
    """What the cascade did for each client."""
    charges: list[Charge] = field(default_factory=list)
    """What each model was paid, for each client."""
    seconds: float = 0.0
    """How long the labelling took, once the file was read."""
    saving: Saving = field(default_factory=Saving)
    """What was left out by reading only the newest message of each text."""

    @property
    def rows(self) -> int:
        """The number of data rows."""
        return self.ok + self.review + self.failed

    @property
    def usage(self) -> Usage:
        """The tokens of this labelling. Answers from the journal use none."""
        return Total.of(self.charges).usage

    @property
    def cost(self) -> float | None:
        """US dollars, or None if a model that answered has no known price."""
        return Total.of(self.charges).cost

    def summary(self) -> list[str]:
        """Return the figures in sentences, with advice where rows failed."""
        reasons, usage = self.failures.most_common(_MOST_REASONS), self.usage
        lines = [f"{counted(count, 'row')} failed with {reason}" for reason, count in reasons]
        statuses = f"{self.ok:,} ok, {self.review:,} review, {self.failed:,} failed"
        lines.append(f"{counted(self.rows, 'row')}: {statuses}.")
        for name, count in self.fallbacks.items():
            lines.append(
                f"Warning: the first model failed, so {name} answered {counted(count, 'row')}."
            )
        if count := self.sent_alone:
            lines.append(
                f"{counted(count, 'row')} sent alone, for seeming to give the model orders."
            )
        if count := self.sources["cache"]:
            lines.append(f"{counted(count, 'answer')} came from the journal, at no cost.")
        if count := self.sources["human"]:
            lines.append(f"{counted(count, 'label')} came from people's decisions.")
        lines += self.saving.summary()
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        lines.append(
            f"Tokens: {usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out. "
            f"Cost: {cost_in_words(self.charges)}. Time: {self.seconds:.1f} s."
        )
        kinds = {failure.kind for failure in self.failures}
        return lines + [advice for kind, advice in _ADVICE.items() if kind in kinds]


def count_row(
    report: LabelReport, outcome: Outcome[Any], client: str | None, fallbacks: Container[str]
) -> None:
    """`fallbacks` name the later models of this client's chain."""
    status = status_of(outcome)
    if status == "ok":
        report.ok += 1
    elif status == "review":
        report.review += 1
    elif outcome.failure:
        report.failed += 1
        report.failures[outcome.failure] += 1
    labels = outcome.value if isinstance(outcome.value, list) else [outcome.value]
    for name in [client or "(no client)"] if report.by_client else labels or [None]:
        report.counts[name or "(no label)"][status] += 1
    report.sources[outcome.source] += 1
    report.sent_alone += outcome.sent_alone
    if outcome.ok and outcome.model in fallbacks:
        report.fallbacks[outcome.model] += 1
