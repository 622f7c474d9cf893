"""Turns whatever ended a command into a message and an exit code."""

import errno
import os
import sys

from coquina.cli.diagnostics import bare_traceback
from coquina.cli.terminal import MISTAKES, complain, say

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OUR_FAULT = 70  # EX_SOFTWARE. Python's usual 1 would claim that the output is complete.


def explain(error: Exception) -> int:
    _settle_output()
    if isinstance(error, BrokenPipeError):
        return 1  # The reader has gone, as after `| head`.
    if isinstance(error, MISTAKES):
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
