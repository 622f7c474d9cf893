"""Score each token from the nine around it: a vector per word, then two convolutions."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from coquina_privacy.tagger.features import EDGE, TABLE_ROWS, describe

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


class _WordVectors(dict[str, bytes]):
    """A bounded cache. Its values are bytes, since joining is the quickest way to stack them."""

    def __init__(self, table: Floats, projection: Floats, vocabulary: dict[int, int]) -> None:
        self._table = table
        self._projection = projection
        self._vocabulary = vocabulary

    def __missing__(self, token: str) -> bytes:
        rows = self._table.take(describe(token, self._vocabulary), axis=0)
        vector: bytes = np.maximum(np.add.reduce(rows), _ZERO).dot(self._projection).tobytes()
        if len(token) <= _LONGEST_CACHED:
            if len(self) >= _CACHED_TOKENS:
                self.clear()
            self[token] = vector
        return vector

    def __repr__(self) -> str:
        return f"<{len(self)} word vectors>"


class Network:
    """The trained weights, and the arithmetic that applies them."""

    def __init__(self, weights: dict[str, Floats], vocabulary: dict[int, int]) -> None:
        self._vectors = _WordVectors(weights["table"], weights["projection"], vocabulary)
        self._width = weights["projection"].shape[1]
        self._first, self._first_biases = weights["first"], list(weights["first_biases"])
        self._second, self._second_bias = weights["second"], weights["second_bias"]
        self._output, self._output_bias = weights["output"], weights["output_bias"]
        self._edge = self._vectors[EDGE]

    @classmethod
    def load(cls, path: Path) -> Network:
        try:
            with path.open("rb") as stream, np.load(stream) as file:
                arrays = dict(file)
            if arrays.pop("format") != FORMAT or len(arrays["table"]) != TABLE_ROWS:
                raise ValueError
            vocabulary = {hashed: n for n, hashed in enumerate(arrays["vocabulary"].tolist(), 1)}
            weights = {name: array.astype(np.float32) for name, array in arrays.items()}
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
    ) -> Iterator[tuple[int, float, float]]:
        """Index, and log-odds of person and of address, where either is above `floor`."""
        for start in range(0, len(tokens), _PIECE):
            odds = self._log_odds(tokens, start, casing)
            if np.maximum.reduce(odds, axis=None) > floor:
                (rows,) = (np.maximum(odds[:, 0], odds[:, 1]) > floor).nonzero()
                for row, (person, address) in zip(rows.tolist(), odds[rows].tolist(), strict=True):
                    yield start + row, person, address

    def _log_odds(self, tokens: list[str], start: int, casing: int) -> Floats:
        count = min(_PIECE, len(tokens) - start)
        blocks = -(-(count + REACH) // _BLOCK)
        near = tokens[max(0, start - REACH) : start + count + REACH]
        before = 0 if start else REACH
        after = blocks * _BLOCK + REACH - before - len(near)
        vectors = b"".join(map(self._vectors.__getitem__, near))
        padded = self._edge * before + vectors + self._edge * after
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
