"""The command line: one thin module per command."""

import atexit
import gc
import sys

from coquina.cli.interrupts import EXIT_CODE, Interrupts


def main() -> None:
    # Nothing slow is imported before this, so that Ctrl-C is quiet from the start.
    interrupts = Interrupts()
    try:
        try:
            _run()
        finally:
            interrupts.is_command_over = True
    except (KeyboardInterrupt, Exception) as error:
        # Some libraries turn a Ctrl-C during their import into an error of their own.
        if interrupts.happened or isinstance(error, KeyboardInterrupt):
            sys.exit(EXIT_CODE)
        from coquina.cli.ending import explain

        sys.exit(explain(error))


def _run() -> None:
    from coquina.cli import diagnostics

    diagnostics.install()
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
