"""Score the embedded model on BANKING77.

    python benchmarks/local_accuracy.py FOLDER

FOLDER holds banking77_train.csv and banking77_test.csv, each with columns `text` and `label`.
"""

import argparse
import csv
import random
import time
from pathlib import Path

from more_itertools import chunked, map_reduce

from coquina.models.embedded import Labeller, LocalModel

Rows = list[tuple[str, str]]


def read_rows(path: Path) -> Rows:
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def sample_per_label(rows: Rows, count: int, seed: int) -> Rows:
    chance = random.Random(seed)
    groups = map_reduce(rows, lambda row: row[1])
    return [row for group in groups.values() for row in chance.sample(group, count)]


def report(setting: str, labeller: Labeller, jobs: list[Rows]) -> None:
    guesses = [guess for job in jobs for guess in labeller.label([text for text, _ in job])]
    truth = [label for job in jobs for _, label in job]
    wrong = [guess for guess, label in zip(guesses, truth, strict=True) if guess.label != label]
    doubtful_below = sorted(guess.confidence for guess in guesses)[len(guesses) // 5]
    shares = (
        1 - len(wrong) / len(guesses),
        sum(guess.sure for guess in guesses) / len(guesses),
        sum(guess.sure for guess in wrong) / len(guesses),
        sum(guess.confidence < doubtful_below for guess in wrong) / max(len(wrong), 1),
    )
    print(f"| {setting} |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the embedded model on BANKING77.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    train = read_rows(folder / "banking77_train.csv")
    test = read_rows(folder / "banking77_test.csv")
    random.Random(0).shuffle(test)
    labels = {label: "" for _, label in train}
    model = LocalModel()

    print("| Taught with | Right | Sure | Wrong yet sure | Errors in the least confident fifth |")
    print("|---|---|---|---|---|")
    by_name = model.learn(labels)
    report("Names", by_name, [test])
    for size in (200, 1):
        report(f"Names, in jobs of {size}", by_name, list(chunked(test, size)))
    present = random.Random(0).sample(sorted(labels), 25)
    report("Names, 25 labels present", by_name, [[row for row in test if row[1] in present]])
    for seed in range(3):
        few = model.learn(labels, sample_per_label(train, 5, seed))
        report(f"5 examples a label, draw {seed + 1}", few, [test])
    report(f"{len(train):,} examples", model.learn(labels, train), [test])

    texts = [text for text, _ in train + test]
    started, cpu_started = time.perf_counter(), time.process_time()
    model.learn(labels).label(texts)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    print(f"\n{len(texts):,} rows from names: {seconds:.0f} s, {cpu_seconds:.0f} s of CPU")


if __name__ == "__main__":
    main()
