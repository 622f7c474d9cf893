"""The CPU of a cached prompt look-up, beside that of one call to a simulated model.

python benchmarks/prompt_lookup.py
"""

import asyncio
import runpy
import time
from pathlib import Path

from coquina import Agent
from coquina.models import OpenAIModel
from coquina_privacy import Masker
from coquina_prompts import SqlPrompts

simulator = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "simulator.py"))
CALLS, LOOKUPS = 500, 200_000


class Echo(Agent[str, str]):
    fallback_prompt = "Reply."

    def on_failure(self, item: str) -> str:
        return ""


async def call_seconds(url: str) -> float:
    agent = Echo(OpenAIModel("sim", base_url=url), masker=Masker.off())
    await agent.run("warm up")
    # This thread's CPU alone, so the simulator's is left out.
    started = time.thread_time()
    for _ in range(CALLS):
        (await agent.run("Hello")).unwrap()
    return (time.thread_time() - started) / CALLS


def lookup_seconds() -> float:
    store = SqlPrompts("sqlite://")
    store.save("triage", "Sort it.", client="acme")
    store.get("triage", client="acme")
    started = time.thread_time()
    for _ in range(LOOKUPS):
        store.get("triage", client="acme")
    return (time.thread_time() - started) / LOOKUPS


if __name__ == "__main__":
    with simulator["Provider"]() as provider:
        provider.intercept = lambda call: simulator["completion"]("Hi")
        call = asyncio.run(call_seconds(provider.url))
    lookup = lookup_seconds()
    print(f"Look-up {lookup * 1e6:.2f} µs, call {call * 1e6:.0f} µs: {lookup / call:.2%}")
