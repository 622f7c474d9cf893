"""The labelling jobs that doubt.py fits the embedded model's doubt to, and checks it on."""

import csv
import gzip
import random
import re
import string
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from more_itertools import map_reduce

Rows = list[tuple[str, str]]

FITTED_LANGUAGES = {"xsid": "de it lt tr zh", "sib200": "de es nl pl tr ja"}

# Broad labels for BANKING77. An intent goes to the first whose pattern it holds.
BY_PRODUCT = {
    "top up": ("Adding money to the account", "top_up|topping|supported_cards"),
    "cash": ("Cash machines and withdrawals", "cash|atm|swallowed"),
    "transfers": ("Sending or receiving money by bank transfer", "transfer|benefic|receiving"),
    "currency exchange": ("Exchange rates and foreign currencies", "exchange|fiat"),
    "identity checks": ("Verifying who the customer is", "verify"),
    "refunds": ("Getting money back for a purchase", "efund"),
    "payments": ("A payment that is declined, pending or wrong", "payment|charge"),
    "PIN": ("A forgotten or blocked PIN or passcode", "pin|passcode|get_physical"),
    "cards": ("Ordering, activating, using or losing a card", "card|contactless"),
    "account": ("Opening, closing or editing an account", "age_|country|edit|terminate"),
}
BY_PROBLEM = {
    "fraud": ("Theft, or a transaction the customer did not make", "recognised|stolen|comprom"),
    "fees": ("A fee or an extra charge", "charge"),
    "declined": ("Something was refused or did not work", "declined|failed|not_work|not_allowed"),
    "delay": ("Money that is pending or has not arrived", "pending|not_updated|not_rec|timing"),
    "new card": ("Ordering a card, and its delivery", "arrival|delivery|order_|spare|expire"),
    "verification": ("Proving identity or the source of funds", "verify"),
    "exchange rates": ("The rate for a foreign currency", "exchange_rate"),
}


class Task(NamedTuple):
    """Labels with their descriptions, rows to label, and rows to draw examples from."""

    family: str
    language: str
    is_fitted: bool
    labels: dict[str, str]
    rows: Rows
    spare: Rows


class Job(NamedTuple):
    """A row whose label is not among `labels` is off topic, and any guess for it is wrong."""

    task: Task
    setting: str
    labels: dict[str, str]
    examples: Rows
    rows: Rows


def tasks(folder: Path) -> Iterator[Task]:
    yield from _written()
    yield from _banking(folder / "classify")
    for name, fitted in FITTED_LANGUAGES.items():
        spare = _read(folder / "languages" / f"{name}_train.csv.gz")["en"]
        for language, rows in _read(folder / "languages" / f"{name}_test.csv.gz").items():
            labels = dict.fromkeys(sorted({label for _, label in rows}), "")
            # The languages hold the same texts, so the fit sees only half of the texts too.
            if language in ("en", *fitted.split()):
                yield Task(name, language, True, labels, rows[::2], spare)
            if language not in fitted.split():
                yield Task(name, language, False, labels, rows[1::2], spare)


def plain_jobs(task: Task) -> Iterator[Job]:
    """All of a task's rows, with each way of teaching its labels."""
    names, chance = dict.fromkeys(task.labels, ""), random.Random(0)
    yield Job(task, "names", names, [], task.rows)
    if any(task.labels.values()):
        yield Job(task, "descriptions", task.labels, [], task.rows)
    for count in (5, 30) if task.spare else (3,):
        examples = _drawn(task.spare or task.rows, count, chance)
        rows = [row for row in task.rows if row not in examples]
        yield Job(task, f"{count} examples", task.labels, examples, rows)


