import asyncio
import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from simulator import completion
from support import coquina, forked_command, tickets

JOB = ("in.csv", "--labels", "billing,technical,other")


@pytest.fixture(autouse=True)
def place(tmp_path, provider, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("COQUINA_MODEL", "openai:sim")
    Path("in.csv").write_text("\n".join(["text", *tickets(3)]))
    for name in ("writer", "team"):
        Path(name).mkdir()
    Path("writer/system-prompt.md").write_text("Write.")
    Path("team/team.yaml").write_text("pattern: sequential\nsteps: [{agent: writer}]")


@pytest.mark.slow
@pytest.mark.parametrize("call", [("classify", *JOB), ("run", "writer", "x"), ("run", "team", "x")])
def test_a_call_that_hangs_is_given_up_after_the_timeout(provider, call):
    async def hang_once(_):
        if len(provider.calls) == 1:
            await asyncio.sleep(600)
        return completion("Done.") if call[0] == "run" else None

    provider.intercept = hang_once
    assert coquina(*call, "--timeout", "2").returncode == 0
    assert provider.calls[1].at - provider.calls[0].at < 30


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_cascade_promises_no_time_left():
    screen, terminal = os.openpty()
    arguments, shown = forked_command("classify", *JOB, "--cascade", "0.98"), b""
    with subprocess.Popen(arguments, stderr=terminal, env={**os.environ, "TERM": "xterm"}):
        os.close(terminal)
        with suppress(OSError):
            while piece := os.read(screen, 4096):
                shown += piece
    os.close(screen)
    assert b"Labelling and learning" in shown
    assert b"-:--:--" not in shown


def test_mistaking_a_team_for_an_agent_is_explained():
    assert "is a team" in coquina("chat", "team", input="").stderr
    coquina("classify", *JOB)
    assert "Only a team's runs are kept" in coquina("status", "0123").stderr


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs file locks")
def test_the_same_command_waits_its_turn_and_pays_for_nothing(provider):
    asked, may_answer = threading.Event(), threading.Event()

    async def hold_the_first(_):
        if not asked.is_set():
            asked.set()
            await asyncio.to_thread(may_answer.wait, 120)

    provider.intercept = hold_the_first
    with subprocess.Popen(forked_command("classify", *JOB)) as first:
        asked.wait(120)
        with subprocess.Popen(forked_command("classify", *JOB), stderr=subprocess.PIPE) as second:
            has_waited = any(b"Waiting for another" in line for line in second.stderr)
            may_answer.set()
            second.stderr.read()
    assert (has_waited, first.returncode, second.returncode) == (True, 0, 0)
    assert len(provider.calls) == 1


def test_a_reply_that_is_cut_off_names_a_flag_that_helps(provider):
    provider.intercept = lambda call: (
        None if "4321" in str(call.body) else completion("{", "length")
    )
    assert "--max-output-tokens" in coquina("classify", *JOB).stderr
    assert coquina("classify", *JOB, "--max-output-tokens", "4321").returncode == 0


@pytest.mark.parametrize(
    "call", [("classify", *JOB, "--instructions", "x"), ("run", "writer", "x")]
)
def test_a_missing_model_names_the_flag(call):
    refused = coquina(*call, env={"COQUINA_MODEL": ""})
    assert (refused.returncode, "--model" in refused.stderr) == (2, True)


def test_a_misspelt_key_is_announced_for_mixed_clients():
    Path("in.csv").write_text("client,text\nacme,billing one\nglobex,billing two")
    ran = coquina("classify", *JOB, "--client-column", "client", "--key", "typo")
    assert "none is stored for typo, so the fallback is used for 2 clients" in ran.stderr
