"""A server may remember things, so clients share no connection to it."""

import gc

import pytest

from coquina.tools.mcp import server as servers
from tools.mcp.support import QUESTION, Helper, Shop, calling, eventually, is_running

pytest.importorskip("mcp")
pytestmark = pytest.mark.slow


def process_for(client, server):
    outcome = Helper(calling("shop_pid"), tools=[server]).run_sync(QUESTION, client=client)
    return outcome.tool_calls[0].result


def test_each_client_has_a_process_of_its_own_and_only_the_latest_are_kept(tmp_path, monkeypatch):
    with Shop("stdio", tmp_path) as shop:
        server = shop.server()
        acme, globex = process_for("acme", server), process_for("globex", server)
        assert acme == process_for("ACME", server) != globex
        monkeypatch.setattr(servers, "_MOST_CONNECTIONS", 2)
        initech = process_for("initech", server)
        gc.collect()
        assert eventually(lambda: not is_running(globex)) and is_running(acme)
    assert not is_running(acme) and not is_running(initech)


def test_a_server_that_remembers_nothing_can_be_shared(tmp_path):
    with Shop("stdio", tmp_path) as shop:
        server = shop.server(shared=True)
        assert process_for("acme", server) == process_for("globex", server)
