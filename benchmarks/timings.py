"""Times each feature through each interface on one item, a usual input and ten times that.

    python benchmarks/timings.py [WORD ...]

Words choose the features whose names hold them. A simulated provider, in a process of its own,
answers at once, so the figures are Coquina's own CPU seconds. The inputs are generated: long
emails, 150 labels, nested results, and six languages.
"""

import asyncio
import csv
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from faker import Faker
from pydantic import BaseModel

from coquina import Agent, BatchAgent, Classifier, Conversations, Decisions, Journal
from coquina.batch.evaluation import evaluate
from coquina.models import OpenAIModel
from coquina.teams import Runs, Sequential
from coquina_privacy import Masker, Vault

ROOT = Path(__file__).parents[1]
LABELS = [f"topic {number}" for number in range(150)]
PROVIDER = """
import json, re, sys
from simulator import Provider, completion

def answer(item):
    return {"label": re.search(r"topic \\d+", str(item))[0]}

def reply(call):
    last, body = call.body["messages"][-1], call.body
    if body.get("tools") and last["role"] == "user":
        function = {"name": "look_up", "arguments": "{}"}
        return completion(None, "tool_calls", tool_calls=[{"id": "1", "function": function}])
    if "response_format" not in body:
        return completion(last["content"][:2000])
    if "people" in json.dumps(call.schema):
        people = [{"name": "someone", "wants": ["a refund", "a call"]}] * 3
        return completion({"answers": [{"id": key, "people": people} for key in call.pack]})

with Provider(answer) as provider:
    provider.intercept = lambda call: provider.calls.clear() or reply(call)
    print(provider.url, flush=True)
    sys.stdin.read()
"""


class Person(BaseModel):
    name: str
    wants: list[str]


class Extract(BaseModel):
    people: list[Person]


class Extractor(BatchAgent[str, Extract]):
    fallback_prompt = "List the people."

    def on_failure(self, item):
        return Extract(people=[])


class Echo(Agent[str, str]):
    fallback_prompt = "Answer."

    def on_failure(self, item):
        return ""


@cache
def texts(count, sentences=3):
    fakers = [Faker(code) for code in ("en_GB", "de_DE", "fr_FR", "pl_PL", "ru_RU", "ja_JP")]
    Faker.seed(count + sentences)
    chance = random.Random(count)
    return [
        f"On {chance.choice(LABELS)}: {fake.paragraph(sentences)}\n{fake.name()}, {fake.email()}"
        for fake in chance.choices(fakers, [5, 1, 1, 1, 1, 1], k=count)
    ]


def email(kilobytes):
    return "\n\n".join(texts(3000, 8))[: kilobytes * 1000]


def label_of(text):
    return text[3:].partition(":")[0]


