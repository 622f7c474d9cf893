"""What the default masker does to short requests in each language.

    python benchmarks/masking_languages.py [--xsid xsid_test.csv.gz]

`requests/` holds model-written requests, a file for each language, with names in square
brackets. Nothing was trained or tuned on them. xSID's alarms, reminders and weather questions
are people's translations; the tagger's bars were tuned on the even rows, so the odd ones count.
"""

import argparse
import csv
import gzip
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from coquina_privacy import Masker

REQUESTS = Path(__file__).with_name("requests")
NAME = re.compile(r"\[(.*?)\]")
WORD = re.compile(r"[^\W_]{2,}")
# The people whom xSID's reminders name, as its translators spell and inflect them.
XSID_PEOPLE = re.compile(
    r"\b(max|maks|georgi|džordž|patri|ste(ph|f)an|(ben|rob|jen|džen|lis|liz)\w{0,2}\b)", re.I
)
NOT_COUNTED = ("en", "id", "ar", "zh")
CASINGS: dict[str, Callable[[str], str]] = {
    "As written": str,
    "Lower-cased": lambda text: text.replace("İ", "i").lower(),
}


def damaged(masker: Masker, texts: list[str]) -> float:
    return sum(bool(masker.find(text)) for text in texts) / len(texts)


def leaked(masker: Masker, lines: list[str]) -> float:
    leaks = []
    for line in lines:
        readable = set(WORD.findall(masker.session().mask(NAME.sub(r"\1", line))))
        leaks += [not readable.isdisjoint(WORD.findall(name)) for name in NAME.findall(line)]
    return sum(leaks) / len(leaks)


def name_free_xsid(path: Path) -> dict[str, list[str]]:
    rows = defaultdict(list)
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["label"].startswith(("alarm", "reminder", "weather")):
                rows[row["language"]].append(row["text"])
    return {
        language: [text for text in texts[1::2] if not XSID_PEOPLE.search(text)]
        for language, texts in rows.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--xsid", type=Path, help="a gzipped CSV with text, label and language")
    options = parser.parse_args()
    masker = Masker()
    files = {p.stem: p.read_text("utf-8").splitlines() for p in sorted(REQUESTS.glob("*.txt"))}
    for casing, spelt in CASINGS.items():
        rows = {"Name-free requests with a word masked": {}, "Names leaked": {}}
        with_a_word_masked, leaks = rows.values()
        for language, written in files.items():
            lines = list(map(spelt, written))
            with_a_word_masked[language] = damaged(masker, [x for x in lines if "[" not in x])
            leaks[language] = leaked(masker, lines)
        if options.xsid:
            rows["xSID with a word masked"] = {
                language: damaged(masker, list(map(spelt, texts)))
                for language, texts in name_free_xsid(options.xsid).items()
            }
        for name, shares in rows.items():
            mean = fmean(share for code, share in shares.items() if code not in NOT_COUNTED)
            each = ", ".join(f"{language} {share:.0%}" for language, share in shares.items())
            print(f"{casing}. {name}: {each}; European, but for English, {mean:.1%}")


if __name__ == "__main__":
    main()
