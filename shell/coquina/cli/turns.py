"""Two commands on one job take turns, so that the second finds the answers in the journal."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from coquina.cli.terminal import announcing


@contextmanager
def turn_at(job: bytes, folder: Path) -> Iterator[None]:
    """Wait for any other process on this job. Where there are no locks, go ahead."""
    with ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            # Each job locks a byte of its own in one empty file. A lock ends with its process.
            with suppress(OSError), announcing("Waiting for another command on the same job"):
                file = os.open(folder / "jobs.lock", os.O_WRONLY | os.O_CREAT, 0o600)
                held.callback(os.close, file)
                fcntl.lockf(file, fcntl.LOCK_EX, 1, int.from_bytes(job[:7]))
        yield
