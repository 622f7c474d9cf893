"""The fake clock, the forked Python and the tally, on which other tests' verdicts rest."""

import asyncio
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from forking import warm_python
from simulator import error
from support import Writer, model_at, python


async def test_the_clock_skips_waits_in_order_but_not_work_in_a_thread(clock):
    async def woken_after(seconds):
        await asyncio.sleep(seconds)
        return (time.monotonic() - start) // 3600

    start = clock.now()
    assert await asyncio.gather(*map(woken_after, (7200, 3600, 36000))) == [2, 1, 10]
    async with asyncio.timeout(600):
        await asyncio.to_thread(time.sleep, 0.05)


def test_the_clock_serves_sync_calls_over_http(clock, provider):
    provider.latency, provider.intercept = 600, lambda call: error(400)
    start = clock.now()
    assert Writer(model_at(provider, timeout=700)).run_sync("Hi").failure.kind != "timeout"
    assert start <= provider.calls[0].at < start + 600 <= clock.now() < start + 700
    hasty = Writer(model_at(provider, timeout=500), retries=0)
    assert hasty.run_sync("Hi").failure.kind == "timeout"


def test_a_fork_has_its_own_surroundings_and_leaves_nothing_behind(tmp_path):
    code = """
import atexit, coquina, os, sys
print(os.getcwd(), os.environ.get("WORD"), input(), *sys.argv[1:], hasattr(coquina, "mark"))
coquina.mark = atexit.register(print, "bye", file=sys.stderr)
sys.exit(3)
"""
    for env, word in (({"WORD": "set"}, "set"), ({}, "None")):
        ran = python("-c", code, "argument", env=env, cwd=tmp_path, input="typed\n")
        assert ran.stdout == f"{tmp_path} {word} typed argument False\n"
        assert (ran.returncode, ran.stderr) == (3, "bye\n")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_signal_reaches_a_fork(name):
    program = [*warm_python(), "-c", "import time; print(flush=True); time.sleep(600)"]
    with subprocess.Popen(program, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number := getattr(signal, name))
        process.communicate(timeout=60)  # The pipe closes only when the fork has ended.
    assert process.returncode == -number


def test_a_tally_runs_each_test_until_it_passes_and_a_skip_can_fail_the_run(tmp_path):
    (tmp_path / "pytest.ini").write_text(f"[pytest]\npythonpath = '{Path(__file__).parent}'")
    (tmp_path / "test_base.py").write_text("def test_it(): pass")
    (tmp_path / "test_extra.py").write_text(
        "import pytest; pytest.importorskip('an_extra')\ndef test_it(): pass"
    )

    def run():
        alone = {"PYTEST_ADDOPTS": "-q -p tally --tally=tally", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
        ran = python("-m", "pytest", "--no-skips", cwd=tmp_path, env=alone)
        return ran.returncode, ran.stdout.splitlines()[-1].partition(" in ")[0]

    assert run() == (1, "1 passed, 1 skipped")
    (tmp_path / "an_extra.py").touch()
    assert run() == (0, "1 passed, 1 deselected")
