"""Objects that are made, and perhaps used, before the process forks its workers."""

import json
import multiprocessing
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from coquina import Budget, Meter
from coquina.cost import read_charges
from coquina.models import Reply, Text
from coquina.outcome import Usage
from coquina.testing import ScriptedModel
from coquina_privacy import Vault
from coquina_prompts import HttpPrompts, Prompt, SqlPrompts
from support import Writer

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork"),
]

_work = None


def _do(number):
    return _work(number)


def in_workers(work, count):
    """Leaving the pool kills its workers, so nothing is saved on their way out."""
    global _work
    _work = work
    with multiprocessing.get_context("fork").Pool(4) as pool:
        return pool.map_async(_do, range(count), 1).get(20)


def priced_writer(**options):
    model = ScriptedModel(Reply((Text("Done."),), usage=Usage(1000, 100)))
    model.name, model.provider = "gpt-4o", "openai"
    return Writer(model, **options)


@pytest.mark.parametrize("parents_calls", [0, 2])
def test_every_workers_calls_are_saved(database_url, parents_calls):
    vault = Vault(database_url, key=Vault.new_key())
    with Meter(vault) as meter:
        writer = priced_writer(meter=meter)
        for _ in range(parents_calls):
            writer.run_sync("x", client="acme")
        assert all(in_workers(lambda _: writer.run_sync("x", client="acme").ok, 20))
    (charge,) = read_charges(vault)
    assert (charge.run_id, charge.calls) == (meter.run_id, 20 + parents_calls)
    assert charge.usage == Usage(1000 * charge.calls, 100 * charge.calls)
    assert charge.cost == pytest.approx(0.0035 * charge.calls)


def test_workers_share_one_budget():
    writer = priced_writer(budget=(budget := Budget(0.035)))
    assert writer.run_sync("x")
    answered = 1 + sum(in_workers(lambda _: writer.run_sync("x").ok, 40))
    assert 6 <= answered <= 10
    assert budget.spent == pytest.approx(0.0035 * answered)


def own_texts(store):
    return in_workers(lambda n: [store.get("k", client=f"c{n}").text for _ in range(20)], 8)


def test_each_worker_gets_its_own_clients_prompt_from_a_database(database_url):
    store = SqlPrompts(database_url, cache_seconds=0)
    for number in range(8):
        store.save("k", f"c{number}", client=f"c{number}")
    assert own_texts(store) == [[f"c{number}"] * 20 for number in range(8)]


def test_each_worker_gets_its_own_clients_prompt_from_a_server():
    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def do_GET(self):
            (client,) = parse_qs(urlsplit(self.path).query)["client"]
            body = json.dumps(Prompt("k", client, 1, client).to_json()).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        store = HttpPrompts(f"http://127.0.0.1:{server.server_port}", cache_seconds=0)
        try:
            assert store.get("k", client="parent").text == "parent"
            assert own_texts(store) == [[f"c{number}"] * 20 for number in range(8)]
        finally:
            server.shutdown()
