"""What commands tell the person at the terminal. Only results go to standard output.

The library's messages name Python keywords, which are reworded here as the command's flags.
"""

import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from coquina.errors import ConfigurationError
from coquina.tables.errors import printable

_NOTICEABLE_SECONDS = 3
# The keywords that are not spelled as their flags are.
_KEYWORDS = {
    "--column": "columns",
    "--id-column": "id",
    "--tools": "tool_pool",
    "--var": "variables",
}
# Double quotes hold somebody's own text, such as a column's name, which is passed over.
_MENTION = re.compile(r'"[^"\n]*"|`(?P<keyword>[a-z_]+)(?:=(?P<value>[^`\n]+))?`')
_running: dict[str, Any] = {}


def use_flags(parameters: Iterable[Any]) -> None:
    """Take the flags from the parameters of the command that is about to run."""
    _running.clear()
    for option in parameters:
        if (flag := max(option.opts, key=len)).startswith("--"):
            _running[flag[2:].replace("-", "_")] = option
            if flag in _KEYWORDS:
                _running[_KEYWORDS[flag]] = option


def with_flags(message: str) -> str:
    """Turn `sheet` into --sheet, `ocr="local"` into --ocr local and `fresh=True` into --fresh.

    A keyword for which the running command has no flag stays as it is.
    """
    return _MENTION.sub(_as_flag, message)


def _as_flag(mention: re.Match[str]) -> str:
    option, value = _running.get(mention["keyword"]), mention["value"]
    if option is None:
        return mention[0]
    flag: str = max(option.opts, key=len)
    if value == "False":
        return next(iter(option.secondary_opts), mention[0])
    if pair := re.fullmatch(r'\{"(\w+)": \.\.\.\}', value or ""):
        return f"{flag} {pair[1]}=VALUE"
    return flag if value in (None, "True") else flag + " " + value.strip('["]')


def harmless(text: str) -> str:
    """Spell out control characters, but keep the lines."""
    return "\n".join(map(printable, text.replace("\r\n", "\n").split("\n")))


def say(message: str) -> None:
    quote(with_flags(message))


def quote(text: str) -> None:
    """As `say`, for somebody's own words, which are not reworded."""
    print(harmless(text), file=sys.stderr)


def say_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, names: int = 1) -> None:
    """Print a table whose first `names` columns are text, and the rest figures."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(name, overflow="fold") for name in header[:names]]
    columns += [Column(name, justify="right") for name in header[names:]]
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    if rows:
        Console(file=sys.stderr).print(table)


def show(result: str) -> None:
    """Print a result to standard output, exactly as it is unless that is a terminal."""
    print(harmless(result.expandtabs()) if sys.stdout.isatty() else result)


def agrees(question: str) -> bool:
    print(f"{harmless(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def confirm(question: str, yes: bool) -> None:
    if not (yes or agrees(question)):
        say("")
        raise ConfigurationError("Not confirmed, so nothing was changed. --yes skips the question.")


def complain(message: str) -> None:
    say(f"Error: {message}")


@contextmanager
def announcing(work: str) -> Iterator[None]:
    """Say what is going on, if it takes long enough for a person to wonder."""
    timer = threading.Timer(_NOTICEABLE_SECONDS, say, [f"{work}..."])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@contextmanager
def progress_bar(
    title: str, total: int, *, is_steady: bool = True
) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number done. Only a terminal gets the bar.

    Work that is not steady shows a spinner and the time spent, since no time left can be told.
    """
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich import progress
    from rich.console import Console

    name, filled = progress.TextColumn(title), progress.BarColumn()
    if is_steady:
        columns = [name, filled, progress.TaskProgressColumn(), progress.TimeRemainingColumn()]
    else:
        columns = [progress.SpinnerColumn(), name, filled, progress.TimeElapsedColumn()]
    columns.append(progress.MofNCompleteColumn())
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)
