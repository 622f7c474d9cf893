"""Ctrl-C: the first stops a command in good order, and a later one at once."""

import os
import signal
import sys
from contextlib import suppress
from time import monotonic

EXIT_CODE = 130
# A double tap must not cut short the saving of answers that are paid for.
_SAME_PRESS_SECONDS = 1.0


class Interrupts:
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
                leave_at_once()
            return
        self._first_at = monotonic()
        with suppress(OSError):
            # Not through sys.stderr, which this very thread may be writing to.
            os.write(2, b"\nStopping. Ctrl-C again leaves at once.\n")
        # Raised while Python shuts down, it would only print a traceback.
        if not self.is_command_over:
            raise KeyboardInterrupt


def leave_at_once() -> None:
    """As safe as being killed: outputs appear whole, and the state is in transactions."""
    with suppress(OSError, RuntimeError, ValueError):
        sys.stderr.flush()
    os._exit(EXIT_CODE)
