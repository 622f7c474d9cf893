"""A classifier's examples, checked, and written out with its labels for a chat model."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from more_itertools import interleave_longest

from coquina.errors import ConfigurationError
from coquina.results.conform import Choices
from coquina.usage import estimate_tokens
from coquina_privacy import Masker

Examples = Iterable[tuple[str, str] | Mapping[str, str]] | Mapping[str, str | Iterable[str]]

MOST_EXAMPLE_TOKENS = 8000


def example_pairs(examples: Examples) -> list[tuple[str, str]]:
    """Return (text, label) from pairs, from rows with those keys, or from label -> texts."""
    rows: Iterable[Any] = examples
    if isinstance(examples, Mapping):
        rows = [
            (text, label)
            for label, texts in examples.items()
            for text in ([texts] if isinstance(texts, str) else texts)
        ]
    pairs = []
    for number, row in enumerate(rows, 1):
        pair: Any = (row.get("text"), row.get("label")) if isinstance(row, Mapping) else row
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not is_pair or not all(isinstance(part, str) for part in pair):
            raise ConfigurationError(f"Example {number} is not a (text, label) pair of strings.")
        pairs.append((pair[0], pair[1]))
    return pairs


def matched_examples(
    examples: list[tuple[str, str]], labels: Mapping[str, str], *, skip_others: bool = False
) -> list[tuple[str, str]]:
    """Spell each example's label as in `labels`. Any other label is skipped, or an error."""
    choices = Choices(list(labels))
    matched = []
    for number, (text, written) in enumerate(examples, 1):
        if (label := choices.match(written)) is not None:
            matched.append((text, label))
        elif not skip_others:
            # Not quoted: with the pair the wrong way round, it would be someone's text.
            raise ConfigurationError(
                f"The label of example {number} is not one of the labels: {', '.join(labels)}."
            )
    return matched


def describe(labels: Mapping[str, str], examples: list[tuple[str, str]], masker: Masker) -> str:
    """Write the labels, and as many masked examples as fit, taking each label's in turn."""
    lines = ["Labels:"]
    lines += [f"- {name}: {text}" if text else f"- {name}" for name, text in labels.items()]
    by_label: dict[str, list[tuple[str, str]]] = {}
    for example in examples:
        by_label.setdefault(example[1], []).append(example)
    session = masker.session(prefix="EXAMPLE")
    shown, room = [], MOST_EXAMPLE_TOKENS
    for text, label in interleave_longest(*by_label.values()):
        if (cost := estimate_tokens(text + label) + 3) <= room:
            room -= cost
            shown.append(f"{json.dumps(session.mask(text), ensure_ascii=False)} -> {label}")
    return "\n".join([*lines, "", "Examples:", *shown] if shown else lines)
