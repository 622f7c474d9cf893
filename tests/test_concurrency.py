"""Loops, threads, processes and interruptions."""

import asyncio
import itertools
import multiprocessing
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from coquina import Classifier, Interrupted
from coquina.testing import ScriptedModel
from simulator import error
from support import LABELS, Writer, agent_for, kinds, model_at, tickets, true_labels, values


def scripted(**options):
    return Classifier(LABELS, ScriptedModel.for_items(lambda item: item.split()[0]), **options)


async def test_a_sync_call_works_inside_a_running_loop(provider):
    classifier = Classifier(LABELS, model_at(provider))
    assert values(classifier.run_sync(["billing x"])) == values(await classifier.run(["billing x"]))


def test_a_hook_may_run_another_agent():
    inner = Writer(ScriptedModel("inner"))
    model = ScriptedModel(lambda request: f"got {request.messages[-1].text}")
    outer = agent_for(str, shape_input=lambda self, item: inner.run_sync(item).value)
    assert outer(model).run_sync("x").value == "got inner"


def test_one_agent_serves_many_threads_and_loops(provider):
    classifier = Classifier(LABELS, model_at(provider))

    def work(n):
        texts = tickets(80)[n:]
        outcomes = classifier.run_sync(texts) if n % 2 else asyncio.run(classifier.run(texts))
        return values(outcomes) == true_labels(texts)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(12)))


@pytest.mark.slow
def test_connections_end_with_their_loop(provider):
    program = f"""
import asyncio
from coquina import Classifier
from coquina.models import OpenAIModel
agent = Classifier(["a", "b"], OpenAIModel("sim", base_url="{provider.url}"))
for _ in range(2):
    assert asyncio.run(agent.run(["a x"]))[0]
    loop = asyncio.new_event_loop()
    assert loop.run_until_complete(agent.run(["a x"]))[0]
    loop.close()
assert agent.run_sync(["a x"])[0]
unfinished = agent.iterate_sync(f"a {{n}}" for n in range(9000))
next(unfinished)
"""
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    )
    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_agents_and_outcomes_cross_processes(provider):
    classifier = Classifier(LABELS, model_at(provider))
    here = classifier.run_sync(["billing x", "POISON"])
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        there = pool.submit(classifier.run_sync, ["billing x", "POISON"]).result(60)
    assert there == here == pickle.loads(pickle.dumps(here))


async def test_iterate_reads_a_bounded_way_ahead():
    counter = itertools.count()
    endless = (f"billing E{n}" for n in counter)
    outcomes = scripted().iterate(endless)
    assert [(await anext(outcomes)).item for _ in range(2)] == ["billing E0", "billing E1"]
    await outcomes.aclose()
    assert next(counter) < 5000


def test_iterate_sync_reads_its_source_in_the_callers_thread():
    rows = sqlite3.connect(":memory:").execute("values ('billing a'), ('other b')")
    assert values(scripted().iterate_sync(text for (text,) in rows)) == ["billing", "other"]


def test_a_failing_source_raises_after_the_items_already_read():
    def source():
        yield from tickets(70)
        raise OSError("disk")

    seen = []
    with pytest.raises(OSError, match="disk"):
        seen.extend(scripted().iterate_sync(source()))
    assert values(seen) == true_labels(tickets(70))


async def test_cancellation_propagates_and_sends_nothing_new(clock, provider):
    provider.intercept = lambda call: error(503, headers={"retry-after": "1"})
    task = asyncio.create_task(Classifier(LABELS, model_at(provider)).run(tickets(10)))
    while not provider.calls:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.sleep(1.2)
    assert len(provider.calls) == 1


def test_ctrl_c_during_a_retry_wait_keeps_finished_results(provider):
    def stall_the_first_pack(call):
        if "E0" not in call.text:
            return None
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        return error(503, headers={"retry-after": "60"})

    provider.intercept = stall_the_first_pack
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(Interrupted) as raised:
        Classifier(LABELS, model_at(provider)).run_sync(tickets(100))
    signal.signal(signal.SIGINT, handler)
    assert kinds(raised.value.outcomes) == ["not_sent"] * 50 + [None] * 50
    assert len(provider.calls) == 2


def test_importing_loads_nothing_heavy():
    heavy = "{'openai', 'numpy', 'onnxruntime', 'pydantic', 'sqlalchemy'}"
    program = f"import sys, coquina.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
