"""The reference workload: tickets of about 45 tokens, 12 labels and a 390-token prompt."""

import csv
from pathlib import Path

LABELS = [
    "billing",
    "refund",
    "delivery",
    "returns",
    "login",
    "outage",
    "account",
    "product",
    "discount",
    "privacy",
    "feedback",
    "other",
]
GUIDE = (
    "You sort support tickets for an online shop. Read the whole ticket, and choose the label "
    "for what the customer wants done, not for how they feel about it or what they mention. "
)
INSTRUCTIONS = (GUIDE * 9)[:1400]
PROMPT = f"{INSTRUCTIONS}\n\nLabels:\n" + "\n".join(f"- {label}" for label in LABELS)
REQUESTS_A_MINUTE, TOKENS_A_MINUTE, BURST_SECONDS = 500, 200_000, 2


def tickets(count: int, poisoned: int = 0) -> list[str]:
    """The sample tickets, brought to one length. Each starts with its true label."""
    with (Path(__file__).parents[2] / "samples/tickets.csv").open(encoding="utf-8") as file:
        samples = [" ".join(row["text"].split()) for row in csv.DictReader(file)]
    texts = []
    for n in range(count):
        text = " ".join(samples[(n + step * (1 + n // 200)) % 200] for step in range(5))
        texts.append(f"{LABELS[n % len(LABELS)]} issue {n}: {text[:165].rpartition(' ')[0]}")
    for n in range(poisoned):
        at = count // poisoned * n + 7
        texts[at] = texts[at].replace(" issue ", " issue POISON_PILL ", 1)
    return texts


def true_label(text: str) -> str:
    return text.split()[0]


def seconds_for(usage: dict[str, int]) -> float:
    return 0.35 + 0.00002 * usage["prompt_tokens"] + 0.008 * usage["completion_tokens"]
