"""Opens an XLS file once in a process with little memory, to see whether that is safe.

calamine unpacks every sheet of one at once, and ends the process if memory runs out. Unlike an
XLSX file, it cannot be looked into first.
"""

import io
import signal
import subprocess
import sys
from contextlib import suppress

MAX_XLS_MEMORY = 2_000_000_000
_FAILED = 3


def fails_to_open(workbook: bytes) -> bool:
    if sys.platform != "linux":  # No other system enforces the limit.
        return False
    trial = subprocess.run(
        [sys.executable, "-P", __file__], input=workbook, capture_output=True, check=False
    )
    return trial.returncode in (_FAILED, -signal.SIGABRT)


if __name__ == "__main__":
    import resource

    from python_calamine import CalamineWorkbook, PasswordError

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (MAX_XLS_MEMORY, MAX_XLS_MEMORY))
    try:
        with suppress(PasswordError):
            CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    except BaseException:  # A panic is no Exception.
        sys.exit(_FAILED)
