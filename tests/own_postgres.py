"""A PostgreSQL server that one test has to itself, and may stop.

Import the fixture: `from own_postgres import own_postgres  # noqa: F401`.
"""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


class OwnPostgres:
    """`url` names its database. It listens on loopback, on a port that the system chose."""

    def __init__(self, programs, folder, user):
        self._programs, self._folder, self._user = programs, folder, user
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"postgresql://test@127.0.0.1:{self._port}/postgres"
        self._run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync")

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "-l", self._folder / "log", "-o", options, "-w", "start")

    def stop(self, mode="fast"):
        """The mode "immediate" is a crash: the next start recovers from the log."""
        if (self._folder / "postmaster.pid").exists():
            self._run("pg_ctl", "-m", mode, "-w", "stop")

    def restart(self, seconds=0, mode="fast"):
        """Return when the server is back, having been away for at least this long."""
        self.stop(mode)
        time.sleep(seconds)
        self.start()

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder, *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)


@pytest.fixture
def own_postgres():
    pytest.importorskip("psycopg")
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not found:
        pytest.skip("PostgreSQL's server programs are not installed")
    # The server refuses to run as root, and its user cannot enter pytest's folders.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="coquina-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        server = OwnPostgres(Path(found).resolve().parent, Path(folder), user)
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")
