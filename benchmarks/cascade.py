"""What the cascade saves, and whether its promise holds, with the true label as the large model.

    python benchmarks/cascade.py FILE.csv [FILE.csv ...] [--peer-python PYTHON] [--simulations 200]

The files have the columns `text` and `label`, and make one job. PYTHON needs instructor.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from coquina import Classifier
from coquina.batch.cascade.plan import rounds
from coquina.models import LocalModel, OpenAIModel
from coquina.models.embedded.languages import is_largely_foreign
from coquina.models.embedded.student import Student, anchors, meanings
from coquina_privacy import Masker

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from simulator import Provider

# The shortest prompt and schema that a hand-packed script could use.
PEER = """
import json, sys, instructor, openai, pydantic, typing
url, labels, texts, size = json.load(sys.stdin)
Entry = pydantic.create_model("E", id=int, label=typing.Literal[tuple(labels)])
Many = pydantic.create_model("M", answers=list[Entry])
client = openai.OpenAI(base_url=url, api_key="x")
client = instructor.from_openai(client, mode=instructor.Mode.JSON_SCHEMA)
for at in range(0, len(texts), size):
    pack = json.dumps(dict(enumerate(texts[at : at + size], 1)), separators=(",", ":"))
    system = {"role": "system", "content": "Label each item: " + ", ".join(labels)}
    messages = [system, {"role": "user", "content": pack}]
    client.chat.completions.create(model="sim", messages=messages, response_model=Many)
"""
SIMULATED_ROWS = 3000


def measure_jobs(rows, labels, peer_python):
    masker = Masker()
    truth = {masker.session().mask(text): label for text, label in rows} | dict(rows)
    texts = [text for text, _ in rows]
    shuffled = random.Random(0).sample(texts, len(texts))
    peer_tokens = None
    if peer_python:
        with Provider(lambda text: {"label": truth[text]}) as provider:
            job = json.dumps([provider.url, labels, texts, 100])
            subprocess.run([peer_python, "-c", PEER], input=job, text=True, check=True)
            peer_tokens = sum(provider.billed.values())
    print("| Job | Reached the model | Agreement | Estimated | Tokens | Of the peer's | Seconds |")
    for order, items in (("in order", texts), ("shuffled", shuffled)):
        for agreement in (0.98, 0.95):
            with Provider(lambda text: {"label": truth[text]}) as provider:
                model, reports = OpenAIModel("sim", base_url=provider.url), []
                classifier = Classifier(labels, model, cascade=agreement, on_cascade=reports.append)
                started = time.perf_counter()
                outcomes = classifier.run_sync(items)
                seconds, tokens = time.perf_counter() - started, sum(provider.billed.values())
            asked = np.mean([outcome.source != "local" for outcome in outcomes])
            agreed = np.mean([outcome.value == truth[outcome.item] for outcome in outcomes])
            ratio = f"{tokens / peer_tokens:.2f}" if peer_tokens else "-"
            print(
                f"| {agreement}, {order} | {asked:.1%} | {agreed:.1%} | {reports[0].agreement:.1%} "
                f"| {tokens:,} | {ratio} | {seconds:.0f} |",
                flush=True,
            )


def simulate(rows, labels, count):
    """Each job is a new draw of rows, whose teacher answers some of them at random."""
    texts = [text for text, _ in rows]
    encoder = LocalModel().encoder(multilingual=is_largely_foreign(texts))
    vectors = meanings(encoder, texts, lambda _: None)
    named = anchors(encoder, dict.fromkeys(labels, ""))
    truth = np.array([labels.index(label) for _, label in rows])
    results = {}
    for seed in range(count):
        chance = np.random.default_rng(seed)
        agreement, noise = (0.98, 0.95)[seed % 2], (0, 0.02, 0.05, 0.1, 0.3)[seed % 5]
        drawn = chance.permutation(len(rows))[:SIMULATED_ROWS]
        teacher = truth[drawn]
        is_random = chance.random(len(drawn)) < noise
        teacher[is_random] = chance.integers(len(labels), size=is_random.sum())
        student = Student(named, [texts[row] for row in drawn], vectors[drawn], lambda _: None)
        weights = np.ones(len(drawn), int)
        plan = rounds(student, weights, {}, agreement=agreement, risk=0.045, seed=seed)
        try:
            asked = next(plan)
            while True:
                asked = plan.send(teacher[asked])
        except StopIteration as end:
            verdict = end.value
        local = len(verdict.rows) if verdict else 0
        wrong = (verdict.labels != teacher[verdict.rows]).sum() if verdict else 0
        is_broken = 1 - wrong / len(drawn) < agreement - 1e-9
        results.setdefault(noise, []).append((is_broken, 1 - local / len(drawn)))
    print("| Teacher at random | Jobs | Promise broken | Reached the model |")
    for noise, jobs in results.items():
        broken, asked = zip(*jobs, strict=True)
        print(f"| {noise:.0%} | {len(jobs)} | {sum(broken)} | {np.mean(asked):.0%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--peer-python")
    parser.add_argument("--simulations", type=int, default=0)
    options = parser.parse_args()
    rows = []
    for path in options.files:
        with path.open(encoding="utf-8", newline="") as file:
            rows += [(row["text"], row["label"]) for row in csv.DictReader(file)]
    labels = sorted({label for _, label in rows})
    measure_jobs(rows, labels, options.peer_python)
    if options.simulations:
        simulate(rows, labels, options.simulations)


if __name__ == "__main__":
    main()
