"""The check that packing does no harm."""

import asyncio
import csv
import io
import json
import random
from collections import Counter

import pytest

from coquina import BatchAgent, Classifier, Journal
from coquina.models import OpenAIModel
from coquina.testing import ScriptedModel
from coquina_privacy import Masker, Vault
from simulator import completion, error
from support import LABELS, Triage, agent_for, coquina, model_at, tickets, true_labels, values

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


def unmasked(model, **options):
    return Classifier(LABELS, model, masker=Masker.off(), **options)


def model_that(answer):
    """A scripted model whose answer depends on the item's true label and its pack's size."""

    def reply(request):
        labels, size = [json.loads(item).split()[0] for item in request.items], len(request.items)
        answers = {key: answer(label, key, size) for key, label in enumerate(labels, 1)}
        return answers if size > 1 else {"answer": answers[1]}

    return ScriptedModel(reply)


def sizes(model):
    return [len(request.items) for request in model.requests]


def confused_beyond(most):
    def answer(label, position, size):
        return LABELS[LABELS.index(label) - 1] if size > most and position % 2 else label

    return model_that(answer)


@pytest.mark.parametrize(
    ("copes_with", "chosen"), [(12, 10), pytest.param(1, 1, marks=pytest.mark.slow)]
)
def test_harmful_packing_is_found_undone_and_remembered(caplog, copes_with, chosen):
    journal, texts = Journal(Vault("sqlite://", key=Vault.new_key())), tickets(2000)
    outcomes = unmasked(confused_beyond(copes_with), journal=journal).run_sync(texts[:1000])
    assert values(outcomes) == true_labels(texts[:1000])
    assert f"at most {chosen}." in caplog.text
    later = confused_beyond(copes_with)
    assert values(unmasked(later, journal=journal).run_sync(texts)) == true_labels(texts)
    assert set(sizes(later)) == {chosen}


@pytest.mark.parametrize("seed", range(5))
def test_noise_alone_does_not_shrink_the_pack(caplog, seed):
    chance = random.Random(seed)
    noisy = model_that(lambda label, *_: chance.choice(LABELS) if chance.random() < 0.3 else label)
    unmasked(noisy).run_sync(tickets(1000))
    assert (caplog.text, sizes(noisy).count(50)) == ("", 20)


def test_free_text_beside_a_choice_is_not_a_disagreement():
    model = model_that(lambda label, *place: {"label": label, "reason": f"Because {place}"})
    Triage(model, masker=Masker.off()).run_sync(tickets(1000))
    assert sizes(model).count(1) == 12


@pytest.mark.parametrize(
    "run",
    [
        lambda model: unmasked(model).run_sync(tickets(950)),
        lambda model: unmasked(model, pack_size=50).run_sync(tickets(1000)),
        lambda model: agent_for(str, BatchAgent)(model).run_sync(tickets(1000)),
    ],
    ids=["small job", "chosen size", "free text"],
)
def test_what_is_not_checked(run):
    run(model := confused_beyond(1))
    assert set(sizes(model)) == {50}


@pytest.mark.parametrize(
    "texts",
    [
        [text + " and so on" * 800 for text in tickets(1001)],
        [text for text in tickets(1100) for _ in range(5)],
        [f"{LABELS[n % 2]} E{n}" for n in range(1001)],
    ],
    ids=["long items", "repeated rows", "alternating labels"],
)
def test_harmful_packing_is_found_whatever_the_rows_are_like(texts):
    model = model_that(lambda label, position, size: label if size == 1 else "billing")
    assert values(unmasked(model).run_sync(texts)) == true_labels(texts)


@pytest.mark.parametrize(("chosen", "right"), [(None, True), (50, False)])
def test_a_server_that_proves_to_be_ollama_is_asked_one_item_at_a_time(provider, chosen, right):
    def as_ollama(call):
        reply = confused_in_large_packs(call) or completion(call.pack["1"].split()[0])
        return reply | {"system_fingerprint": "fp_ollama"}

    provider.intercept = as_ollama
    texts = tickets(30)
    outcomes = Classifier(LABELS, model_at(provider), pack_size=chosen).run_sync(texts)
    assert (values(outcomes) == true_labels(texts)) is right
    assert [len(call.pack) for call in provider.calls] == [30] + [1] * 30 * right
