"""Turning the multilingual model's published weights into an int8 network for ONNX Runtime.

The `onnx` package needs gigabytes for this, so the few messages of its format are written here.
Their field numbers are those of onnx.proto.
"""

import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

_LAYERS, _HEADS, _EPSILON = 12, 12, 1e-12

# Beside the graph, so that ONNX Runtime maps it and only the words in use take memory.
_WEIGHTS_FILE = "weights.bin"
_PAGE = 4096
_ROWS_AT_ONCE = 8192

_TYPES = {"float32": 1, "int8": 3, "int64": 7}
_FLOAT_ATTRIBUTE, _INT_ATTRIBUTE = 1, 2
_FORMAT_VERSION, _OPERATORS_VERSION = 8, 18
_RUNTIME = "com.microsoft"


def convert(weights: Path, network: Path) -> None:
    """Write `network`, and one more file beside it. It reads one passage at a time."""
    with safe_open(weights, "np") as source, network.with_name(_WEIGHTS_FILE).open("wb") as data:
        bert = _Bert(source, data)
        states = bert.embeddings("input_ids")
        for number in range(_LAYERS):
            states = bert.layer(states, f"encoder.layer.{number}")
        network.write_bytes(bert.model("input_ids", states))


class _Graph:
    """Each method that adds a value returns its name."""

    def __init__(self, data: BinaryIO) -> None:
        self._data, self._fields = data, list[bytes]()

    def constant(self, array: NDArray[Any]) -> str:
        name = f"v{len(self._fields)}"
        tensor = b"".join(_field(1, size) for size in array.shape)
        tensor += _field(2, _TYPES[array.dtype.name]) + _field(8, name)
        content = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data
        if array.nbytes < _PAGE:
            tensor += _field(9, bytes(content))
        else:
            self._data.write(bytes(-self._data.tell() % _PAGE))
            place = {"location": _WEIGHTS_FILE, "offset": self._data.tell(), "length": array.nbytes}
            tensor += b"".join(_field(13, _field(1, k) + _field(2, str(place[k]))) for k in place)
            tensor += _field(14, 1)
            self._data.write(content)
        self._fields.append(_field(5, tensor))
        return name

    def node(self, operator: str, *inputs: str, domain: str = "", **attributes: float) -> str:
        name = f"v{len(self._fields)}"
        node = b"".join(_field(1, each) for each in inputs)
        node += _field(2, name) + _field(4, operator) + _field(7, domain)
        for key, value in attributes.items():
            number, kind = (3, _INT_ATTRIBUTE) if isinstance(value, int) else (2, _FLOAT_ATTRIBUTE)
            node += _field(5, _field(1, key) + _field(number, value) + _field(20, kind))
        self._fields.append(_field(1, node))
        return name

    def model(self, ids: str, output: str) -> bytes:
        def value(name: str, kind: str) -> bytes:
            return _field(1, name) + _field(2, _field(1, _field(1, _TYPES[kind])))

        graph = b"".join(self._fields) + _field(2, "encoder")
        graph += _field(11, value(ids, "int64")) + _field(12, value(output, "float32"))
        operators = _field(8, _field(2, _OPERATORS_VERSION))
        operators += _field(8, _field(1, _RUNTIME) + _field(2, 1))
        return _field(1, _FORMAT_VERSION) + _field(7, graph) + operators


class _Bert(_Graph):
    def __init__(self, source: Any, data: BinaryIO) -> None:
        super().__init__(data)
        self._source, self._last_axis = source, self.constant(np.array([-1], np.int64))

    def embeddings(self, ids: str) -> str:
        table = self._source.get_slice("embeddings.word_embeddings.weight")
        rows, width = table.get_shape()
        steps, scales = np.empty((rows, width), np.int8), np.empty((rows, 1), np.float32)
        for start in range(0, rows, _ROWS_AT_ONCE):
            block = slice(start, min(start + _ROWS_AT_ONCE, rows))
            steps[block], scales[block] = _in_steps(table[block], 127)
        words = self.node("Cast", self.node("Gather", self.constant(steps), ids), to=1)
        words = self.node("Mul", words, self.node("Gather", self.constant(scales), ids))

        # Every token is of the first type, so that vector is added once, here.
        places = self._source.get_tensor("embeddings.position_embeddings.weight")
        places = places + self._source.get_tensor("embeddings.token_type_embeddings.weight")[0]
        start_at, length = self.constant(np.zeros(1, np.int64)), self.node("Shape", ids, start=1)
        used = self.node("Slice", self.constant(places), start_at, length)
        return self._normalised(words, used, "embeddings")

    def layer(self, states: str, at: str) -> str:
        parts = (
            self._linear(states, f"{at}.attention.self.{p}") for p in ("query", "key", "value")
        )
        heard = self.node("MultiHeadAttention", *parts, domain=_RUNTIME, num_heads=_HEADS)
        heard = self._linear(heard, f"{at}.attention.output.dense")
        states = self._normalised(states, heard, f"{at}.attention.output")
        wide = self.node("Gelu", self._linear(states, f"{at}.intermediate.dense"), domain=_RUNTIME)
        return self._normalised(states, self._linear(wide, f"{at}.output.dense"), f"{at}.output")

    def _linear(self, states: str, at: str) -> str:
        # Seven bits, since with eight the products overflow on x86 processors that lack VNNI.
        steps, scales = _in_steps(self._source.get_tensor(f"{at}.weight"), 63)
        weight = self.constant(steps.T), self.constant(scales[:, 0])
        # Tokens are brought to one size first, or a few large ones would blur all the others.
        sizes = self.node("ReduceMax", self.node("Abs", states), self._last_axis)
        even = self.node("Div", states, sizes)
        product = self.node("DynamicQuantizeMatMul", even, *weight, domain=_RUNTIME)
        bias = self.constant(self._source.get_tensor(f"{at}.bias"))
        return self.node("Add", self.node("Mul", product, sizes), bias)

    def _normalised(self, left: str, right: str, at: str) -> str:
        learned = (self._source.get_tensor(f"{at}.LayerNorm.{p}") for p in ("weight", "bias"))
        total = self.node("Add", left, right)
        return self.node(
            "LayerNormalization", total, *map(self.constant, learned), epsilon=_EPSILON
        )


def _in_steps(rows: NDArray[np.float32], most: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Each row as whole numbers up to `most`, and what to multiply them by."""
    scales = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12) / most
    return np.rint(rows / scales).astype(np.int8), scales


def _field(number: int, value: float | str | bytes) -> bytes:
    """One field of a Protocol Buffers message."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
