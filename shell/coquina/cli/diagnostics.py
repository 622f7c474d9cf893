"""What reaches standard error without a command saying it: errors, logs and long waits."""

import errno
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable
from time import monotonic

from coquina.cli.terminal import complain, say, with_flags
from coquina.errors import ConfigurationError
from coquina.tables.errors import TableError

_REPEAT_SECONDS = 25.0
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OUR_FAULT = 70  # EX_SOFTWARE. Python's usual 1 would claim that the output is complete.


def install(leave: Callable[[], None]) -> None:
    """Take over Python's own reports, which would quote people's data."""

    def report(error: BaseException | None) -> None:
        # Python drops a Ctrl-C that lands in a finaliser, and the command would run on.
        if isinstance(error, KeyboardInterrupt):
            leave()
        if isinstance(error, Exception):
            print(bare_traceback(error), file=sys.stderr)

    threading.excepthook = lambda raised: report(raised.exc_value)
    sys.unraisablehook = lambda raised: report(raised.exc_value)
    if logging.lastResort:
        logging.lastResort.setFormatter(_WithoutMessages())
    waiting_log = logging.getLogger("coquina.waiting")
    waiting_log.setLevel(logging.INFO)
    waiting_log.addHandler(_Notices())
    waiting_log.propagate = False


def explain(error: Exception) -> int:
    """Say what ended a command, and return its exit code."""
    from coquina_privacy import VaultError
    from coquina_prompts import PromptError, PromptsUnavailable

    _settle_output()
    if isinstance(error, BrokenPipeError):
        return 1  # The reader has gone, as after `| head`.
    # Their messages name the cause and the fix, so they need no traceback.
    if isinstance(
        error, (ConfigurationError, TableError, VaultError, PromptError, PromptsUnavailable)
    ):
        complain(str(error))
        return 2
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        complain(f"Cannot write the output: {error.strerror}. Make room, and run it again.")
        return 2
    say(bare_traceback(error))
    complain(
        "This is a fault in Coquina or in code that it ran. Please report the lines above, which "
        "leave out the error's message since it may quote your data."
    )
    return _OUR_FAULT


def _settle_output() -> None:
    """Drop what cannot be written, or Python would complain of it again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def bare_traceback(error: BaseException) -> str:
    """Where it and its causes were raised, and their types. Their messages may quote the input."""
    errors, parts = [error], []
    for each in errors:
        frames = "".join(traceback.format_tb(each.__traceback__))
        parts.append(f"Traceback (most recent call last):\n{frames}{type(each).__name__}")
        inner = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        causes = (each.__cause__ or each.__context__, *inner)
        errors += [cause for cause in causes if cause is not None and cause not in errors]
    return "\n\nwhich led to\n\n".join(reversed(parts))


class _WithoutMessages(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if record.exc_info and (error := record.exc_info[1]):
            # The record's own text often repeats the exception, as asyncio's does.
            return f"{record.name} reports a fault.\n{bare_traceback(error)}"
        return with_flags(record.getMessage())


class _Notices(logging.Handler):
    """Many calls wait for one thing, so each notice is shown only now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[object, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if monotonic() >= self._quiet_until.get(record.msg, 0):
            self._quiet_until[record.msg] = monotonic() + _REPEAT_SECONDS
            say(record.getMessage())
