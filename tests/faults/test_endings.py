"""How the real command ends when it is interrupted, runs out of room, or has a bug."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from faults.traces import NAME, holds_marker
from support import LABELS, command, coquina, tickets

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Uses signals and /dev/full")


@pytest.fixture(autouse=True)
def heeding_ctrl_c():
    """Tests started in the background ignore the signal, and their children would too."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def with_version_replaced(body):
    """Run `coquina --version`, with these lines in place of looking the version up."""
    code = (
        "import asyncio, importlib.metadata, os, signal, threading, time\n"
        f"def fail(*_): raise ValueError(os.environ['PERSON'])\n"
        f"def version(name):\n{body}\n"
        "importlib.metadata.version = version\n"
        "from coquina.cli import main; main()"
    )
    return python(code)


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code, "--version"],
        env={**os.environ, "PERSON": NAME},
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.fixture
def job(tmp_path):
    (tmp_path / "in.csv").write_text("\n".join(["text", *tickets(60)]))
    return "classify", tmp_path / "in.csv", "--labels", ",".join(LABELS), "--model", "openai:sim"


def test_a_bug_shows_where_it_is_but_not_what_it_held():
    done = with_version_replaced("""
    thread = threading.Thread(target=fail); thread.start(); thread.join()
    loop = asyncio.new_event_loop(); loop.call_soon(fail, os.environ['PERSON'])
    loop.run_until_complete(asyncio.sleep(0))
    try: fail()
    except ValueError as error: raise ExceptionGroup(str(error), [KeyError(str(error))])
    """)
    assert done.returncode == 70
    assert done.stderr.count("in fail\nValueError") == 3 and "KeyError" in done.stderr
    assert not holds_marker(done.stderr)


@pytest.mark.parametrize("reaction", ["raise", "raise ImportError"])
def test_ctrl_c_during_the_first_imports(reaction):
    done = python(f"""
import signal, sys
class Pressing:
    def find_spec(self, name, *_):
        if name == "typer":
            try: signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt: {reaction}
sys.meta_path.insert(0, Pressing())
from coquina.cli import main; main()
""")
    assert done.returncode == 130 and "Traceback" not in done.stderr


def test_a_double_tap_lets_the_clean_up_finish_and_a_later_press_leaves_at_once():
    done = with_version_replaced("""
    from coquina import cli
    cli.monotonic = iter([0, 0.1, 5]).__next__
    try: signal.raise_signal(signal.SIGINT)
    finally:
        signal.raise_signal(signal.SIGINT); print("saved", flush=True)
        signal.raise_signal(signal.SIGINT); print("stuck", flush=True)
    """)
    assert (done.returncode, done.stdout) == (130, "saved\n")
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_ctrl_c_while_the_provider_hangs_loses_no_answer(job, provider, tmp_path):
    hanging = threading.Event()

    async def hang(call):
        if len(provider.calls) > 2:
            hanging.set()
            await asyncio.sleep(600)

    provider.intercept, environment = hang, {"OPENAI_BASE_URL": provider.url}
    job = *job, "--pack-size", 10, "--concurrency", 1
    with subprocess.Popen(
        command(*job), env=os.environ | environment, stderr=subprocess.PIPE, text=True
    ) as process:
        assert hanging.wait(120)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert process.returncode == 130 and "Traceback" not in said
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
    provider.intercept, provider.calls = None, []
    assert coquina(*job, env=environment).returncode == 0
    assert len(provider.items_asked) == 40


def test_a_full_standard_output():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command("--version"), stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1 and "No space left" in done.stderr


@pytest.mark.parametrize("piped", [False, True])
def test_a_full_temporary_folder_is_not_blamed_on_the_input(job, piped, monkeypatch):
    import resource

    # Python would keep the bytecode that the limit cut short, and fail at every later import.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    source = "-" if piped else job[1]
    done = coquina("classify", source, *job[2:], input=job[1].read_text(), preexec_fn=limit)
    assert done.returncode == 2 and "TMPDIR" in done.stderr
