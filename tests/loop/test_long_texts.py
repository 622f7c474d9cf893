"""While one run's long text is being masked, the others go on."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from coquina import Classifier
from coquina.models import Reply
from coquina.models.protocol import ToolCall
from coquina.teams import Sequential
from coquina.testing import ScriptedModel
from coquina_privacy import Masker
from support import LABELS, Writer, agent_for

LOG = "GET /orders 200\n" * 800


class SlowDetector:
    """Takes as long over the log as the test wants."""

    def __init__(self):
        self.is_busy, self.may_finish, self.gave_up = threading.Event(), threading.Event(), False

    def __call__(self, text):
        if "/orders" in text:
            self.is_busy.set()
            self.gave_up = self.gave_up or not self.may_finish.wait(3)
        return []


def read_log() -> str:
    """Return the log."""
    return LOG


def as_an_item(masker):
    return Writer(ScriptedModel("Done."), masker=masker), LOG, {}


def in_a_batch(masker):
    model = ScriptedModel.for_items(lambda item: "other")
    return Classifier(LABELS, model, masker=masker), ["short", LOG], {}


def as_a_variable(masker):
    agent = agent_for(str, fallback_prompt="Read {{log}}")(ScriptedModel("Done."), masker=masker)
    return agent, "Why?", {"variables": {"log": LOG}}


def from_a_tool(masker):
    model = ScriptedModel(Reply((ToolCall("1", "read_log", "{}"),)), "Done.")
    return Writer(model, masker=masker, tools=[read_log]), "Why?", {}


def in_a_team(masker):
    return Sequential(Writer(ScriptedModel("Done.")), masker=masker), LOG, {}


ways_in = pytest.mark.parametrize(
    "way", [as_an_item, in_a_batch, as_a_variable, from_a_tool, in_a_team]
)


def is_answered(result):
    return all(result) if isinstance(result, list) else result.ok


@ways_in
def test_another_thread_is_answered_meanwhile(way):
    agent, item, options = way(Masker(detectors=[slow := SlowDetector()]))
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(agent.run_sync, item, **options)
        assert slow.is_busy.wait(30)
        assert Writer(ScriptedModel("Hi.")).run_sync("Hello").value == "Hi."
        slow.may_finish.set()
    assert is_answered(long.result())
    assert not slow.gave_up


@ways_in
async def test_another_task_is_answered_meanwhile(way):
    agent, item, options = way(Masker(detectors=[slow := SlowDetector()]))
    long = asyncio.create_task(agent.run(item, **options))
    assert await asyncio.to_thread(slow.is_busy.wait, 30)
    assert (await Writer(ScriptedModel("Hi.")).run("Hello")).value == "Hi."
    slow.may_finish.set()
    assert is_answered(await long)
    assert not slow.gave_up


def test_sessions_that_join_one_another_from_threads_never_share_a_placeholder():
    masker = Masker()
    run = masker.session()
    texts = [" ".join(f"u{n}@host{part}.example" for n in range(400)) for part in range(4)]
    with ThreadPoolExecutor(4) as pool:
        masked = list(pool.map(lambda text: masker.session(joining=run).mask(text), texts))
    assert list(map(run.restore, masked)) == texts


def test_a_check_of_a_long_text_may_run_an_agent_even_inside_a_hook():
    def ask_a_judge(text):
        assert Writer(ScriptedModel("Fine.")).run_sync("Is it fine?")

    inner = Writer(ScriptedModel("Read."), input_checks=[ask_a_judge])
    outer = agent_for(str, shape_input=lambda self, item: inner.run_sync(item).value)
    assert (
        outer(ScriptedModel(lambda asked: asked.messages[-1].text)).run_sync(LOG).value == "Read."
    )
