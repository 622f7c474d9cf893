"""How much of a mail's own words `newest_message` keeps, and how much of the rest it drops.

    python benchmarks/mail.py FOLDER

FOLDER holds `*.jsonl.gz` files of `{"text": ..., "keep": [[start, end], ...], "either": [...]}`.
`keep` marks the newest message's own words, and `either` is not scored.
"""

import argparse
import gzip
import json
import re
import time
from collections import Counter
from pathlib import Path

from coquina.mail import read_thread


def marked(spans, length):
    marks = bytearray(length)
    for start, end in spans:
        marks[start:end] = b"\1" * (end - start)
    return marks


def count_words(message):
    text = message["text"]
    thread = read_thread(text)
    own, either = (marked(message[name], len(text)) for name in ("keep", "either"))
    # The marks do not fit a converted text, so all of it counts as read.
    read = marked(thread.spans if thread.whole == text else [(0, len(text))], len(text))
    counts = Counter(messages=1)
    for at in (word.start() for word in re.finditer(r"\w+", text)):
        if own[at]:
            counts.update(own=1, kept=read[at])
        elif not either[at]:
            counts.update(rest=1, dropped=1 - read[at])
    counts["harmed"] = int(counts["kept"] < 0.9 * counts["own"])
    return counts


def report(name, rows):
    total = sum(rows, Counter())
    kept, dropped, harmed = (
        100 * total[part] / max(1, total[whole])
        for part, whole in (("kept", "own"), ("dropped", "rest"), ("harmed", "messages"))
    )
    print(f"{name:28}{total['messages']:9}{kept:10.1f}{dropped:14.1f}{harmed:14.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    files = {}
    for path in sorted(parser.parse_args().folder.glob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            files[path.name] = [json.loads(line) for line in lines]
    counts = {name: list(map(count_words, messages)) for name, messages in files.items()}
    print(f"{'':28} messages  own kept  rest dropped  lose a tenth")
    for name, rows in counts.items():
        report(name, rows)
    everything = [row for rows in counts.values() for row in rows]
    report("all", everything)
    report("even lines", [row for rows in counts.values() for row in rows[::2]])
    report("odd lines", [row for rows in counts.values() for row in rows[1::2]])
    report("without bare forwards", [row for row in everything if row["own"]])
    started = time.process_time()
    for messages in files.values():
        for message in messages:
            read_thread(message["text"])
    print(f"{1000 * (time.process_time() - started) / len(everything):.2f} ms of CPU a message")


if __name__ == "__main__":
    main()
