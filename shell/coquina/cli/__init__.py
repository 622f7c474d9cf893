"""The command line: one thin module per command."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from time import monotonic

_INTERRUPTED = 130
# A double tap must not cut short the saving of answers that are paid for.
_SAME_PRESS_SECONDS = 1.0


def main() -> None:
    """Run the command that the arguments name, and exit with its code."""
    # Nothing slow is imported before this, so that Ctrl-C is quiet from the start.
    interrupts = _Interrupts()
    try:
        try:
            _run()
        finally:
            interrupts.is_command_over = True
    except (KeyboardInterrupt, Exception) as error:
        # Some libraries turn a Ctrl-C during their import into an error of their own.
        if interrupts.happened or isinstance(error, KeyboardInterrupt):
            sys.exit(_INTERRUPTED)
        from coquina.cli.diagnostics import explain

        sys.exit(explain(error))


def _run() -> None:
    from coquina.cli import diagnostics

    diagnostics.install(_leave_at_once)
    # At exit, searching the libraries' own objects for cycles is a third of a small command's time.
    atexit.register(gc.freeze)
    from coquina.cli.commands import app

    try:
        app(prog_name="coquina")
    except SystemExit:
        # A short result is still in the buffer, and may yet meet a full disk.
        if sys.stdout:
            sys.stdout.flush()
        raise


class _Interrupts:
    """Ctrl-C: the first stops a command in good order, and a later one at once."""

    def __init__(self) -> None:
        self._first_at: float | None = None
        self.is_command_over = False
        # A shell starts background jobs with the signal ignored, and means it.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._on_press)

    @property
    def happened(self) -> bool:
        return self._first_at is not None

    def _on_press(self, *_: object) -> None:
        if self._first_at is not None:
            if monotonic() - self._first_at > _SAME_PRESS_SECONDS:
                _leave_at_once()
            return
        self._first_at = monotonic()
        with suppress(OSError):
            # Not through sys.stderr, which this very thread may be writing to.
            os.write(2, b"\nStopping. Ctrl-C again leaves at once.\n")
        # Raised while Python shuts down, it would only print a traceback.
        if not self.is_command_over:
            raise KeyboardInterrupt


def _leave_at_once() -> None:
    """As safe as being killed: outputs appear whole, and the state is in transactions."""
    with suppress(OSError, RuntimeError, ValueError):
        sys.stderr.flush()
    os._exit(_INTERRUPTED)
