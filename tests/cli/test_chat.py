import json
import os
import select
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from models.turns import Turn, in_order
from models.wire import model_of
from support import coquina, forked_command

PAY = "from coquina.tools import tool\n@tool(approval=True)\ndef pay(): return 'paid'\n"


def test_chat_goes_on_after_a_restart_and_piped_text_cannot_approve(server, tmp_path):
    (folder := tmp_path / "helper").mkdir()
    (folder / "system-prompt.md").write_text("Help.")
    (folder / "agent.yaml").write_text("tools: [look, pay]")
    (tmp_path / "mine.py").write_text(
        "from coquina.tools import tool\n"
        "def look(who: str): return who == 'Dana Whitlock'\n"
        "pay = tool(lambda: 1, name='pay', approval=True)"
    )
    calls = [("look", {"who": "[PERSON_1]"}), ("pay", {})]
    in_order(server, Turn(calls=calls), Turn("Found [PERSON_1]."), Turn("Yes, [PERSON_1]."))

    def chat(lines):
        arguments = (folder, "--tools", "mine", "--conversation", "c", "--model", "openai:sim")
        env = {"OPENAI_BASE_URL": f"{server.url}/v1"}
        return coquina("chat", *arguments, input=lines, env=env, cwd=tmp_path)

    first = chat("Find Dana Whitlock.\n/exit\nyes\n")
    assert (first.returncode, first.stdout) == (0, "Found Dana Whitlock.\n")
    assert "[pay: refused]" in first.stderr
    assert chat("Sure?\n").stdout == "Yes, Dana Whitlock.\n"
    assert '"content": "true"' in json.dumps(server.calls[-1].body)


def test_chat_carries_on_after_a_database_error(server, tmp_path):
    (folder := tmp_path / "helper").mkdir()
    (folder / "system-prompt.md").write_text("Help.")
    in_order(server, Turn("One."), Turn("Three."))
    env = os.environ | {
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "COQUINA_DATABASE_URL": f"sqlite:///{tmp_path / 'v.db'}",
    }
    arguments = forked_command("chat", folder, "--model", "openai:sim")

    def rename(old, new):
        with closing(sqlite3.connect(tmp_path / "v.db")) as database:
            database.execute(f"ALTER TABLE {old} RENAME TO {new}")

    with Popen(arguments, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as chat:
        print("First.", file=chat.stdin, flush=True)
        assert chat.stdout.readline() == "One.\n"
        rename("coquina_records", "away")
        print("Second.", file=chat.stdin, flush=True)
        assert any("no such table" in line for line in chat.stderr)
        rename("away", "coquina_records")
        assert (chat.communicate("Third.\n")[0], chat.returncode) == ("Three.\n", 1)
    assert [m["content"] for m in server.calls[-1].body["messages"][1:]] == [
        "First.",
        "One.",
        "Third.",
    ]


@pytest.mark.slow
def test_an_approval_follows_the_text_and_ignores_pasted_lines(server, tmp_path):
    ours, theirs = pytest.importorskip("pty").openpty()
    (tmp_path / "bot").mkdir()
    (tmp_path / "bot/system-prompt.md").write_text("Help.")
    (tmp_path / "bot/agent.yaml").write_text("tools: [pay]")
    (tmp_path / "paying.py").write_text(PAY)
    in_order(server, Turn("I will pay it now.", [("pay", {})]), Turn("Done."))
    settings = {
        "OPENAI_BASE_URL": model_of("openai", server).base_url,
        "OPENAI_API_KEY": "k",
        "COQUINA_HOME": str(tmp_path / "home"),
    }

    def until(ending):
        shown = ""
        while ending not in shown:
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096).decode()
        return shown

    command = Path(sys.executable).with_name("coquina")
    words = [command, "chat", "bot", "--tools", "paying.py", "--model", "openai:m"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(words, cwd=tmp_path, env=os.environ | settings, **streams) as chat:
        try:
            until("> ")
            os.write(ours, b"Pay.\ny\n")
            assert "I will pay it now." in until("[y/N] ").partition("Allow")[0]
            os.write(ours, b"n\n")
            assert "[pay: refused]" in until("Done.")
        finally:
            chat.kill()
            os.close(ours)
            os.close(theirs)
