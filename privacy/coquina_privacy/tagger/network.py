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
_BLOCK = 12
_PIECE = 40 * _BLOCK
_CACHED_TOKENS = 60_000
_LONGEST_CACHED = 48
_ZERO = np.float32(0)
_OFFSETS = np.array(OFFSETS)
_PACK = Struct(f"{len(OFFSETS)}H").pack
_ONES = np.ones((1, len(OFFSETS)), dtype=np.float32)


class _WordVectors:
    """Tokens' vectors, in a bounded cache. They are bytes, since joining stacks them quickest."""

    def __init__(self, table: Floats, projection: Floats, vocabulary: dict[int, int]) -> None:
        self._table = table
        self._projection = projection
        self._vocabulary = vocabulary
        self._caches: list[dict[str, bytes]] = [{} for _ in LANGUAGES]
        self._cached = 0

    def of(self, tokens: list[str], language: int) -> bytes:
        # Other threads only add to this dict, or replace it, so nothing vanishes from it.
        cache = self._caches[language]
        if new := [token for token in tokens if token not in cache]:
            vectors = self._compute(new, language)
            if max(map(len, vectors)) > _LONGEST_CACHED:
                return b"".join([vectors.get(token) or cache[token] for token in tokens])
            cache.update(vectors)
            self._cached += len(vectors)
            if self._cached > _CACHED_TOKENS:
                self._caches, self._cached = [{} for _ in LANGUAGES], 0
        return b"".join(map(cache.__getitem__, tokens))

    def _compute(self, tokens: list[str], language: int) -> dict[str, bytes]:
        tokens, vocabulary = list(set(tokens)), self._vocabulary
        values = b"".join([_PACK(*describe(token, language, vocabulary)) for token in tokens])
        rows = np.ndarray((len(tokens), len(_OFFSETS)), np.uint16, values) + _OFFSETS
        # One product for each token, so that its vector does not depend on its company.
        summed = _ONES @ self._table.take(rows, axis=0)
        vectors = np.maximum(summed, _ZERO, out=summed) @ self._projection
        joined, size = vectors.tobytes(), vectors[0].nbytes
        return {token: joined[n * size : (n + 1) * size] for n, token in enumerate(tokens)}


class Trained(NamedTuple):
    """A network's weights, and its vocabulary, which numbers words by their hash."""

    weights: dict[str, Floats]
    vocabulary: dict[int, int]


class Network:
    """The arithmetic that applies trained weights."""

    def __init__(self, trained: Trained) -> None:
        weights, vocabulary = trained
        self._vectors = _WordVectors(weights["table"], weights["projection"], vocabulary)
        self._width = weights["projection"].shape[1]
        self._first, self._first_biases = weights["first"], list(weights["first_biases"])
        self._second, self._second_bias = weights["second"], weights["second_bias"]
        self._output, self._output_bias = weights["output"], weights["output_bias"]
        self._edge = self._vectors.of([EDGE], ENGLISH)

    def candidates(
        self, tokens: list[str], language: int, casing: int, floor: float
    ) -> dict[int, tuple[float, float]]:
        """By token index, the log-odds of person and of address, where either is above `floor`."""
        found = {}
        for start in range(0, len(tokens), _PIECE):
            odds = self._log_odds(tokens, start, language, casing).ravel()
            for place in (odds > floor).nonzero()[0].tolist():
                row = place // 2
                found[start + row] = odds.item(2 * row), odds.item(2 * row + 1)
        return found

    def _log_odds(self, tokens: list[str], start: int, language: int, casing: int) -> Floats:
        count = min(_PIECE, len(tokens) - start)
        blocks = -(-(count + REACH) // _BLOCK)
        near = tokens[max(0, start - REACH) : start + count + REACH]
        before = 0 if start else REACH
        after = blocks * _BLOCK + REACH - before - len(near)
        padded = self._edge * before + self._vectors.of(near, language) + self._edge * after
        hidden = _windows(padded, blocks, self._width) @ self._first
        hidden += self._first_biases[casing]
        np.maximum(hidden, _ZERO, out=hidden)
        width = hidden.shape[2]
        padded = hidden.tobytes() + bytes(REACH * width * 4)
        hidden = _windows(padded, -(-count // _BLOCK), width) @ self._second
        hidden += self._second_bias
        np.maximum(hidden, _ZERO, out=hidden)
        odds: Floats = hidden.reshape(-1, hidden.shape[2])[:count].dot(self._output)
        odds += self._output_bias
        return odds


def _windows(vectors: bytes, blocks: int, width: int) -> Floats:
    """Each vector joined to the next four, in blocks of rows."""
    shape, strides = (blocks, _BLOCK, WINDOW * width), (_BLOCK * width * 4, width * 4, 4)
    return np.ndarray(shape, np.float32, vectors, 0, strides).copy()
