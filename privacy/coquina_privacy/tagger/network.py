"""Score each token from the nine around it: a vector per word, then two convolutions."""

from __future__ import annotations

from pathlib import Path
from struct import Struct
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from coquina_privacy.tagger.features import EDGE, OFFSETS, TABLE_ROWS, describe

Floats = NDArray[np.float32]

FORMAT = 1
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
        self._cache: dict[str, bytes] = {}

    def of(self, tokens: list[str]) -> bytes:
        # Other threads only add to this dict, or replace it, so nothing vanishes from it.
        cache = self._cache
        if new := set(tokens).difference(cache):
            vectors = self._compute(list(new))
            if max(map(len, vectors)) > _LONGEST_CACHED:
                return b"".join([vectors.get(token) or cache[token] for token in tokens])
            cache.update(vectors)
            if len(cache) > _CACHED_TOKENS:
                self._cache = {}
        return b"".join(map(cache.__getitem__, tokens))

    def _compute(self, tokens: list[str]) -> dict[str, bytes]:
        values = b"".join([_PACK(*describe(token, self._vocabulary)) for token in tokens])
        rows = np.ndarray((len(tokens), len(_OFFSETS)), np.uint16, values) + _OFFSETS
        # One product for each token, so that its vector does not depend on its company.
        summed = _ONES @ self._table.take(rows, axis=0)
        vectors = np.maximum(summed, _ZERO, out=summed) @ self._projection
        joined, size = vectors.tobytes(), vectors[0].nbytes
        return {token: joined[n * size : (n + 1) * size] for n, token in enumerate(tokens)}


class Network:
    """The trained weights, and the arithmetic that applies them."""

    def __init__(self, weights: dict[str, Floats], vocabulary: dict[int, int]) -> None:
        self._vectors = _WordVectors(weights["table"], weights["projection"], vocabulary)
        self._width = weights["projection"].shape[1]
        self._first, self._first_biases = weights["first"], list(weights["first_biases"])
        self._second, self._second_bias = weights["second"], weights["second_bias"]
        self._output, self._output_bias = weights["output"], weights["output_bias"]
        self._edge = self._vectors.of([EDGE])

    @classmethod
    def load(cls, path: Path) -> Network:
        try:
            with path.open("rb") as stream, np.load(stream) as file:
                arrays = dict(file)
            if arrays.pop("format") != FORMAT or len(arrays["table"]) != TABLE_ROWS:
                raise ValueError
            vocabulary = {hashed: n for n, hashed in enumerate(arrays["vocabulary"].tolist(), 1)}
            weights = {name: values.astype(np.float32) for name, values in arrays.items()}
            weights["table"] *= weights["table_step"]
            return cls(weights, vocabulary)
        except (ValueError, KeyError, TypeError, EOFError, BadZipFile):
            raise ValueError(
                f"{path} is not a tagger file of this version. "
                "Make one with: python -m coquina_privacy.tagger.train FOLDER -o FILE"
            ) from None

    @staticmethod
    def save(weights: dict[str, Floats], vocabulary: dict[int, int], path: Path) -> None:
        step = np.abs(weights["table"]).max() / 63
        arrays = weights | {
            "format": np.array(FORMAT),
            "table": np.round(weights["table"] / step).astype(np.int8),
            "table_step": step,
            "vocabulary": np.array(list(vocabulary), dtype=np.uint32),
        }
        with path.open("wb") as stream:
            np.savez_compressed(stream, allow_pickle=False, **arrays)

    def candidates(
        self, tokens: list[str], casing: int, floor: float
    ) -> dict[int, tuple[float, float]]:
        """By token index, the log-odds of person and of address, where either is above `floor`."""
        found = {}
        for start in range(0, len(tokens), _PIECE):
            odds = self._log_odds(tokens, start, casing).ravel()
            for place in (odds > floor).nonzero()[0].tolist():
                row = place // 2
                found[start + row] = odds.item(2 * row), odds.item(2 * row + 1)
        return found

    def _log_odds(self, tokens: list[str], start: int, casing: int) -> Floats:
        count = min(_PIECE, len(tokens) - start)
        blocks = -(-(count + REACH) // _BLOCK)
        near = tokens[max(0, start - REACH) : start + count + REACH]
        before = 0 if start else REACH
        after = blocks * _BLOCK + REACH - before - len(near)
        padded = self._edge * before + self._vectors.of(near) + self._edge * after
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
