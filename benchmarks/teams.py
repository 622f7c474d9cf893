"""How well the sample desk routes, and what the runner adds to the CPU of its agents.

    python benchmarks/teams.py [REQUESTS.csv]

The requests have the columns `text` and `label`, where `none` suits no agent. The default ones
were written and labelled by a language model.
"""

import asyncio
import csv
import subprocess
import sys
import time
from pathlib import Path

from coquina import Agent
from coquina.models import OpenAIModel
from coquina.teams import Sequential, load_team
from coquina.testing import ScriptedModel

ROOT = Path(__file__).parents[1]
# In a process of its own, so that its CPU is not counted.
PROVIDER = """
import sys
from simulator import Provider, completion
with Provider() as provider:
    provider.intercept = lambda call: completion(call.body["messages"][-1]["content"])
    print(provider.url, flush=True)
    sys.stdin.read()
"""


class Member(Agent[str, str]):
    fallback_prompt = "Work on the ticket."

    def on_failure(self, item):
        return ""


async def routing(rows):
    router = load_team(ROOT / "samples/desk/front-desk", ScriptedModel("Done."))
    await router.run("Hello")
    started = time.perf_counter()
    chosen = [(await router.run(row["text"])).step("route").output or "none" for row in rows]
    each = (time.perf_counter() - started) / len(rows)
    for title, is_stray in (("Routed right", False), ("Turned away, of those for nobody", True)):
        pairs = [(r["label"], c) for r, c in zip(rows, chosen, strict=True)]
        hits = [label == choice for label, choice in pairs if (label == "none") == is_stray]
        print(f"{title}: {sum(hits)} of {len(hits)}")
    print(f"{each * 1000:.1f} ms a request")


async def overhead(title, model, texts):
    agents = [Member(model) for _ in range(3)]
    team = Sequential(*agents)

    async def by_hand(text):
        for agent in agents:
            text = (await agent.run(text)).unwrap()

    async def as_a_team(text):
        (await team.run(text)).unwrap()

    best = {by_hand: float("inf"), as_a_team: float("inf")}
    for run in [*best] * 7:
        started = time.process_time()
        for text in texts:
            await run(text)
        best[run] = min(best[run], (time.process_time() - started) / len(texts) * 1e6)
    hand, ours = best.values()
    print(f"Three agents {title}: {hand:,.0f} µs by hand, {ours / hand - 1:+.0%} as a team")


def main():
    path = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("routing_requests.csv")
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    asyncio.run(routing(rows))
    texts = [f"{row['text']} Regards, Dana Whitlock" for row in rows]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PROVIDER], cwd=ROOT / "tests", **pipes) as server:
        url = server.stdout.readline().strip()
        asyncio.run(overhead("over HTTP", OpenAIModel("sim", base_url=url), texts))
    echo = ScriptedModel(lambda request: request.messages[-1].text)
    asyncio.run(overhead("in process", echo, texts))


if __name__ == "__main__":
    main()
