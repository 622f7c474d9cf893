"""Lay examples end to end as arrays, with enough edge tokens between them to keep them apart."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from coquina_privacy.tagger import features
from coquina_privacy.tagger.lexicon import shipped_lexicon, word_hash, word_list
from coquina_privacy.tagger.network import REACH
from coquina_privacy.tagger.tokens import tokenise
from coquina_privacy.tagger.train.examples import Example, Label


@dataclass(frozen=True)
class Dataset:
    """`tokens` indexes `descriptions`; `labels` and `casings` run beside it."""

    tokens: NDArray[np.int32]
    labels: NDArray[np.uint8]
    casings: NDArray[np.uint8]
    descriptions: NDArray[np.int32]
    vocabulary: dict[int, int]


def encode(examples: Iterable[Example]) -> Dataset:
    numbers = {features.EDGE: 0}
    tokens, labels, casings = array("i"), bytearray(), bytearray()
    for example in examples:
        text = "".join(piece.text for piece in example)
        by_character = b"".join(bytes([label]) * len(part) for part, label in example)
        words = tokenise(text)
        tokens.extend([0] * REACH + [numbers.setdefault(word, len(numbers)) for word in words])
        labels += bytes([Label.UNKNOWN] * REACH)
        labels += bytes([by_character[end - 1] for end in accumulate(map(len, words))])
        # The nearer edge tokens on each side belong to this text.
        casings += bytes([features.text_casing(text)]) * (len(words) + REACH)
    token_array, label_array = np.array(tokens, np.int32), np.array(labels, np.uint8)
    keys = [features.token_key(token) for token in numbers]
    is_title = np.array([key in word_list("titles") for key in keys])
    label_array[is_title[token_array] & (label_array == Label.PERSON)] = Label.PLAIN
    plain_counts = np.bincount(token_array[label_array != Label.PERSON], minlength=len(keys))
    vocabulary = _vocabulary(keys, plain_counts.tolist())
    descriptions = np.array([features.describe(token, vocabulary) for token in numbers], np.int32)
    descriptions += np.array(features.OFFSETS, np.int32)
    casing_array = np.roll(np.array(casings, np.uint8), REACH // 2)
    return Dataset(token_array, label_array, casing_array, descriptions, vocabulary)


def _vocabulary(keys: list[str], counts: list[int]) -> dict[int, int]:
    """Number the commonest words. Only publicly common ones qualify, so no data leaks by it."""
    totals: Counter[str] = Counter()
    for key, count in zip(keys, counts, strict=True):
        if count:
            totals[key] += count
    hashes: dict[int, int] = {}
    for key, count in totals.most_common():
        if count < 5 or len(hashes) == features.VOCABULARY_SIZE - 1:
            break
        entry = shipped_lexicon()[key]
        if not key[:1].isalpha() or max(entry.english, entry.foreign) >= 6:
            hashes.setdefault(word_hash(key), len(hashes) + 1)
    return hashes
