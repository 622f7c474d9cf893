"""A label's confidence, from the log-probabilities of the tokens that spell it."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

from coquina.maybe_json import json_or_none
from coquina.models.protocol import Token

_STRING = rb'"(?:[^"\\]|\\.)*+"'
_VALUE = rb"(?P<label>" + _STRING + rb"|\[(?:" + _STRING + rb"|[\s,])*+\])"
_ID = rb'"id"\s*:\s*"?(?P<id>[0-9]{1,6})"?'
_FIELD = rb'"\w+"\s*:\s*'
_ENTRIES = (
    re.compile(_ID + rb"\s*,\s*" + _FIELD + _VALUE),
    re.compile(_FIELD + _VALUE + rb"\s*,\s*" + _ID),
    re.compile(rb'"(?P<id>[0-9]{1,6})"\s*:\s*(?:\{\s*' + _FIELD + rb")?" + _VALUE),
)
_LONE = re.compile(rb"(?P<id>)" + _FIELD + _VALUE)


def label_confidences(
    tokens: Sequence[Token], labels: Sequence[Any], choices: frozenset[str]
) -> list[float | None]:
    """`labels` are the answers to items 1, 2 and so on. One not found in the tokens gets None."""
    written = b"".join(token.spelling for token in tokens)
    ends = list(accumulate(len(token.spelling) for token in tokens))
    found: list[float | None] = [None] * len(labels)
    for pattern in (*_ENTRIES, *[_LONE] * (len(labels) == 1)):
        for entry in pattern.finditer(written):
            index, (start, end) = int(entry["id"] or 1) - 1, entry.span("label")
            if 0 <= index < len(labels) and _spells(written[start:end], labels[index]):
                # The closing mark counts if "card" may go on as "card_fee". Otherwise its doubt
                # is only about the JSON that follows.
                end -= isinstance(label := labels[index], str) and _is_complete(label, choices)
                own = tokens[bisect_right(ends, start + 1) : bisect_left(ends, end) + 1]
                found[index] = round(math.exp(min(sum(token.logprob for token in own), 0)), 6)
        if any(confidence is not None for confidence in found):
            break
    return found


@lru_cache(maxsize=4096)
def _is_complete(label: str, choices: frozenset[str]) -> bool:
    return label in choices and sum(other.startswith(label) for other in choices) == 1


def _spells(written: bytes, label: Any) -> bool:
    return label is not None and json_or_none(written) == label
