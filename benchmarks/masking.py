"""Leaks, over-masking and speed of the default masker, beside Presidio.

    python benchmarks/masking.py FOLDER --scorer score_masking.py --peer-python PYTHON \\
        --plain banking77_test.csv --cases masking.jsonl

FOLDER holds labelled *.dev.jsonl[.gz] files. The scorer is a module whose `score(gold,
predicted)` gives `leak_rate` and `over_mask_rate` by source. Each detector runs in a process
of its own, one text a call; PYTHON needs presidio-analyzer and en_core_web_lg.
"""

import argparse
import csv
import gzip
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]

WORKER = Path(__file__).with_name("masking_worker.py")
WORD = re.compile(r"[^\W_]+")
LONG_TEXT = 5000


def read_rows(path: Path) -> list[Row]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def lower_cased(row: Row) -> Row:
    # Letter by letter, since a few grow longer in lower case and would shift the spans.
    return row | {"text": "".join(letter.lower()[0] for letter in row["text"])}


def joined(texts: list[str]) -> list[str]:
    documents = [""]
    for text in texts:
        if len(documents[-1]) > LONG_TEXT:
            documents.append("")
        documents[-1] += text + "\n"
    return documents


def run(python: str, detector: str, texts: list[str], tagger: Path | None) -> Row:
    """Start a new process, so that no set of texts warms the caches for the next."""
    offline = {"TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": ""}
    done = subprocess.run(
        [python, str(WORKER), detector, *([str(tagger)] if tagger else [])],
        input=json.dumps(texts),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        env=os.environ | offline,
    )
    result: Row = json.loads(done.stdout)
    return result


def masked_share(texts: list[str], found: list[list[list[int]]]) -> float:
    touched = [
        any(start < word.end() and word.start() < end for start, end in spans)
        for text, spans in zip(texts, found, strict=True)
        for word in WORD.finditer(text)
    ]
    return sum(touched) / len(touched)


def case_faults(cases: list[Row], found: list[list[list[int]]]) -> str:
    leaking = damaged = 0
    for case, spans in zip(cases, found, strict=True):
        rest = "".join(
            "\0" if any(start <= at < end for start, end in spans) else character
            for at, character in enumerate(case["text"])
        )
        leaking += any(value.lower() in rest.lower() for value in case["hidden"])
        damaged += any(value not in rest for value in case["kept"])
    return f"{leaking} / {damaged}"


def measure(python: str, detector: str, options: argparse.Namespace) -> dict[str, str]:
    def find(texts: list[str]) -> Row:
        return run(python, detector, texts, options.tagger)

    def speed(texts: list[str], result: Row) -> str:
        kilobytes = sum(len(text.encode()) for text in texts) / 1000
        each = result["seconds"] / len(texts) * 1e6
        return f"{kilobytes / result['seconds']:,.0f} KB/s, {each:,.0f} µs a text"

    score = runpy.run_path(str(options.scorer))["score"]
    gold = [row for path in sorted(options.folder.glob(options.files)) for row in read_rows(path)]
    figures: dict[str, str] = {}
    for casing, rows in ((", lower-cased", list(map(lower_cased, gold))), ("", gold)):
        texts = [row["text"] for row in rows]
        result = find(texts)
        for source, rates in score(rows, [{"spans": spans} for spans in result["spans"]]).items():
            shares = (rates["leak_rate"] or 0, rates["over_mask_rate"] or 0)
            figures[f"{source}{casing}: leaked / other words"] = "{:.1%} / {:.1%}".format(*shares)
    figures["Speed, labelled texts"] = speed(texts, result)
    figures["Start, to the first result"] = f"{result['start_seconds']:.2f} s"
    figures["Peak memory"] = f"{result['megabytes']:,.0f} MB"
    figures["Speed, the same joined to 5 KB"] = speed(long := joined(texts), find(long))
    if options.plain:
        with options.plain.open(encoding="utf-8", newline="") as file:
            texts = [row["text"] for row in csv.DictReader(file)]
        result = find(texts)
        figures["Plain texts: words masked"] = f"{masked_share(texts, result['spans']):.2%}"
        figures["Speed, plain texts"] = speed(texts, result)
    if options.cases:
        cases = read_rows(options.cases)
        found = find([case["text"] for case in cases])["spans"]
        figures[f"Of {len(cases)} cases: leaking / damaged"] = case_faults(cases, found)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scorer", type=Path, required=True)
    parser.add_argument("--files", default="*.dev.jsonl*", help="which files of the folder")
    parser.add_argument("--peer-python")
    parser.add_argument("--plain", type=Path, help="a CSV whose `text` holds no personal data")
    parser.add_argument("--cases", type=Path, help="JSON Lines with `text`, `hidden` and `kept`")
    parser.add_argument("--tagger", type=Path, help="a retrained tagger file")
    parser.add_argument("--ner", action="store_true", help="also measure with the transformer")
    options = parser.parse_args()
    if not any(options.folder.glob(options.files)):
        parser.error(f"{options.folder} holds no {options.files} file.")
    columns = {"Coquina": measure(sys.executable, "coquina", options)}
    if options.ner:
        columns["With the transformer"] = measure(sys.executable, "ner", options)
    if options.peer_python:
        columns["Presidio"] = measure(options.peer_python, "presidio", options)
    print("| |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    for figure in columns["Coquina"]:
        print(f"| {figure} |", " | ".join(column[figure] for column in columns.values()), "|")


if __name__ == "__main__":
    main()
