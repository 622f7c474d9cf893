"""What runs on the driver and on a worker, without starting Ray."""

import asyncio
import pickle
import sys
from datetime import date
from types import SimpleNamespace
from typing import Any

import pytest
from aiohttp import web
from pydantic import BaseModel

from coquina import BatchAgent, Classifier
from coquina.batch.journal import Journal
from coquina.batch.ray import run_dataset
from coquina.batch.ray.limiter import Limiter, Quota
from coquina.errors import ConfigurationError
from coquina.models import FallbackModel
from coquina_privacy import Masker, Vault
from simulator import completion, error
from support import LABELS, Writer, agent_for, model_at, tickets

pa = pytest.importorskip("pyarrow")

from coquina.batch.ray.worker import ValueColumn, Worker, settled_column  # noqa: E402


class LocalLimiter:
    """The real limiter, behind an actor's way of being called."""

    def __init__(self):
        self.quotas, self._limiter = [], Limiter()
        self.permit = SimpleNamespace(remote=self._permit)
        self.settle = SimpleNamespace(remote=self._settle)

    def _permit(self, quota, tokens):
        self.quotas.append(quota)
        return self._limiter.permit(quota, tokens)

    def _settle(self, permit, **facts):
        return asyncio.ensure_future(self._limiter.settle(permit, **facts))


def work(agent, texts, limiter=None):
    return Worker(agent, "text", {}, limiter or LocalLimiter())(pa.table({"text": texts}))


def test_rows_that_masking_made_alike_go_to_review(provider):
    shops = ["Initech", "Globex", "Umbrella"]
    agent = Classifier(LABELS, model_at(provider), masker=Masker(known={"SHOP": shops}))
    table = work(agent, [*(f"billing was by {shop}" for shop in shops), "billing x"])
    assert table["status"].to_pylist() == ["review", "review", "review", "ok"]


class Line(BaseModel):
    due: date | None
    amounts: list[float]


class Tree(BaseModel):
    children: list["Tree"]


@pytest.mark.parametrize(
    ("annotation", "value", "stored"),
    [
        (int | None, 3, 3),
        (list[Line], [{"due": None, "amounts": [1.5]}], [{"due": None, "amounts": [1.5]}]),
        (Tree, {"children": []}, '{"children": []}'),
        (dict[str, int], {"é": 1}, '{"é": 1}'),
        (int | str, 1, "1"),
        (Any, "a", '"a"'),
    ],
)
def test_a_value_column_has_one_type_whatever_its_rows(annotation, value, stored):
    column = ValueColumn(annotation)
    assert column.array([value, None]).to_pylist() == [stored, None]
    assert column.array([None]).type == column.array([value]).type


def test_an_answer_that_arrow_refuses_fails_only_its_row(provider):
    class Count(BaseModel):
        count: int

    provider.answer = lambda item: {"count": 10 ** len(item)}
    rows = work(
        agent_for(Count, BatchAgent)(model_at(provider)), ["a", "too long " * 4]
    ).to_pydict()
    assert rows["value"] == [{"count": 10}, None]
    assert rows["status"] == ["ok", "failed"]


def test_a_failed_batch_has_the_schema_of_any_other(provider):
    agent = Classifier(LABELS, model_at(provider))
    failed = work(agent, ["POISON pill"])
    assert failed["status"].to_pylist() == ["failed"]
    assert failed.schema == work(agent, tickets(2)).schema


def test_after_a_rejected_key_packs_do_not_queue_for_permits(provider):
    provider.intercept = lambda call: error(401, "Bad key.")
    limiter = LocalLimiter()
    agent = Classifier(LABELS, model_at(provider), pack_size=1, concurrency=1)
    assert work(agent, tickets(9), limiter)["status"].to_pylist() == ["failed"] * 9
    assert len(limiter.quotas) == 1


def test_limits_in_headers_reach_the_limiter(provider):
    headers = {"x-ratelimit-limit-requests": "6000", "x-ratelimit-remaining-requests": "5999"}
    provider.intercept = lambda call: web.json_response(
        completion({"answers": provider.entries(call)}), headers=headers
    )
    limiter = LocalLimiter()
    work(Classifier(LABELS, model_at(provider), pack_size=1, concurrency=1), tickets(2), limiter)
    assert [queue.pacer.has_headers for queue in limiter._limiter._queues.values()] == [True]


def test_each_member_of_a_chain_has_its_own_limit_and_no_key_reaches_the_limiter(provider):
    chain = FallbackModel(model_at(provider), model_at(provider, headers={"X-Project": "other"}))
    provider.intercept = lambda call: None if "X-Project" in call.headers else error(401)
    limiter = LocalLimiter()
    assert work(Classifier(LABELS, chain), tickets(1), limiter)["status"].to_pylist() == ["ok"]
    assert len(set(limiter.quotas)) == 2
    assert b"test-key" not in pickle.dumps(limiter.quotas)


async def test_a_crowd_of_first_calls_waits_for_one_reply():
    limiter, quota = Limiter(), Quota("model", None, None)
    permits = [asyncio.create_task(limiter.permit(quota, 10)) for _ in range(40)]
    first = await permits[0]
    await asyncio.sleep(0)
    assert sum(permit.done() for permit in permits) == 8
    await limiter.settle(first, used=10, limits=None, throttled=False)
    assert len(await asyncio.gather(*permits)) == 40


async def test_a_restarted_limiter_ignores_earlier_permits():
    permit, restarted = await Limiter().permit(Quota("model", None, None), 10), Limiter()
    await restarted.settle(permit, used=10, limits=None, throttled=True)
    assert not restarted._queues


def test_the_text_column_is_chosen_from_the_first_rows(provider):
    sample = pa.table({"id": range(20), "body": tickets(20)})
    assert settled_column(Classifier(LABELS, model_at(provider)), [sample], None) == "body"


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setitem(sys.modules, "ray.data", None)
    with pytest.raises(ConfigurationError, match=r"pip install 'coquina\[ray\]'"):
        run_dataset(None, None)


def test_mistakes_raise_before_the_dataset_is_touched(provider, tmp_path):
    pytest.importorskip("ray.data")
    model = model_at(provider)
    journal = Journal(Vault(f"sqlite:///{tmp_path / 'vault.db'}", key=Vault.new_key()))
    with pytest.raises(ConfigurationError, match="Pass a function that builds the agent"):
        run_dataset(Classifier(LABELS, model, journal=journal), None)
    with pytest.raises(ConfigurationError, match="Expected a BatchAgent"):
        run_dataset(Writer(model), None)
    with pytest.raises(ConfigurationError, match="`workers`"):
        run_dataset(Classifier(LABELS, model), None, workers=0)
    with pytest.raises(ConfigurationError, match="`budget` cannot be shared"):
        run_dataset(Classifier(LABELS, model, budget=5), None)
    with pytest.raises(TypeError, match="Ray dataset, not a list"):
        run_dataset(Classifier(LABELS, model), [])
