"""Score each token from the nine around it: a vector per word, then two convolutions."""

from __future__ import annotations

from struct import Struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coquina_privacy.tagger.features import EDGE, OFFSETS, describe
from coquina_privacy.tagger.usage import ENGLISH, LANGUAGES

Floats = NDArray[np.float32]

WINDOW = 5
REACH = WINDOW - 1

# BLAS starts threads for products of more rows than this, which costs more than it saves.
_BLOCK = 24
# It is quickest with a multiple of this many.
_ROWS_AT_ONCE = 4
_PIECE = 10 * _BLOCK - REACH
_CACHED_TOKENS = 60_000
_LONGEST_CACHED = 48
_FLOAT = np.dtype(np.float32)
_ZERO = np.float32(0)
_OFFSETS = np.array([OFFSETS], dtype=np.intp)
_PACK = Struct(f"{len(OFFSETS)}n").pack
_ONES = np.ones((1, len(OFFSETS)), dtype=np.float32)


class _WordVectors:
    """Tokens' vectors, in a bounded cache. They are bytes, since joining stacks them quickest."""

    def __init__(self, table: Floats, projection: Floats, vocabulary: dict[int, int]) -> None:
        self._table = table
        self._projection = projection
        self._vocabulary = vocabulary
        self._caches: list[dict[str, bytes]] = [{} for _ in LANGUAGES]
        self._cached = 0
        self._as_bytes = np.dtype((np.void, projection[0].nbytes))

    def of(self, tokens: list[str], language: int) -> bytes:
        # Other threads only add to this dict, or replace it, so nothing vanishes from it.
        cache = self._caches[language]
        if new := set(tokens).difference(cache):
            vectors = self._compute(new, language)
            self._cached += len(vectors)
            if self._cached > _CACHED_TOKENS:
                self._caches, self._cached = [{} for _ in LANGUAGES], 0
            if max(map(len, vectors)) > _LONGEST_CACHED:
                cache.update(item for item in vectors.items() if len(item[0]) <= _LONGEST_CACHED)
                return b"".join([vectors.get(token) or cache[token] for token in tokens])
            cache.update(vectors)
        return b"".join(map(cache.__getitem__, tokens))

    def _compute(self, tokens: set[str], language: int) -> dict[str, bytes]:
        vocabulary = self._vocabulary
        values = b"".join([_PACK(*describe(token, language, vocabulary)) for token in tokens])
        rows = np.ndarray((len(tokens), len(OFFSETS)), np.intp, values) + _OFFSETS
        # One product for each token, so that its vector does not depend on its company.
        summed = _ONES @ self._table.take(rows, axis=0)
        vectors = np.maximum(summed, _ZERO, out=summed) @ self._projection
        return dict(zip(tokens, vectors.view(self._as_bytes).ravel().tolist(), strict=True))


class Trained(NamedTuple):
    """A network's weights, and its vocabulary, which numbers words by their hash."""

    weights: dict[str, Floats]
    vocabulary: dict[int, int]


class Network:
    """The arithmetic that applies trained weights."""

    def __init__(self, trained: Trained) -> None:
        weights, vocabulary = trained
        self._vectors = _WordVectors(weights["table"], weights["projection"], vocabulary)
        self._edge = self._vectors.of([EDGE], ENGLISH)
        second, self._output = weights["second"], weights["output"]
        # As max(x + bias, 0) is max(x, -bias) + bias, each layer leaves its bias to the next.
        self._by_casing: list[tuple[_Convolution, _Convolution, list[float]]] = []
        for first_bias in weights["first_biases"]:
            second_bias = weights["second_bias"] + np.tile(first_bias, WINDOW) @ second
            output_bias = weights["output_bias"] + second_bias @ self._output
            layers = _Convolution(weights["first"], first_bias), _Convolution(second, second_bias)
            self._by_casing.append((*layers, output_bias.tolist()))

    def candidates(
        self, tokens: list[str], language: int, casing: int, floor: float
    ) -> dict[int, tuple[float, float]]:
        """By token index, the log-odds of person and of address, where either is above `floor`."""
        first, second, (person_bias, address_bias) = self._by_casing[casing]
        person_floor, address_floor = floor - person_bias, floor - address_bias
        found = {}
        for start in range(0, len(tokens), _PIECE):
            count = min(_PIECE, len(tokens) - start)
            near = self._vectors.of(tokens[max(0, start - REACH) : start + count + REACH], language)
            before = b"" if start else self._edge * REACH
            hidden = first.apply(before + near + self._edge * REACH, count + REACH)
            odds = second.apply(hidden.tobytes(), count).dot(self._output)
            persons, addresses = odds.T.tolist()
            for row, person in enumerate(persons):
                if person > person_floor or addresses[row] > address_floor:
                    found[start + row] = person + person_bias, addresses[row] + address_bias
        return found


class _Convolution:
    """A layer that reads each vector with the next four. Its results lack the bias."""

    def __init__(self, weights: Floats, bias: Floats) -> None:
        self._weights, self._inputs = weights, len(weights)
        # Arrays of one shape are compared faster than an array and a row.
        self._floors = np.tile(-bias, (_PIECE + REACH, 1))
        self._step = self._inputs // WINDOW * weights.itemsize

    def apply(self, vectors: bytes, count: int) -> Floats:
        """The results for the first `count` vectors."""
        blocks = -(-count // _BLOCK)
        rows = -(-count // (blocks * _ROWS_AT_ONCE)) * _ROWS_AT_ONCE
        step = self._step
        padded = vectors + bytes((blocks * rows - count) * step)
        windows = np.ndarray((blocks * rows, self._inputs), _FLOAT, padded, 0, (step, 4)).copy()
        if blocks == 1:
            products = windows.dot(self._weights)
        else:
            stacked = windows.reshape(blocks, rows, -1) @ self._weights
            products = stacked.reshape(blocks * rows, -1)
        result: Floats = products[:count]
        np.maximum(result, self._floors[:count], out=result)
        return result