def varied_job(task: Task, strays: Rows, chance: random.Random) -> Job:
    """A job of any size, with some of the labels, uneven among them, and some rows off topic."""
    count = min(chance.choice([2, 3, 5, 8, 12, 25, 77, 77]), len(task.labels))
    names, is_described = chance.sample(sorted(task.labels), count), chance.random() < 0.6
    labels = {name: task.labels[name] * is_described for name in names}
    each = chance.choice([0, 0, 0, 0, 0, 1, 2, 5, *([5, 12, 30] if task.spare else [])])
    examples = _drawn([row for row in task.spare or task.rows if row[1] in labels], each, chance)
    if chance.random() < 0.2:
        untaught = chance.sample(names, count // 2)
        examples = [row for row in examples if row[1] not in untaught]
    shares = {name: chance.choice([1, 1, 1, 0.6, 0.2]) for name in names}
    taught = set(examples)
    if chance.random() < 0.15:
        examples = [(text, chance.choice([own] * 3 + names[:2])) for text, own in examples]
    rows = [r for r in task.rows if r not in taught and chance.random() < shares.get(r[1], 0)]
    count = 1 + len(rows) // chance.choice([30] * 9 + [1])
    rows += [(text, "") for text, _ in chance.sample(strays, min(count, len(strays)))]
    size = min(chance.choice([1, 8, 40, 200, 200, 200, 1000, 3000]), len(rows))
    return Job(task, "varied", labels, examples, chance.sample(rows, size))


def strays_for(task: Task, others: list[Task]) -> Rows:
    """Texts that none of the task's labels suits, a tenth of them gibberish."""
    families = {"sib200": ["banking77", "xsid"], "xsid": ["banking77", "sib200"]}
    rows = [
        row
        for other in others
        if other.family in families.get(task.family, ["sib200", "xsid"])
        and other.is_fitted == task.is_fitted
        and other.language in ("en", task.language)
        for row in other.rows[:150]
    ]
    chance = random.Random(task.is_fitted)
    for _ in range(len(rows) // 9):
        letters = chance.choices(string.ascii_lowercase + "aeiou     ", k=chance.randint(6, 40))
        rows.append(("".join(letters), ""))
    return rows


def _drawn(rows: Rows, each: int, chance: random.Random) -> Rows:
    groups = map_reduce(rows, lambda row: row[1]).values()
    return [row for group in groups for row in chance.sample(group, min(each, len(group)))]


def _read(path: Path) -> dict[str, Rows]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        rows = csv.DictReader(file)
        return map_reduce(
            rows, lambda r: r.get("language", "en"), lambda r: (r["text"], r["label"])
        )


def _banking(folder: Path) -> Iterator[Task]:
    train, test = (_read(folder / f"banking77_{part}.csv")["en"] for part in ("train", "test"))
    random.Random(0).shuffle(train)
    intents = sorted({label for _, label in train})
    for is_fitted, rows in ((True, train[:3000]), (False, test)):
        yield Task("banking77", "en", is_fitted, dict.fromkeys(intents, ""), rows, train[3000:])
        for name, groups in (("by product", BY_PRODUCT), ("by problem", BY_PROBLEM)):
            broad = {
                intent: label
                for label, (_, pattern) in reversed(groups.items())
                for intent in intents
                if re.search(pattern, intent)
            }
            own, spare = (
                [(text, broad[label]) for text, label in part if label in broad]
                for part in (rows, train[3000:])
            )
            labels = {label: description for label, (description, _) in groups.items()}
            yield Task(f"banking77 {name}", "en", is_fitted, labels, own, spare)


def _written() -> Iterator[Task]:
    text = Path(__file__).with_name("ticket_sets.txt").read_text(encoding="utf-8")
    for block in text.split("\n# ")[1:]:
        heading, *parts = block.strip().split("\n## ")
        _, language, use = heading.split()
        labels, rows = {}, []
        for part in parts:
            title, tickets = part.split("\n")
            name, labels[name] = title.split(": ", 1)
            rows += [(ticket, name) for ticket in tickets.split(" | ")]
        yield Task("tickets", language, use == "fit", labels, rows, [])
