"""Measure what a review learns, with a reviewer who always knows the right label.

    python benchmarks/learning.py FOLDER [--draws 6] [--first-draw 100] [--only PART]

FOLDER holds classify/banking77_train.csv and banking77_test.csv, with columns `text` and `label`.
These are used if they are there too: classify/banking77_model_answers.csv.gz, which adds a chat
model's `model_label`, and languages/xsid_test.csv.gz and sib200_test.csv.gz, which add `language`.
"""

import argparse
import csv
import gzip
import random
import statistics
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from more_itertools import map_reduce

from coquina import Classifier, Workspace
from coquina.testing import ScriptedModel
from coquina_privacy import Masker

SAMPLES = Path(__file__).parent.parent / "samples"
ROWS, DECISIONS = 2000, 400

Rows = list[dict[str, str]]


class Score(NamedTuple):
    right: float
    wrong_yet_ok: float
    doubtful: float

    def __str__(self) -> str:
        return f"{self.right:.1%} | {self.wrong_yet_ok:.1%} | {self.doubtful:.0f}"


def read_rows(path: Path) -> Rows:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return list(csv.DictReader(file))


class Job:
    def __init__(self, folder: Path, rows: Rows, classifier: Classifier[Any]) -> None:
        self.workspace, self._classifier = Workspace(folder / "state"), classifier
        self._input, self.output = folder / "in.csv", folder / "out.csv"
        self.truth = [row["label"] for row in rows]
        with self._input.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["text"], *([row["text"]] for row in rows)])

    def label(self) -> Score:
        self.workspace.label(self._input, self._classifier, output=self.output)
        return self.score()

    def review(self, decisions: int) -> Score:
        with self.workspace.review(self.output) as review:
            for _ in range(decisions):
                if item := review.next():
                    review.decide(item, self.truth[item.rows[0] - 1])
        return self.score()

    def score(self) -> Score:
        rows = read_rows(self.output)
        wrong = [row for row, label in zip(rows, self.truth, strict=True) if row["label"] != label]
        return Score(
            1 - len(wrong) / len(rows),
            sum(row["status"] == "ok" for row in wrong) / len(rows),
            sum(row["status"] != "ok" for row in rows),
        )


@contextmanager
def job_of(rows: Rows, classifier: Classifier[Any]) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:
        yield Job(Path(folder), rows, classifier)


def course(rows: Rows, classifier: Classifier[Any], stops: Sequence[int]) -> list[Score]:
    """The scores at first, after each sitting, and after a rerun."""
    with job_of(rows, classifier) as job:
        sittings = (stop - start for start, stop in zip([0, *stops], stops, strict=False))
        return [job.label(), *map(job.review, sittings), job.label()]


def report(name: str, stops: Sequence[int], courses: list[list[Score]]) -> None:
    for stage, scores in zip([0, *stops, "Rerun"], zip(*courses, strict=True), strict=True):
        mean = Score(*map(statistics.mean, zip(*scores, strict=True)))
        spread = f"{min(scores).right:.1%} to {max(scores).right:.1%}" if len(scores) > 1 else ""
        print(f"| {name} | {stage} | {mean} | {spread} |", flush=True)


def banking(folder: Path, seeds: range, examples_each: int, stops: Sequence[int]) -> None:
    rows = [row for part in ("train", "test") for row in read_rows(banking_file(folder, part))]
    labels, courses = sorted({row["label"] for row in rows}), []
    for seed in seeds:
        mixed = random.Random(seed).sample(rows, len(rows))
        rest = map_reduce(mixed[ROWS:], lambda row: row["label"], lambda row: row["text"])
        examples = [(text, label) for label, own in rest.items() for text in own[:examples_each]]
        courses.append(course(mixed[:ROWS], Classifier(labels, "local", examples=examples), stops))
    taught = f"{examples_each} examples a label" if examples_each else "names"
    report(f"BANKING77, {taught}", stops, courses)


def banking_file(folder: Path, part: str) -> Path:
    return folder / "classify" / f"banking77_{part}.csv"


def other_sets(folder: Path) -> Iterator[tuple[str, Rows, Mapping[str, str]]]:
    tickets = [row | {"label": row["expected"]} for row in read_rows(SAMPLES / "tickets.csv")]
    yield "Sample tickets", tickets, yaml.safe_load((SAMPLES / "labels.yaml").read_text())
    for path in sorted((folder / "languages").glob("*_test.csv.gz")):
        by_language = map_reduce(read_rows(path), lambda row: row["language"])
        for language in ("en", "de", "tr"):
            rows = by_language[language]
            yield f"{path.name.split('_')[0]}, {language}", rows, {r["label"]: "" for r in rows}


def chat_rows(folder: Path, seeds: range) -> None:
    """Count the rows that decisions raise, where a chat model's recorded answers are replayed."""
    if not (path := folder / "classify" / "banking77_model_answers.csv.gz").exists():
        return
    answers = read_rows(path)
    labels = sorted({row["label"] for row in answers})
    for column in ("model_label", "label"):
        raised = needless = wrong = 0
        for seed in seeds:
            rows = random.Random(seed).sample(answers, ROWS)
            with job_of(rows, replaying(rows, column, labels)) as job:
                job.label()
                with job.workspace.review(job.output) as review:
                    review.next()
                    for item in review.find(limit=ROWS // 10).items:
                        review.decide(item, job.truth[item.rows[0] - 1])
                for row, label in zip(read_rows(job.output), job.truth, strict=True):
                    raised += row["status"] == "review"
                    needless += row["status"] == "review" and row["label"] == label
                    wrong += row["label"] != label
        print(
            f"Replaying {column}, after {ROWS // 10} decisions: {wrong / len(seeds):.0f} rows are "
            f"wrong and {raised / len(seeds):.0f} raised, {needless / len(seeds):.0f} needlessly."
        )


def replaying(rows: Rows, column: str, labels: list[str]) -> Classifier[Any]:
    given = {row["text"].strip(): row[column] for row in rows}
    model = ScriptedModel.for_items(lambda text: given[text.strip()])
    return Classifier(labels, model, masker=Masker.off())


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure what a review learns.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=6)
    parser.add_argument("--first-draw", type=int, default=100)
    parser.add_argument("--only", choices=["names", "examples", "others", "chat"])
    options = parser.parse_args()
    folder, seeds = options.folder, range(options.first_draw, options.first_draw + options.draws)

    print("| Job | Decisions | Right | Wrong yet ok | Doubtful rows | Right, by draw |")
    print("|---|---|---|---|---|---|")
    if options.only in (None, "names"):
        banking(folder, seeds, 0, [100, 200, DECISIONS])
    if options.only in (None, "examples"):
        banking(folder, seeds[:2], 5, [10, 200])
        banking(folder, seeds[:2], 30, [10, 200])
    if options.only in (None, "others"):
        for name, rows, labels in other_sets(folder):
            stops = [len(rows) // 5]
            report(name, stops, [course(rows, Classifier(labels, "local"), stops)])
    if options.only in (None, "chat"):
        chat_rows(folder, seeds[:3])


if __name__ == "__main__":
    main()
