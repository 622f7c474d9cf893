"""Imports the product, then forks for each client. A client that dies takes its fork with it."""

import asyncio
import atexit
import gc
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
import types
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import httpx2

# None of these may read the environment as it is imported, start a thread, or need an extra.
PRELOADED = """
coquina.cli.classify coquina.cli.decisions coquina.labelling.corrections
coquina.cli.evaluate coquina.cli.runs coquina.cli.vault
coquina.batch.deferred coquina.teams.team_file coquina_prompts.agent_file
coquina_prompts.sql platformdirs pydantic_settings python_calamine rich.console rich.table yaml
"""


def warm_up():
    """A small job loads what is imported or compiled on first use."""
    from coquina import Classifier, Journal, Meter
    from coquina.tables import read_table
    from coquina_privacy import Vault
    from simulator import Provider
    from support import LABELS, model_at

    # Each fork would read the authorities' certificates again, in a fifth of a command's time.
    httpx2.create_ssl_context = cache(httpx2.create_ssl_context)
    for module in PRELOADED.split():
        import_module(module)
    with read_table(Path(__file__).parents[2] / "samples/tickets.csv") as table:
        texts = [f"other {' '.join(row)}" for row in table.rows()]
    with Provider() as provider, Vault("sqlite://", key=Vault.new_key()) as vault:
        classifier = Classifier(LABELS, model_at(provider), journal=Journal(vault), meter=Meter())
        asyncio.run(classifier.run(texts))
    for name in ("simulator", "support", "forking"):
        del sys.modules[name]
    gc.freeze()


def serve(address):
    """Returns only in a fork, with the request that it is for."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(address)
    listener.listen()
    print("ready", flush=True)
    forks, pids = {}, {}  # By a pipe that closes as the fork ends; and by a client that is alive.
    while True:
        ready = select.select([sys.stdin, *forks, *pids, listener], [], [])[0][0]
        if ready is sys.stdin:
            for pid in pids.values():
                os.kill(pid, signal.SIGKILL)
            os._exit(0)
        elif ready is listener:
            client = listener.accept()[0]
            program, streams, *_ = socket.recv_fds(client, 2**20, 3)
            if not program:
                continue
            ended, alive = os.pipe()
            if not (pid := os.fork()):
                return marshal.loads(program), streams
            forks[ended], pids[client] = (pid, client), pid
            for descriptor in (alive, *streams):
                os.close(descriptor)
        elif ready in forks:
            pid, client = forks.pop(ready)
            pids.pop(client, None)
            os.close(ready)
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            with client, suppress(OSError):
                client.send(b"%d" % code)
        elif number := ready.recv(1):
            os.kill(pids[ready], number[0])
        else:
            os.kill(pid := pids.pop(ready), signal.SIGKILL)
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # The next command finds it gone.


def take_over(environment, folder, streams):
    os.chdir(folder)
    os.environ.clear()
    os.environb.update(environment)
    tempfile.tempdir = None
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(streams[number], number)
        os.close(streams[number])
        old, buffering = getattr(sys, name), 1 if name == "stderr" else -1
        new = os.fdopen(number, old.mode, buffering, old.encoding, old.errors, "\n", closefd=False)
        setattr(sys, name, new)


def run(first, *rest):
    if first == "-m":
        sys.argv, sys.path[0] = list(rest), str(Path.cwd())
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv, sys.path[0] = [first, *rest[1:]], ""
        sys.modules["__main__"] = main = types.ModuleType("__main__")
        exec(rest[0], vars(main))
    else:
        sys.argv, sys.path[0] = [first, *rest], str(Path(first).resolve().parent)
        runpy.run_path(first, run_name="__main__")


def end(code):
    """As Python ends, less the freeing of its modules, which costs as much as a command."""
    if code is not None and not isinstance(code, int):
        print(code, file=sys.stderr)
        code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code or 0)


if __name__ == "__main__":
    warm_up()
    (arguments, *surroundings), streams = serve(sys.argv[1])
    take_over(*surroundings, streams)
    try:
        run(*arguments)
    except SystemExit as request:
        end(request.code)
    end(0)
