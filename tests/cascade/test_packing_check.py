"""The packing check, when a job is stopped or run in parts."""

import asyncio
import csv
import io
from collections import Counter

import pytest

from coquina import Classifier, Journal
from coquina.models import OpenAIModel
from coquina_privacy import Vault
from simulator import completion, error
from support import LABELS, coquina, tickets, true_labels, values

TEXTS = tickets(1200)


@pytest.fixture
def classifier(provider, tmp_path):
    with Vault(f"sqlite:///{tmp_path / 'vault.db'}", key=Vault.new_key()) as vault:
        yield lambda key="key": Classifier(
            LABELS, OpenAIModel("sim", base_url=provider.url, api_key=key), journal=Journal(vault)
        )


def confused_in_large_packs(call):
    if len(call.pack) > 10:
        return completion({"answers": [{"id": int(n), "label": "other"} for n in call.pack]})
    return None


@pytest.mark.slow
@pytest.mark.parametrize("calls_answered", [13, 45, 55])
def test_a_check_that_an_outage_cuts_short_is_no_pass(provider, classifier, calls_answered):
    def run_out(call):
        is_spent = len(provider.calls) > calls_answered
        return error(429, type="insufficient_quota") if is_spent else confused_in_large_packs(call)

    provider.intercept = run_out
    classifier("spent").run_sync(TEXTS)
    provider.intercept = confused_in_large_packs
    assert values(classifier().run_sync(TEXTS)) == true_labels(TEXTS)


async def test_a_stop_during_the_check_loses_none_of_its_answers(provider, classifier):
    loop, rechecking = asyncio.get_running_loop(), asyncio.Event()

    async def hang_after_the_first_look(call):
        if call in provider.calls[13:]:
            loop.call_soon_threadsafe(rechecking.set)
            await asyncio.Event().wait()
        return confused_in_large_packs(call)

    provider.intercept = hang_after_the_first_look
    job = asyncio.create_task(classifier().run(TEXTS))
    await rechecking.wait()
    job.cancel()
    await asyncio.gather(job, return_exceptions=True)
    provider.intercept = confused_in_large_packs
    assert values(await classifier().run(TEXTS)) == true_labels(TEXTS)
    assert Counter(len(call.pack) for call in provider.calls)[50] == 1


@pytest.mark.slow
def test_a_client_spread_thinly_over_a_long_file_is_checked(provider, tmp_path):
    own = [f"{text},acme" for text in TEXTS]
    lines = ["text,client", *own[:600], *["other again,globex"] * 20_000, *own[600:]]
    (path := tmp_path / "in.csv").write_text("\n".join(lines))
    provider.intercept = confused_in_large_packs
    ran = coquina(
        *("classify", path, "--labels", ",".join(LABELS), "--model", "openai:sim", "-o", "-"),
        *("--column", "text", "--client-column", "client"),
        env={"OPENAI_BASE_URL": provider.url},
    )
    rows = [row for row in csv.DictReader(io.StringIO(ran.stdout)) if row["client"] == "acme"]
    assert [row["label"] for row in rows] == true_labels(TEXTS)