class Bench:
    """A feature is a method that prepares a job of some size, and returns what is to be timed."""

    def __init__(self, url, folder):
        self.url, self.folder, self.serial = url, folder, 0

    def model(self):
        return OpenAIModel("sim", base_url=self.url)

    def path(self, suffix=""):
        self.serial += 1
        return self.folder / f"{self.serial}{suffix}"

    def vault(self):
        return Vault(f"sqlite:///{self.path('.db')}", key=Vault.new_key())

    def both(self, make, item):
        """The same run through `run_sync` and `run`, each on a new agent."""
        first, second = make(), make()
        return {
            "sync": lambda: first.run_sync(item),
            "async": lambda: asyncio.run(second.run(item)),
        }

    def command(self, *arguments, home=None, text=None):
        env = {"COQUINA_HOME": str(home or self.path()), "OPENAI_BASE_URL": self.url}
        line = [sys.executable, "-m", "coquina", *map(str, arguments)]
        how = {"env": os.environ | env, "input": text, "text": True, "capture_output": True}
        return lambda: subprocess.run(line, check=True, **how)

    def table(self, count):
        with (path := self.path(".csv")).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                [("text", "truth"), *((t, label_of(t)) for t in texts(count))]
            )
        return path

    def classifying(self, count, model, *flags, **options):
        def make():
            chosen = "local" if model == "local" else self.model()
            return Classifier(LABELS, chosen, journal=Journal(self.vault()), **options)

        how = ("--labels", ",".join(LABELS), "--column", "text", "--model", model, *flags)
        command = self.command("classify", self.table(count), *how)
        return self.both(make, texts(count)) | {"command": command}

    def classify(self, count):
        return self.classifying(count, "openai:sim")

    def local(self, count):
        return self.classifying(count, "local")

    def cascade(self, count):
        return self.classifying(count, "openai:sim", "--cascade", "0.95", cascade=0.95)

    def review_share(self, count):
        return self.classifying(count, "openai:sim", "--review-share", "0.05", review_share=0.05)

    def nested(self, count):
        return self.both(lambda: Extractor(self.model()), texts(count, 20))

    def evaluation(self, count):
        pairs = [(text, label_of(text)) for text in texts(count)]
        how = ("--label-column", "truth", "--labels", ",".join(LABELS), "--model", "openai:sim")
        return {
            "async": lambda: asyncio.run(evaluate(Classifier(LABELS, self.model()), pairs)),
            "command": self.command(
                "eval", self.table(count), *how, "--report", self.path(".html")
            ),
        }

    def corrections(self, count):
        home, out = self.path(), self.path(".csv")
        how = ("--labels", ",".join(LABELS), "--model", "openai:sim", "--column", "text", "-o", out)
        self.command("classify", self.table(count), *how, home=home)()
        with out.open(newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
        with out.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *([*r[:2], LABELS[0], *r[3:]] for r in rows)])
        decisions = Decisions(self.vault(), labels=LABELS)
        return {
            "sync": lambda: decisions.record((text, LABELS[0]) for text in texts(count)),
            "command": self.command("correct", out, home=home),
        }

    def tokens(self, count):
        vault, lines = self.vault(), "\n".join(" ".join(t.split()) for t in texts(count))
        return {
            "sync": lambda: vault.tokenise_texts(texts(count)),
            "command": self.command("vault", "tokenise", text=lines),
        }

    def mask(self, kilobytes):
        (path := self.path(".txt")).write_text(text := email(kilobytes), encoding="utf-8")
        return {
            "sync": lambda: Masker().session().mask(text),
            "command": self.command("mask", path),
        }

    def agent(self, kilobytes):
        text, folder = email(kilobytes), ROOT / "samples/desk/writer"
        command = self.command("run", folder, "-", "--model", "openai:sim", text=text)
        return self.both(lambda: Echo(self.model()), text) | {"command": command}

    def tool(self, count):
        rows = [{"note": text} for text in texts(count)]

        def look_up():
            return rows

        return self.both(lambda: Echo(self.model(), tools=[look_up]), "Look it up.")

    def conversation(self, turns):
        lines = [" ".join(text.split()) for text in texts(turns)]
        agent = Echo(self.model(), conversations=Conversations(self.vault()))
        chat = ("chat", ROOT / "samples/desk/writer", "--model", "openai:sim")
        return {
            "sync": lambda: [list(agent.stream_text_sync(x, conversation="c")) for x in lines],
            "command": self.command(*chat, text="\n".join(lines)),
        }

    def team(self, steps):
        def make():
            return Sequential(*[Echo(self.model())] * steps, runs=Runs(self.vault()))

        for name, file, text in (
            ("echo", "system-prompt.md", "Answer."),
            ("team", "team.yaml", f"steps: [{', '.join(['echo'] * steps)}]"),
        ):
            (self.folder / name).mkdir(exist_ok=True)
            (self.folder / name / file).write_text(text)
        command = self.command("run", self.folder / "team", email(1), "--model", "openai:sim")
        return self.both(make, email(1)) | {"command": command}


FEATURES = {
    "Classify, rows": (Bench.classify, 2000),
    "Embedded model, rows": (Bench.local, 500),
    "Cascade, rows": (Bench.cascade, 1000),
    "Review share, rows": (Bench.review_share, 500),
    "Nested results, long emails": (Bench.nested, 300),
    "Evaluation, rows": (Bench.evaluation, 1000),
    "Corrections, rows": (Bench.corrections, 1000),
    "Tokens, rows": (Bench.tokens, 1000),
    "Mask, KB": (Bench.mask, 50),
    "One agent, KB": (Bench.agent, 50),
    "A tool's result, rows": (Bench.tool, 40),
    "Streamed conversation, turns": (Bench.conversation, 20),
    "Stored team, steps": (Bench.team, 20),
}


def cpu_seconds(work):
    def used():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    started = used()
    result = work()
    if not all(result) if isinstance(result, list) else getattr(result, "failure", None):
        raise SystemExit("A run failed.")
    return used() - started


def main():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", PROVIDER], cwd=ROOT / "tests", **pipes) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        bench = Bench(server.stdout.readline().strip(), Path(folder))
        print(
            "| Feature | Usual | Interface | One | Usual | Ten times |\n|---|---|---|---|---|---|"
        )
        for name, (feature, usual) in FEATURES.items():
            if sys.argv[1:] and not any(word.lower() in name.lower() for word in sys.argv[1:]):
                continue
            seconds = {}
            # The first round loads libraries and models.
            for size in (2, 1, usual, usual * 10):
                for interface, work in feature(bench, size).items():
                    seconds.setdefault(interface, []).append(f"{cpu_seconds(work):.3g}")
            for interface, (_, *figures) in seconds.items():
                print(f"| {name} | {usual:,} | {interface} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
