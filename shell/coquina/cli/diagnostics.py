"""What reaches standard error without a command saying it: tracebacks, logs and long waits."""

import logging
import sys
import threading
import traceback
from time import monotonic

from coquina.cli.flags import with_flags
from coquina.cli.interrupts import leave_at_once
from coquina.telemetry import waiting_log

_REPEAT_SECONDS = 25.0


def install() -> None:
    threading.excepthook = lambda raised: _report(raised.exc_value)
    sys.unraisablehook = lambda raised: _report(raised.exc_value)
    if logging.lastResort:
        logging.lastResort.setFormatter(_WithoutMessages())
    waiting_log.setLevel(logging.INFO)
    waiting_log.addHandler(_Notices())
    waiting_log.propagate = False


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


def _report(error: BaseException | None) -> None:
    # Python drops a Ctrl-C that lands in a finaliser, and the command would run on.
    if isinstance(error, KeyboardInterrupt):
        leave_at_once()
    if isinstance(error, Exception):
        print(bare_traceback(error), file=sys.stderr)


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
            print(with_flags(record.getMessage()), file=sys.stderr)
