"""Score the embedded model on BANKING77, and in other languages.

    python benchmarks/local_accuracy.py FOLDER [--only PART]

FOLDER holds classify/banking77_train.csv and banking77_test.csv, with columns `text` and `label`,
and in languages/ the train and test files of xsid and sib200, as .csv.gz, which add `language`.
"""

import argparse
import csv
import gzip
import random
import statistics
import time
from pathlib import Path

from more_itertools import chunked, map_reduce

from coquina.models.embedded import Labeller, LocalModel

Rows = list[tuple[str, str]]


def read_records(path: Path) -> list[dict[str, str]]:
    opened = gzip.open if path.suffix == ".gz" else open
    with opened(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_rows(path: Path) -> Rows:
    return [(row["text"], row["label"]) for row in read_records(path)]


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


def shares(labeller: Labeller, jobs: list[Rows]) -> list[float]:
    """The rows that are right, in review, and wrong yet sure."""
    marks = [
        (guess.label == label, not guess.sure, guess.sure and guess.label != label)
        for job in jobs
        for guess, (_, label) in zip(labeller.label([text for text, _ in job]), job, strict=True)
    ]
    return [statistics.mean(column) for column in zip(*marks, strict=True)]


def report_mean(setting: str, runs: list[list[float]]) -> None:
    means = " | ".join(f"{statistics.mean(column):.1%}" for column in zip(*runs, strict=True))
    print(f"| {setting} | {means} | {min(runs)[0]:.1%} to {max(runs)[0]:.1%} |", flush=True)


def languages(folder: Path, name: str) -> None:
    train = read_rows(folder / f"{name}_train.csv.gz")
    records = read_records(folder / f"{name}_test.csv.gz")
    jobs = map_reduce(records, lambda row: row["language"], lambda row: (row["text"], row["label"]))
    english, others = jobs.pop("en"), list(jobs.values())
    labels, model = {label: "" for _, label in train}, LocalModel()

    by_name = model.learn(labels)
    report_mean(f"{name}, names", [shares(by_name, [job]) for job in others])
    few = [model.learn(labels, sample_per_label(train, 5, seed)) for seed in range(3)]
    runs = [shares(labeller, [job]) for labeller in few for job in others]
    report_mean(f"{name}, 5 English examples a label", runs)
    alone = [shares(by_name, [[row] for row in job[::4]]) for job in others]
    report_mean(f"{name}, names, in jobs of one row", alone)
    # Each text comes in one language only, or its translations would give the answer away.
    mixed = [others[n % len(others)][n] if n % 3 == 0 else row for n, row in enumerate(english)]
    report_mean(f"{name}, names, two rows in three English", [shares(by_name, [mixed])])
    report_mean(f"{name}, names, all English", [shares(by_name, [english])])


def banking(folder: Path) -> None:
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


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the embedded model.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["banking", "languages"])
    options = parser.parse_args()
    if options.only != "languages":
        banking(options.folder / "classify")
    if options.only != "banking":
        print("\n| Job | Right | In review | Wrong yet ok | Right, by language and draw |")
        print("|---|---|---|---|---|")
        for name in ("xsid", "sib200"):
            languages(options.folder / "languages", name)


if __name__ == "__main__":
    main()
