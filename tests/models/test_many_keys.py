"""A server that gives each tenant a key keeps only so many of them."""

import asyncio
import gc
import ssl
import threading
import weakref

import openai

from coquina import credentials
from coquina.credentials import Credentials
from coquina.models import OpenAIModel
from coquina_privacy import Vault
from simulator import completion
from support import Writer, model_at


def alive(kind):
    gc.collect()
    return sum(issubclass(type(each), kind) for each in gc.get_objects())


async def test_clients_of_keys_not_in_use_are_freed_and_a_call_under_way_survives(provider):
    async def answer(call):
        if "slow" in call.text:
            await asyncio.to_thread(others_done.wait, 30)
        return completion(call.headers["Authorization"])

    provider.intercept, others_done = answer, threading.Event()
    model = model_at(provider)
    slow = asyncio.create_task(Writer(model, retries=0).run("slow"))
    await Writer(model).run("quick")
    before = alive(openai.AsyncOpenAI), alive(ssl.SSLContext)
    for number in [*range(80), 0]:
        outcome = await Writer(model.with_credentials(api_key=f"key-{number}")).run("quick")
        assert outcome.value == f"Bearer key-{number}"
    others_done.set()
    assert (await slow).value == "Bearer test-key"
    assert alive(openai.AsyncOpenAI) - before[0] <= 40
    assert alive(ssl.SSLContext) <= before[1]


def test_a_model_under_a_replaced_key_is_kept_only_while_it_is_used(tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_MODELS_KEPT", 2, raising=False)
    stored = Credentials(Vault(f"sqlite:///{tmp_path / 'vault.db'}", key=bytes(32)))
    model = OpenAIModel("sim", api_key="shared")

    def under(key):
        stored.set("openai", client="acme", api_key=key)
        return stored.apply(model, "acme")

    in_use, others = under("first"), [weakref.ref(under(f"key-{n}")) for n in range(5)]
    gc.collect()
    assert [other() is not None for other in others] == [False, False, False, True, True]
    assert under("first") is in_use
