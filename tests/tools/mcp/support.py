"""Starts the test servers, and calls their tools through an agent."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from coquina import Agent
from coquina.models import Reply, ToolCall
from coquina.testing import ScriptedModel
from coquina.tools.mcp import McpServer

SHOP = Path(__file__).with_name("shop.py")
EMAIL = "dana.whitlock@example.com"
QUESTION = f"What did {EMAIL} order?"


class Helper(Agent[str, str]):
    key = "test.mcp"
    fallback_prompt = "Help."

    def on_failure(self, item):
        return "(failed)"


def calling(name, **arguments):
    return ScriptedModel(Reply((ToolCall("1", name, json.dumps(arguments)),)), "Done.")


def use(server, name, **arguments):
    outcome = Helper(calling(name, **arguments), tools=[server]).run_sync(QUESTION)
    assert outcome.ok, outcome.failure
    return outcome.tool_calls[0]


def eventually(condition):
    deadline = time.monotonic() + 5
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


class Shop:
    def __init__(self, transport, folder):
        self.transport, self.folder, self.port = transport, folder, 0
        self._process, self._servers = None, []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.disconnect()
        self.stop()

    def start(self):
        if self.transport != "stdio":
            command = [sys.executable, SHOP, self.transport, self.folder, str(self.port)]
            self._process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            self.port = int(self._process.stdout.readline())

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def restart(self):
        if self.transport == "stdio" and is_running(pid := self.noted("starts")[-1]):
            os.kill(pid, signal.SIGKILL)
        self.stop()
        self.start()

    def server(self, key="s3cret-header", **options):
        if self.transport == "stdio":
            command = (sys.executable, SHOP, "stdio", self.folder)
            server = McpServer.stdio(*command, env={"KEY": key}, **options)
        else:
            url = f"http://me:s3cret-password@127.0.0.1:{self.port}/mcp?key=s3cret-query"
            make = McpServer.sse if self.transport == "sse" else McpServer.http
            server = make(url, headers={"X-Key": key}, **options)
        self._servers.append(server)
        return server

    def disconnect(self):
        while self._servers:
            self._servers.pop().close()

    def noted(self, kind):
        path = self.folder / f"{kind}.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
