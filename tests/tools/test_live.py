"""Streams over a real socket, and approvals at a real terminal."""

import os
import select
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from coquina.models import OpenAIModel
from models.turns import Turn, in_order
from models.wire import model_of
from support import Writer

PAY = "from coquina.tools import tool\n@tool(approval=True)\ndef pay(): return 'paid'\n"


def test_a_whole_reply_stands_if_the_connection_then_drops():
    body = 'data: {"choices":[{"delta":{"content":"héllo"},"finish_reason":"stop"}]}\n\n'
    head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: 999\r\n\r\n"
    finished = threading.Event()

    def serve():
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(f"{head}{body}data: [DONE]\n\n".encode())
            finished.wait(60)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        agent = Writer(OpenAIModel("m", base_url=url, api_key="k", timeout=30))
        assert "".join(agent.stream_text_sync("Hello.")) == "héllo"
        finished.set()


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
