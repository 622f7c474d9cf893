"""Fit the network's weights by Adam, in numpy."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.sparse import csr_array  # type: ignore[import-untyped]

from coquina_privacy.tagger import features
from coquina_privacy.tagger.features import FEATURES, OFFSETS, TABLE_ROWS, tokenise
from coquina_privacy.tagger.lexicon import shipped_lexicon, word_hash, word_list
from coquina_privacy.tagger.network import REACH, WINDOW, Floats, Trained
from coquina_privacy.tagger.train.examples import Example, Label
from coquina_privacy.tagger.usage import ENGLISH, shipped_usage


@dataclass(frozen=True)
class Dataset:
    """`tokens` indexes `descriptions`; `labels` and `casings` run beside it."""

    tokens: NDArray[np.int32]
    labels: NDArray[np.uint8]
    casings: NDArray[np.uint8]
    descriptions: NDArray[np.int32]
    vocabulary: dict[int, int]


def encode(examples: Iterable[tuple[Example, int]]) -> Dataset:
    """Number the tokens of examples, each of which comes with its language."""
    numbers = {(features.EDGE, ENGLISH): 0}
    tokens, labels, casings = array("i"), bytearray(), bytearray()
    for example, language in examples:
        text = "".join(piece.text for piece in example)
        by_character = b"".join(bytes([label]) * len(part) for part, label in example)
        words = tokenise(text)
        tokens.extend([0] * REACH)
        tokens.extend([numbers.setdefault((word, language), len(numbers)) for word in words])
        labels += bytes([Label.UNKNOWN] * REACH)
        labels += bytes([by_character[end - 1] for end in accumulate(map(len, words))])
        # The nearer edge tokens on each side belong to this text.
        casings += bytes([features.text_casing(text)]) * (len(words) + REACH)
    token_array, label_array = np.array(tokens, np.int32), np.array(labels, np.uint8)
    keys = [features.token_key(token) for token, _ in numbers]
    is_title = np.array([key in word_list("titles") for key in keys])
    label_array[is_title[token_array] & (label_array == Label.PERSON)] = Label.PLAIN
    plain_counts = np.bincount(token_array[label_array != Label.PERSON], minlength=len(keys))
    vocabulary = _vocabulary(keys, plain_counts.tolist())
    descriptions = np.array([features.describe(*token, vocabulary) for token in numbers], np.int32)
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
        frequencies = (each % 16 for each in shipped_usage().frequencies(key))
        if not key[:1].isalpha() or max(entry.english, entry.foreign, *frequencies) >= 6:
            hashes.setdefault(word_hash(key), len(hashes) + 1)
    return hashes


Weights = dict[str, Floats]

_EMBEDDING, _WORD, _HIDDEN = 64, 48, 64
_RUN, _RUNS_PER_STEP = 128, 32
_PEAK_RATE = 0.005
_DECAY = 0.1
_VECTOR_DROPOUT = 0.15
# By label: the class to learn, and how much a mistake counts.
_CLASSES = np.array([0, 1, 2, 0, 0])
_COSTS = np.array([1, 1, 1, 0.2, 0], dtype=np.float32)

_NAMES = list(FEATURES)
# Spelling is dropped most, since it lets the network learn the training names by heart.
_RATES = {"shape": 0, "script": 0, "product": 0, "word": 0.4} | {
    n: 0.5 for n in _NAMES if "fix" in n
}
_DROPOUT = np.array([_RATES.get(name, 0.15) for name in _NAMES], dtype=np.float32)
_NAME_LISTS = [_NAMES.index("first_name"), _NAMES.index("surname"), _NAMES.index("name")]
_UNKNOWN = np.array(OFFSETS, dtype=np.int32)


def fit(
    data: Dataset, start: Trained | None, *, epochs: int, seed: int, report: Callable[[str], None]
) -> Trained:
    """Train from nothing, or go on from `start` in one gentle pass, so that little is lost."""
    random = np.random.default_rng(seed)
    if start is None:
        weights, peak_rate = _initial_weights(random), _PEAK_RATE
    else:
        weights, peak_rate, epochs = _renumbered(start, data.vocabulary), _PEAK_RATE / 5, 1
    optimiser = _Adam(weights)
    starts = np.arange(0, len(data.tokens), _RUN - 2 * REACH)
    steps = -(-len(starts) // _RUNS_PER_STEP)
    for epoch in range(epochs):
        losses = []
        for step, batch in enumerate(np.array_split(random.permutation(starts), steps)):
            places = (batch[:, None] + np.arange(_RUN)).ravel() % len(data.tokens)
            loss, gradients = _gradients(weights, data, places, random)
            progress = (epoch * steps + step + 1) / (epochs * steps + 1)
            optimiser.step(gradients, peak_rate * min(progress * 30, 1 - progress))
            losses.append(loss)
        report(f"Epoch {epoch + 1} of {epochs}: loss {np.mean(losses):.4f}")
    return Trained(weights, data.vocabulary)


def _renumbered(start: Trained, vocabulary: dict[int, int]) -> Weights:
    """A copy of the weights, with the rows of words in the order of another vocabulary."""
    weights = {name: values.copy() for name, values in start.weights.items()}
    words = weights["table"][OFFSETS[_NAMES.index("word")] :]
    words[list(vocabulary.values())] = words[[start.vocabulary.get(h, 0) for h in vocabulary]]
    return weights


def _initial_weights(random: np.random.Generator) -> Weights:
    def matrix(rows: int, columns: int) -> Floats:
        return random.normal(0, rows**-0.5, (rows, columns)).astype(np.float32)

    table = np.zeros((TABLE_ROWS, _EMBEDDING), dtype=np.float32)
    for offset, size in zip(OFFSETS, FEATURES.values(), strict=True):
        # Rows of words and affixes start at zero, so that those never seen say nothing.
        if size <= 256:
            table[offset : offset + size] = random.standard_normal((size, _EMBEDDING)) * 0.1
    return {
        "table": table,
        "projection": matrix(_EMBEDDING, _WORD),
        "first": matrix(WINDOW * _WORD, _HIDDEN),
        "first_biases": np.zeros((3, _HIDDEN), dtype=np.float32),
        "second": matrix(WINDOW * _HIDDEN, _HIDDEN),
        "second_bias": np.zeros(_HIDDEN, dtype=np.float32),
        "output": matrix(_HIDDEN, 2),
        "output_bias": np.full(2, -3, dtype=np.float32),
    }


def _inputs(data: Dataset, places: NDArray[np.intp], random: np.random.Generator) -> csr_array:
    rows = data.descriptions[data.tokens[places]]
    # Generated names come from the lists, whereas real ones are often missing from them.
    draws = np.where(data.labels[places] == Label.PERSON, random.random(len(places)), 1)
    for column in _NAME_LISTS:
        rows[draws < 0.15, column] = _UNKNOWN[column]
    kept = random.random(rows.shape, dtype=np.float32) >= _DROPOUT
    values = kept / (1 - _DROPOUT)
    row_starts = np.arange(0, rows.size + 1, rows.shape[1], dtype=np.int32)
    return csr_array((values.ravel(), rows.ravel(), row_starts), shape=(len(rows), TABLE_ROWS))


def _gradients(
    weights: Weights, data: Dataset, places: NDArray[np.intp], random: np.random.Generator
) -> tuple[float, Weights]:
    inputs = _inputs(data, places, random)
    casings = np.eye(3, dtype=np.float32)[data.casings[places[REACH // 2 : -REACH // 2]]]
    embedded = np.maximum(inputs @ weights["table"], 0)
    kept = random.random((len(places), _WORD), dtype=np.float32) >= _VECTOR_DROPOUT
    thinning = kept / np.float32(1 - _VECTOR_DROPOUT)
    word_windows = _windows((embedded @ weights["projection"]) * thinning)
    first = np.maximum(word_windows @ weights["first"] + casings @ weights["first_biases"], 0)
    first_windows = _windows(first)
    second = np.maximum(first_windows @ weights["second"] + weights["second_bias"], 0)
    odds = second @ weights["output"] + weights["output_bias"]

    labels = data.labels[places[REACH:-REACH]]
    within_run = np.arange(len(labels)) % _RUN < _RUN - 2 * REACH
    costs = _COSTS[labels] * within_run / np.float32(len(labels))
    chances = np.exp(np.pad(odds, ((0, 0), (1, 0))).clip(-30, 30))
    chances /= chances.sum(axis=1, keepdims=True)
    truth = np.arange(len(labels)), _CLASSES[labels]
    loss = float(-np.log(chances[truth]) @ costs)
    chances[truth] -= 1

    d_odds = chances[:, 1:] * costs[:, None]
    d_second = (d_odds @ weights["output"].T) * (second > 0)
    d_first = _unwindow(d_second, weights["second"]) * (first > 0)
    d_words = _unwindow(d_first, weights["first"]) * thinning
    return loss, {
        "table": inputs.T @ ((d_words @ weights["projection"].T) * (embedded > 0)),
        "projection": embedded.T @ d_words,
        "first": word_windows.T @ d_first,
        "first_biases": casings.T @ d_first,
        "second": first_windows.T @ d_second,
        "second_bias": d_second.sum(axis=0),
        "output": second.T @ d_odds,
        "output_bias": d_odds.sum(axis=0),
    }


def _windows(vectors: Floats) -> Floats:
    width = vectors.shape[1]
    return sliding_window_view(vectors.ravel(), WINDOW * width)[::width].copy()


def _unwindow(gradient: Floats, matrix: Floats) -> Floats:
    """Carry a convolution's gradient back to its input, which is itself a convolution."""
    flipped = matrix.reshape(WINDOW, -1, matrix.shape[1])[::-1].transpose(0, 2, 1)
    padded = np.pad(gradient, ((REACH, REACH), (0, 0)))
    return _windows(padded) @ flipped.reshape(-1, flipped.shape[2])


class _Adam:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._means = {name: np.zeros_like(array) for name, array in weights.items()}
        self._squares = {name: np.zeros_like(array) for name, array in weights.items()}
        self._steps = 0

    def step(self, gradients: Weights, rate: float) -> None:
        self._steps += 1
        corrected = rate * (1 - 0.995**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for name, gradient in gradients.items():
            mean, square = self._means[name], self._squares[name]
            # The tiny terms keep idle rows from decaying to denormal numbers, which are slow.
            mean += 0.1 * (gradient - mean) + 1e-20
            square += 0.005 * (gradient * gradient - square) + 1e-20
            self._weights[name] *= 1 - rate * _DECAY
            self._weights[name] -= corrected * mean / (np.sqrt(square) + 1e-6)
