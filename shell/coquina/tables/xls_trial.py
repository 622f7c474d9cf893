"""Opens an XLS file once in a process with little memory, to see whether that is safe.

calamine unpacks every sheet of one at once, and ends the process if memory runs out. Unlike an
XLSX file, it cannot be looked into first.
"""

import io
import signal
import subprocess
import sys
from enum import IntEnum

MAX_XLS_MEMORY = 2_000_000_000


class Trial(IntEnum):
    PASSED = 0
    FAILED = 3
    ENCRYPTED = 4


def try_to_open(workbook: bytes) -> Trial:
    if sys.platform != "linux":  # No other system enforces the limit.
        return Trial.PASSED
    trial = subprocess.run(
        [sys.executable, "-P", __file__], input=workbook, capture_output=True, check=False
    )
    if trial.returncode in (Trial.FAILED, -signal.SIGABRT):
        return Trial.FAILED
    return Trial.ENCRYPTED if trial.returncode == Trial.ENCRYPTED else Trial.PASSED


def _is_encrypted(workbook: bytes) -> bool:
    """calamine tells that only of a file that it opens by name."""
    import xlrd

    try:
        xlrd.open_workbook(file_contents=workbook, on_demand=True)
    except Exception as error:
        return "encrypted" in str(error)
    return False


if __name__ == "__main__":
    import resource

    from python_calamine import CalamineWorkbook

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (MAX_XLS_MEMORY, MAX_XLS_MEMORY))
    given = sys.stdin.buffer.read()
    try:
        CalamineWorkbook.from_filelike(io.BytesIO(given))
    except BaseException:  # A panic is no Exception.
        sys.exit(Trial.ENCRYPTED if _is_encrypted(given) else Trial.FAILED)
