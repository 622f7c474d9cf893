"""A classifier's examples, checked, and written out with its labels for a chat model."""

import json
from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Any

from more_itertools import interleave_longest, map_reduce

from coquina.batch.result_columns import LABEL_SEPARATOR, label_cell
from coquina.errors import ConfigurationError
from coquina.loop.context import Guide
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
    examples: list[tuple[str, str]],
    labels: Mapping[str, str],
    *,
    multi: bool,
    skip_others: bool = False,
) -> list[tuple[str, str]]:
    """Spell each example's label as in `labels`. Any other label is skipped, or an error.

    With `multi`, an example with several labels becomes a pair for each.
    """
    choices = Choices(list(labels))
    matched = []
    for number, (text, written) in enumerate(examples, 1):
        found = [choices.match(n) for n in (written.split(LABEL_SEPARATOR) if multi else [written])]
        matched += [(text, label) for label in found if label is not None]
        if None in found and not skip_others:
            # Not quoted: with the pair the wrong way round, it would be someone's text.
            raise ConfigurationError(
                f"The label of example {number} is not one of the labels: {', '.join(labels)}."
            )
    return matched


def describe(
    labels: Mapping[str, str], examples: list[tuple[str, str]], masker: Masker, *, multi: bool
) -> Guide:
    """Write a line for each label, and for as many masked examples as fit, each label's in turn."""
    lines = [f"- {name}: {text}" if text else f"- {name}" for name, text in labels.items()]
    if multi:
        # Shown one by one, a text's labels would each seem to be the whole answer.
        by_text = map_reduce(examples, itemgetter(0), itemgetter(1), label_cell)
        examples = list(by_text.items())
    by_label = map_reduce(examples, itemgetter(1))
    session = masker.session(prefix="EXAMPLE")
    shown, room = [], MOST_EXAMPLE_TOKENS
    for text, label in interleave_longest(*by_label.values()):
        if (cost := estimate_tokens(text + label) + 3) <= room:
            room -= cost
            shown.append(f"{json.dumps(session.mask(text), ensure_ascii=False)} -> {label}")
    return Guide(lines, shown, multi)
