"""A label's confidence, from the log-probabilities of the tokens that spell it."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from coquina.maybe_json import json_or_none
from coquina.models.protocol import Token

_STRING = rb'"(?:[^"\\]|\\.)*+"'
_VALUE = rb"(" + _STRING + rb"|\[(?:" + _STRING + rb"|[\s,])*+\])"
_ID = rb'"id"\s*:\s*"?([0-9]{1,6})"?'
_FIELD = rb'"\w+"\s*:\s*'
# Each pattern, and which of its groups are the id and the label.
_ENTRIES = (
    (re.compile(_ID + rb"\s*,\s*" + _FIELD + _VALUE), 1, 2),
    (re.compile(_FIELD + _VALUE + rb"\s*,\s*" + _ID), 2, 1),
    (re.compile(rb'"([0-9]{1,6})"\s*:\s*(?:\{\s*' + _FIELD + rb")?" + _VALUE), 1, 2),
)


def label_confidences(tokens: Sequence[Token], labels: Sequence[Any]) -> list[float | None]:
    """`labels` are the answers to items 1, 2 and so on. One not found in the tokens gets None."""
    written = b"".join(token.spelling for token in tokens)
    ends = list(accumulate(len(token.spelling) for token in tokens))
    found: list[float | None] = [None] * len(labels)
    for pattern, id_group, label_group in _ENTRIES:
        for entry in pattern.finditer(written):
            index, (start, end) = int(entry[id_group]) - 1, entry.span(label_group)
            if 0 <= index < len(labels) and _spells(written[start:end], labels[index]):
                # With the closing mark, since "card" may go on as "card_fee".
                own = tokens[bisect_right(ends, start + 1) : bisect_left(ends, end) + 1]
                found[index] = round(math.exp(min(sum(token.logprob for token in own), 0)), 6)
        if any(confidence is not None for confidence in found):
            break
    return found


def _spells(written: bytes, label: Any) -> bool:
    return label is not None and json_or_none(written) == label
