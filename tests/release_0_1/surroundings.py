"""Stored state holds times, ports and paths. These make them the same on every machine and day.

As a script, this runs the command line in them.
"""

import json
import os
import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

WRITTEN_AT = 1_894_708_800  # 2030-01-15, noon UTC
# Nothing ever connects to these ports: each stands for a server that the caller has started.
SHARED, OWN, PROMPTS, OCR = (f"http://127.0.0.1:{port}" for port in (1, 2, 3, 4))
_VARIABLE = "TEST_SURROUNDINGS"


@contextmanager
def surroundings(now, servers):
    """`servers` maps the addresses above to real URLs. The state is in the current folder."""
    ports = {urlsplit(stored).port: urlsplit(real).port for stored, real in servers.items()}
    settings = {
        _VARIABLE: json.dumps([now - time.time(), ports]),
        "COQUINA_HOME": "home",
        "OPENAI_BASE_URL": f"{SHARED}/v1",
        "OPENAI_API_KEY": "shared-key",
        "COQUINA_PROMPTS_TOKEN": "prompts-token",
        "AZURE_DOCUMENT_INTELLIGENCE_ENDPOINT": OCR,
        "AZURE_DOCUMENT_INTELLIGENCE_KEY": "test-key",
    }
    with patch.dict(os.environ, settings), _patches():
        yield


@contextmanager
def _patches():
    shift, ports = json.loads(os.environ[_VARIABLE])
    real_time, real_connect, real_path = time.time, socket.socket.connect, os.path.realpath
    folder = str(Path.cwd())

    def connect(self, address):
        if isinstance(address, tuple) and address[1] < 1024:
            address = "127.0.0.1", ports[str(address[1])]
        return real_connect(self, address)

    def realpath(path, **options):
        return real_path(path, **options).replace(folder, "/proc/self/cwd")

    with (
        patch.object(time, "time", lambda: real_time() + shift),
        patch.object(socket.socket, "connect", connect),
        patch.object(os.path, "realpath", realpath),
    ):
        yield


if __name__ == "__main__":
    from coquina.cli import main

    del sys.path[0]
    with _patches():
        main()
