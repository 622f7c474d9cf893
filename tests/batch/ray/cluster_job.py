"""Runs jobs on a real Ray cluster, and writes down what happened for `test_cluster.py`.

Ray probes outside addresses when it starts, so this refuses to run where it could reach any.
"""

import asyncio
import gc
import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

from pydantic import BaseModel

from coquina import BatchAgent, Classifier
from coquina.batch.journal import Journal
from coquina.batch.ray import run_dataset
from coquina.batch.ray.limiter import Quota, job_limiter
from coquina.models import OpenAIModel
from coquina.tables import TableError
from coquina_privacy import Vault
from simulator import Provider

LABELS = ["billing", "technical", "other"]
ROWS, PACK_SIZE, CONCURRENCY, BATCH_SIZE = 1200, 10, 4, 150
REQUESTS_PER_MINUTE = 360
KILL_AT_CALL = 10


def rows():
    texts = [
        f"{LABELS[n * n % 7 % 3]} zebrafish error E{n} from user{n}@example.com"
        for n in range(ROWS)
    ]
    texts[-1] += " POISON"
    return [{"n": n, "status": n if n % 2 else None, "text": text} for n, text in enumerate(texts)]


class Assassin:
    """Kills one worker while it waits for a reply, part of the way through its batch."""

    def __init__(self, provider):
        self.provider, self.victim, self.workers = provider, None, []

    async def __call__(self, call):
        worker = int(call.headers["X-Worker"])
        self.workers.append(worker)
        is_due = self.workers.count(worker) >= KILL_AT_CALL and len(set(self.workers)) == 2
        if self.victim is None and is_due:
            self.victim = worker
            os.kill(worker, signal.SIGKILL)
        # Two workers have to overlap, however unevenly they start.
        while len(self.workers) > KILL_AT_CALL // 2 and len(set(self.workers)) < 2:  # noqa: ASYNC110
            await asyncio.sleep(0.05)


def classifier_maker(url, database, key):
    def make():
        model = OpenAIModel(
            "sim",
            base_url=url,
            api_key="test-key",
            requests_per_minute=REQUESTS_PER_MINUTE,
        )
        return Classifier(
            LABELS,
            Signed(model),
            journal=Journal(Vault(database, key=key)),
            pack_size=PACK_SIZE,
            concurrency=CONCURRENCY,
        )

    return make


class Signed:
    """Tells the provider which process calls, without making each a separate account."""

    def __init__(self, model):
        self.name, self.endpoint = model.name, model.endpoint
        self.requests_per_minute = model.requests_per_minute
        headers = {"X-Worker": str(os.getpid())}
        self._model = OpenAIModel("sim", base_url=model.base_url, api_key="k", headers=headers)

    async def complete(self, request):
        return await self._model.complete(request)


class Order(BaseModel):
    sku: str
    count: int


class Checked(BaseModel):
    sku: str
    doubled: int


class Checker(BatchAgent[Order, Checked]):
    fallback_prompt = "Double the count."

    def on_failure(self, item):
        return Checked(sku="", doubled=0)


def doubled(item):
    order = json.loads(item) if isinstance(item, str) else item
    return {"sku": order["sku"], "doubled": order["count"] * 2}


def killed_job(data, database):
    with Provider(latency=0.05) as provider:
        provider.intercept = assassin = Assassin(provider)
        make = classifier_maker(provider.url, database, Vault.new_key())
        dataset = data.from_items(rows(), override_num_blocks=1)
        labelled = run_dataset(make, dataset, client="acme", batch_size=BATCH_SIZE).take_all()
        calls = [
            {"at": call.at, "worker": int(call.headers["X-Worker"]), "items": [*call.pack.values()]}
            for call in provider.calls
        ]
        # Without Ray, to show that one journal serves both.
        again = make().run_sync([row["text"] for row in rows()[:-1]], client="acme")
        try:
            run_dataset(make, dataset, "txet")
        except TableError as error:
            refusal = str(error)
        return {
            "rows": labelled,
            "calls": calls,
            "victim": assassin.victim,
            "sources_again": sorted({outcome.source for outcome in again}),
            "refusal": refusal,
        }


def typed_job(data, folder):
    from pyarrow import parquet

    with Provider(doubled) as provider:
        agent = Checker(OpenAIModel("sim", base_url=provider.url, api_key="test-key"))
        orders = data.from_items([{"sku": "hat", "count": count} for count in range(5)])
        checked = run_dataset(agent, orders)
        checked.take_all()
        checked.write_parquet(str(folder / "orders"))
    typed = parquet.read_table(folder / "orders").sort_by("count").to_pylist()
    return {"typed": typed, "typed_asked": len(provider.items_asked)}


def limiter_outlives_its_first_user(ray):
    """A second dataset finds the limiter by name, and the first may be freed at any moment."""
    first, second = job_limiter(), job_limiter()
    ray.get(first.permit.remote(quota := Quota("any", None, None), 1))
    del first
    gc.collect()
    time.sleep(1)
    return bool(ray.get(second.permit.remote(quota, 1)))


def main(database, folder):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Run this only in a network namespace that has loopback alone.")
    import ray.data

    ray.init(
        address="local",
        include_dashboard=False,
        num_cpus=2,
        object_store_memory=200_000_000,
        _temp_dir=str(folder / "ray"),
    )
    try:
        report = {"limiter_lives": limiter_outlives_its_first_user(ray)}
        report |= killed_job(ray.data, database) | typed_job(ray.data, folder)
    finally:
        ray.shutdown()
    (folder / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
