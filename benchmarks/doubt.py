"""Check the embedded model's doubt on jobs that it was not fitted to, or fit it afresh.

    python benchmarks/doubt.py FOLDER [--multilingual] [--fit]

FOLDER holds classify/banking77_train.csv and banking77_test.csv, with columns `text` and `label`,
and languages/xsid_train.csv.gz, xsid_test.csv.gz, sib200_train.csv.gz and sib200_test.csv.gz,
which add `language`. With --fit it prints the weights for coquina/models/embedded/tuning.py.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from doubt_jobs import Job, Task, plain_jobs, strays_for, tasks, varied_job
from more_itertools import map_reduce

from coquina.models.embedded import LocalModel
from coquina.models.embedded.encoder import Encoder, read
from coquina.models.embedded.labeller import EmbeddingLabeller, Reading
from coquina.models.embedded.protocol import ignore_progress
from coquina.models.embedded.tuning import Signs

JOBS_A_TASK, ROWS_A_JOB, MOST_EXAMPLES = 50, 200, 1000
# Each family of tasks counts once, however many rows it has, but for these.
FAMILY_WEIGHTS = {"tickets": 4, "xsid": 2, "sib200": 2}


def labelled(encoder: Encoder, job: Job) -> tuple[Reading, np.ndarray]:
    """What the model makes of a job, and which rows are right."""
    texts = [text for text, _ in job.rows]
    labeller = EmbeddingLabeller(encoder, job.labels, job.examples, ignore_progress)
    reading = labeller.read(texts, read(encoder, texts, ignore_progress), ignore_progress)
    pairs = zip(reading.guesses, job.rows, strict=True)
    return reading, np.array([guess.label == label for guess, (_, label) in pairs])


def training_jobs(fitted: list[Task], every: list[Task]) -> Iterator[Job]:
    chance = random.Random(0)
    for task in fitted:
        strays = strays_for(task, every)
        varied = [varied_job(task, strays, chance) for _ in range(JOBS_A_TASK)]
        plain = list(plain_jobs(task))
        small = [
            job._replace(rows=chance.sample(job.rows, size))
            for job in plain
            for size in (200, 200, *[8] * 20)
            if not job.examples and size < len(job.rows)
        ]
        yield from (job for job in plain + varied + small if len(job.examples) <= MOST_EXAMPLES)


def fit(encoder: Encoder, jobs: Iterable[Job]) -> Signs[float]:
    """A logistic regression, by Newton's method."""
    signs, right, families = [], [], []
    for job in jobs:
        reading, is_right = labelled(encoder, job)
        some = np.random.default_rng(0).permutation(len(is_right))[:ROWS_A_JOB]
        signs.append(np.array(reading.signs).T[some])
        right.append(is_right[some])
        families += [job.task.family] * len(some)
    sizes = Counter(families)
    shares = np.array([FAMILY_WEIGHTS.get(family, 1) / sizes[family] for family in families])
    known, truth, weights = np.vstack(signs), np.concatenate(right), np.zeros(len(Signs._fields))
    for _ in range(12):
        chances = 1 / (1 + np.exp(-known @ weights))
        curvature = (known.T * shares * chances * (1 - chances)) @ known
        weights += np.linalg.solve(curvature, known.T @ (shares * (truth - chances)))
    return Signs(*weights.round(2).tolist())


def check(encoder: Encoder, checked: list[Task], every: list[Task]) -> None:
    print("| Texts | Taught with | Jobs | Right | To review | Wrong yet `ok` | In the worst job |")
    print("|---|---|---|---|---|---|---|")
    jobs = [job for task in checked for job in plain_jobs(task)]
    for task in checked:
        strays = [(text, "") for text, _ in strays_for(task, every)]
        jobs.append(Job(task._replace(family="off topic"), "no examples", task.labels, [], strays))
    for key, group in map_reduce(jobs, lambda job: (job.task.family, job.setting)).items():
        shares = []
        for job in group:
            reading, right = labelled(encoder, job)
            sure = np.array([guess.sure for guess in reading.guesses])
            shares.append((right.mean(), 1 - sure.mean(), (sure & ~right).mean()))
        figures = [f"{share:.1%}" for share in (*np.mean(shares, axis=0), np.max(shares, 0)[2])]
        print("|", " | ".join([*key, str(len(group)), *figures]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Check or fit the embedded model's doubt.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--multilingual", action="store_true")
    parser.add_argument("--fit", action="store_true")
    options = parser.parse_args()
    encoder = LocalModel().encoder(multilingual=options.multilingual)
    encoder.encode = cache(encoder.encode)
    every = list(tasks(options.folder))
    if options.fit:
        # English tickets stand in for those that other languages lack.
        own = [t for t in every if t.is_fitted and (options.multilingual or t.language == "en")]
        print(fit(encoder, training_jobs(own, every)))
    else:
        own = [t for t in every if not t.is_fitted and (t.language != "en") == options.multilingual]
        check(encoder, own, every)


if __name__ == "__main__":
    main()
