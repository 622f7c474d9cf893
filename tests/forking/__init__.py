"""A Python that starts with the product already imported, which is nine tenths of a command's time.

A server imports it once, and forks for each program. The fork has its own memory, environment,
folder, streams and exit code, so nothing passes from one command to the next. A test of what is
imported, or one that needs the process's own id or terminal, starts `sys.executable` instead.
"""

import atexit
import os
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
_FIRST_ENVIRONMENT = dict(os.environ)
_starting = threading.Lock()


def warm_python(environment=os.environ):
    """Return the words to put in place of `python`, for a program with this environment."""
    if sys.platform != "linux" or _read_at_start(environment) != _read_at_start(_FIRST_ENVIRONMENT):
        return [sys.executable]
    with _starting:
        return [sys.executable, "-I", "-S", str(_HERE / "client.py"), _server_address()]


def _read_at_start(environment):
    prefixes = ("PYTHON", "LANG", "LC_", "TZ", "SSL_")
    return {name: value for name, value in environment.items() if name.startswith(prefixes)}


@cache
def _server_address():
    folder = tempfile.TemporaryDirectory()
    address = f"{folder.name}/socket"
    server = subprocess.Popen(
        [sys.executable, "-m", "forking.server", address],
        cwd=_HERE.parent,
        env=_FIRST_ENVIRONMENT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    atexit.register(folder.cleanup)
    atexit.register(server.communicate)  # It ends when its input does.
    assert server.stdout.readline(), "The fork server did not start."
    return address
