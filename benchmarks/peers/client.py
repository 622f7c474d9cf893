"""Runs one library on the workload, and prints what it measured. Started by run.py."""

import asyncio
import json
import sys
import time
from typing import Literal

import workload
from pydantic import BaseModel

Label = Literal[tuple(workload.LABELS)]


class One(BaseModel):
    label: Label


class Entry(BaseModel):
    id: int
    label: Label


class Many(BaseModel):
    answers: list[Entry]


def messages(text):
    return [{"role": "system", "content": workload.PROMPT}, {"role": "user", "content": text}]


def openai_client(url, timeout):
    import openai

    transport = openai.DefaultAioHttpClient()
    return openai.AsyncOpenAI(
        base_url=url, api_key="x", max_retries=6, timeout=timeout, http_client=transport
    )


def openai_parse(client):
    async def ask(texts):
        reply = await client.chat.completions.parse(
            model="sim", messages=messages(texts[0]), response_format=One
        )
        return [reply.choices[0].message.parsed.label], reply.usage.total_tokens

    return ask


def pydantic_ai(client):
    from pydantic_ai import Agent, NativeOutput
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("sim", provider=OpenAIProvider(openai_client=client))
    agent = Agent(model, output_type=NativeOutput(One), instructions=workload.PROMPT)

    async def ask(texts):
        result = await agent.run(texts[0])
        return [result.output.label], result.response.usage.total_tokens

    return ask


def instructor(client):
    import instructor

    patched = instructor.from_openai(client, mode=instructor.Mode.JSON_SCHEMA)

    async def ask(texts):
        packed = len(texts) > 1
        pack = json.dumps(dict(enumerate(texts, 1)), separators=(",", ":"), ensure_ascii=False)
        result, reply = await patched.chat.completions.create_with_completion(
            model="sim",
            messages=messages(pack if packed else texts[0]),
            response_model=Many if packed else One,
            max_retries=3,
        )
        by_id = {e.id: e.label for e in result.answers} if packed else {1: result.label}
        return [by_id.get(n) for n in range(1, len(texts) + 1)], reply.usage.total_tokens

    return ask


async def peer(name, url, pack=1, concurrency=64, paced=False, seconds=120):
    """A peer at its best: paced by hand to 99% of the limit, from the true size of a call."""
    client = openai_client(url, seconds)
    ask = {"openai": openai_parse, "pydantic-ai": pydantic_ai, "instructor": instructor}[name](
        client
    )
    gap = 0.0
    if paced:
        _, tokens = await ask(workload.tickets(pack))
        calls_a_minute = min(workload.TOKENS_A_MINUTE / tokens, workload.REQUESTS_A_MINUTE)
        gap = 60 / (calls_a_minute * 0.99)

    async def run(texts):
        slots = asyncio.Semaphore(concurrency)

        async def one(number, some):
            await asyncio.sleep(number * gap)
            async with slots:
                try:
                    return (await ask(some))[0]
                except Exception:
                    return [None] * len(some)

        packs = [texts[at : at + pack] for at in range(0, len(texts), pack)]
        answers = await asyncio.gather(*(one(*numbered) for numbered in enumerate(packs)))
        return [label for labels in answers for label in labels]

    return run


async def coquina(name, url, masking=True, single=False, seconds=120):
    from coquina import Agent, Classifier
    from coquina.models import OpenAIModel
    from coquina_privacy import Masker

    masker = Masker() if masking else Masker.off()

    class Single(Agent[str, One]):
        fallback_prompt = workload.PROMPT

        def on_failure(self, item):
            return None

    async def run(texts):
        # A new model object, which has learned nothing from the warm-up.
        model = OpenAIModel("sim", base_url=url, timeout=seconds)
        if single:
            agent = Single(model, masker=masker)
            return [(await agent.run(text)).value.label for text in texts]
        agent = Classifier(
            workload.LABELS, model, instructions=workload.INSTRUCTIONS, masker=masker
        )
        return [outcome.value for outcome in await agent.run(texts)]

    return run


async def find_orders(customer: str) -> list[dict[str, str]]:
    """List a customer's orders."""
    return [{"customer": customer, "product": "a walnut desk", "status": "shipped"}]


async def with_a_tool(name, url, masking=True):
    """A call that asks for a tool, the tool, and a call that answers."""
    if name == "coquina":
        from coquina import Agent
        from coquina.models import OpenAIModel
        from coquina_privacy import Masker

        class Helper(Agent[str, str]):
            fallback_prompt = workload.PROMPT

            def on_failure(self, item):
                return None

        masker = Masker() if masking else Masker.off()
        agent = Helper(OpenAIModel("sim", base_url=url), tools=[find_orders], masker=masker)
    else:
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        model = OpenAIChatModel(
            "sim", provider=OpenAIProvider(openai_client=openai_client(url, 120))
        )
        agent = Agent(model, instructions=workload.PROMPT, tools=[find_orders])

    async def run(texts):
        field = "value" if name == "coquina" else "output"
        return [getattr(await agent.run(text), field) for text in texts]

    return run


async def main(name, url, count, poisoned=0, tool=False, **options):
    prepare = with_a_tool if tool else coquina if name == "coquina" else peer
    run = await prepare(name, url, **options)
    texts = workload.tickets(count, poisoned)
    await run(workload.tickets(2))  # Imports are measured apart.
    started, cpu = time.perf_counter(), time.process_time()
    labels = await run(texts)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    wrong = sum(a not in (None, workload.true_label(t)) for a, t in zip(labels, texts, strict=True))
    lost = labels.count(None)
    print(
        json.dumps(
            {"rate": (count - lost) / seconds, "cpu": cpu / count, "lost": lost, "wrong": wrong}
        )
    )


if __name__ == "__main__":
    asyncio.run(main(**json.loads(sys.argv[1])))
