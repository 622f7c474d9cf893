"""Where an evaluation goes: the terminal, and a report file."""

from collections import Counter
from contextlib import ExitStack
from typing import BinaryIO

from coquina.batch.evaluation import Comparison, Evaluation, report
from coquina.cli.job_settings import JobSettings
from coquina.cli.terminal import counted, say, say_table
from coquina.errors import ConfigurationError
from coquina.labelling.edits import refuse_inputs
from coquina.tables import Table, TableError
from coquina.tables.target import open_target

_MOST_CONFUSIONS = 10
_MOST_CHANGES = 50
_MOST_REASONS = 5


def open_report(stack: ExitStack, path: str, settings: JobSettings, table: Table) -> BinaryIO:
    """The file appears, whole, when `stack` closes without an error."""
    try:
        refuse_inputs(path, settings.source, settings.labels, settings.examples)
        if not path.lower().endswith((".html", ".htm")):
            raise ConfigurationError("--report takes a file name that ends in .html.")
        return stack.enter_context(open_target(path, table.file_status))
    except (ConfigurationError, TableError) as error:
        raise ConfigurationError(
            str(error).replace(" -o.", " --report.").replace("`output`", "`report`")
        ) from None


def say_details(result: Evaluation) -> None:
    _say_grid(report.label_grid(result))
    _say_grid(report.confusion_grid(result, _MOST_CONFUSIONS))
    say(report.review_line(result))
    _say_grid(report.review_grid(result))


def say_changes(comparison: Comparison) -> None:
    _say_grid(report.change_grid(comparison, _MOST_CHANGES))
    if (more := len(comparison.changes) - _MOST_CHANGES) > 0:
        say(f"{counted(more, 'more row')} changed; --json and --report list them all.")


def say_summary(result: Evaluation, title: str = "") -> None:
    say(title + report.accuracy_line(result))
    if result.failed:
        say(report.failure_line(result))
    reasons = Counter(str(row.failure) for row in result.rows if row.failure)
    for reason, count in reasons.most_common(_MOST_REASONS):
        say(f"{counted(count, 'row')} failed with {reason}")
    for line in report.notes(result):
        say(line)


def _say_grid(grid: report.Grid) -> None:
    say_table(grid.header, grid.rows, names=grid.names)
