"""People who work through a file at random speeds, and log each request and its answer.

python reviewers.py FILE LOGS NAME...
"""

import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from coquina import Workspace


def work(review, logs):
    name, chance = review.reviewer, random.Random(review.reviewer)
    pace, log = chance.uniform(0.02, 0.2), (logs / name).open("w", buffering=1)

    @contextmanager
    def logged(item, did):
        line = {"by": name, "text": item.text, "did": did, "was": item.state}
        print(json.dumps(line | {"stage": "asked"}), file=log)
        yield
        print(json.dumps(line | {"stage": "answered"}), file=log)

    while len([*logs.iterdir()]) < 6:
        time.sleep(0.02)
    while review.progress.decided < review.progress.rows:
        review.unskip()
        if (item := review.next(wait=False)) and chance.random() < 0.2:
            # Out of the list, a row that a colleague may be looking at or have just decided.
            review.leave()
            item = review.open(max(item.position - chance.randrange(4), 0))
        seen = item and [*item.labels, *sorted(event.id for event in item.history.standing)]
        time.sleep(chance.uniform(0, pace))
        if item and chance.random() < 0.05:
            review.skip(item)
        elif item:
            label, request = chance.choice(list(item.choices)), str(chance.random())
            with logged(item, [label, *seen]):
                review.decide(item, label, id=request)
            if chance.random() < 0.2:
                review.decide(item, label, id=request)
            if chance.random() < 0.1:
                with logged(item, []):
                    assert review.undo() == item
    review.leave()


if __name__ == "__main__":
    path, logs, *names = sys.argv[1:]
    with Workspace().review(path, lease_seconds=2) as review, ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: work(review.as_reviewer(name), Path(logs)), names))
