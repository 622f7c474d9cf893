import asyncio
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from simulator import completion
from support import command, coquina, tickets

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


@pytest.mark.parametrize("call", [("classify", *JOB), ("run", "writer", "x"), ("run", "team", "x")])
def test_a_call_that_hangs_is_given_up_after_the_timeout(provider, call):
    async def hang_once(_):
        if len(provider.calls) == 1:
            await asyncio.sleep(600)
        return completion("Done.") if call[0] == "run" else None

    provider.intercept = hang_once
    assert coquina(*call, "--timeout", "1").returncode == 0
    assert provider.calls[1].at - provider.calls[0].at < 30


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_cascade_promises_no_time_left():
    screen, terminal = os.openpty()
    arguments, shown = command("classify", *JOB, "--cascade", "0.98"), b""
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
