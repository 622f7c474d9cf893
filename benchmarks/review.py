"""How long a decision takes in a large review, while the file is rewritten and the model learns.

    python benchmarks/review.py FOLDER WORK [--rows 200000] [--clients 1] [--chat]

FOLDER holds banking77_train.csv, with columns `text` and `label`. The embedded model labels a file
made of its texts, which takes minutes, so that is kept in the folder WORK for the next run.
With --chat, a stand-in for a chat model labels it.
A decision is `decide` and then `next`. Ten are made each second, as by some hundred people.
"""

import argparse
import csv
import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from coquina import Classifier, Workspace
from coquina.testing import ScriptedModel

PAUSE_SECONDS = 0.1


def label_tickets(
    texts: list[str], classifier: Classifier, folder: Path, rows: int, clients: int
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    chance = random.Random(0)
    with (folder / "in.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "account", "text"])
        for number in range(rows):
            text = f"{chance.choice(texts)} (case {number})"
            writer.writerow([f"T{number}", f"client{number % clients}", text])
    Workspace(folder).label(
        folder / "in.csv",
        classifier,
        output=folder / "out.csv",
        column="text",
        client_column="account",
    )


@contextmanager
def through_python(folder: Path, truth: Callable[[str], str]) -> Iterator[Callable[[], None]]:
    with Workspace(folder).review(folder / "out.csv", show="id", audit_share=0.01) as review:
        item = review.next(wait=False)

        def decide() -> None:
            nonlocal item
            review.decide(item, truth(item.text))
            item = review.next(wait=False)

        yield decide
        print(f"Learning settled {review.settled_by_learning:,} doubtful rows.")
        for search in ("first", "later"):
            started = time.perf_counter()
            review.find("card arriv", status="review")
            print(f"The {search} search took {time.perf_counter() - started:.2f} s.")


@contextmanager
def over_http(folder: Path, truth: Callable[[str], str]) -> Iterator[Callable[[], None]]:
    options = ["--no-browser", "--show", "id", "--audit-share", "0.01"]
    command = [sys.executable, "-m", "coquina", "review", str(folder / "out.csv"), *options]
    environment = os.environ | {"COQUINA_HOME": str(folder)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = urlsplit(server.stdout.readline().strip())
            connection = HTTPConnection(link.netloc)

            def call(name: str, **body: object) -> Any:
                connection.request("POST", f"/api/{name}?{link.query}", json.dumps(body).encode())
                return json.load(connection.getresponse())

            sitting = call("start", reviewer="anna")["sitting"]
            item = call("next", sitting=sitting)["item"]

            def decide() -> None:
                nonlocal item
                chosen = {"positions": [item["position"]], "labels": [truth(item["text"])]}
                call("decide", sitting=sitting, **chosen)
                item = call("next", sitting=sitting)["item"]

            yield decide
        finally:
            server.terminate()


WAYS = {"Python": through_python, "HTTP": over_http}


def measure(way: str, labelled: Path, truth: Callable[[str], str], seconds: float) -> str:
    shutil.rmtree(folder := labelled.with_name("copy"), ignore_errors=True)
    shutil.copytree(labelled, folder)
    took, versions, started = [], set(), time.perf_counter()
    with WAYS[way](folder, truth) as decide:
        opened = time.perf_counter()
        while (asked := time.perf_counter()) < opened + seconds:
            decide()
            took.append((time.perf_counter() - asked) * 1000)
            versions.add((folder / "out.csv").stat().st_mtime_ns)
            time.sleep(PAUSE_SECONDS)
        stopping = time.perf_counter()
    closed = time.perf_counter()
    with (folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        human = sum(row["source"] == "human" for row in csv.DictReader(file))
    if human != len(took):
        raise SystemExit(f"{len(took)} decisions were made, but the file has {human}.")
    slow = statistics.quantiles(took, n=100, method="inclusive")[-1]
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    figures = (
        f"{opened - started:.1f} s",
        len(took),
        len(versions) - 1,
        *(f"{figure:.0f} ms" for figure in (statistics.median(took), slow, max(took))),
        f"{closed - stopping:.1f} s",
        f"{max(usage.ru_maxrss for usage in usages) / 1024:.0f} MB",
    )
    return f"| {way} | {' | '.join(map(str, figures))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Time decisions in a large review.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--clients", type=int, default=1)
    parser.add_argument("--chat", action="store_true")
    parser.add_argument("--seconds", type=float, default=90)
    parser.add_argument("--way", choices=WAYS, action="append")
    given = parser.parse_args()
    with (given.folder / "banking77_train.csv").open(encoding="utf-8", newline="") as file:
        known = list(csv.DictReader(file))
    labels = {row["text"].strip(): row["label"] for row in known}

    def truth(text: str) -> str:
        # What was masked in it is not among the texts.
        return labels.get(text.rpartition(" (case")[0].strip(), known[0]["label"])

    labelled = given.work / f"{given.rows}-rows-{given.clients}-clients{'-chat' * given.chat}"
    if not (labelled / "out.csv").exists():
        model = ScriptedModel.for_items(truth) if given.chat else "local"
        classifier = Classifier(sorted(set(labels.values())), model)
        label_tickets(list(labels), classifier, labelled, given.rows, given.clients)
    print("| Way | Opening | Decisions | Rewrites | Median | 99th | Worst | Stopping | Memory |")
    print("|---|---|---|---|---|---|---|---|---|")
    for way in given.way or WAYS:
        print(measure(way, labelled, truth, given.seconds), flush=True)


if __name__ == "__main__":
    main()
