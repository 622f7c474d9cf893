"""Turning passages into unit vectors, with ONNX Runtime."""

import os
import re
import threading
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from more_itertools import chunked
from tokenizers import Tokenizer, Truncation

from coquina.models.embedded.files import (
    HOW_TO_SUPPLY,
    LocalModelUnavailable,
    ModelFiles,
    default_files,
    describe,
)
from coquina.models.embedded.vectors import Floats, unit

_MAX_TOKENS = 256
_MAX_THREADS = 8
_PASSAGES_PER_THREAD = 32
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class Encoder:
    """One loaded model. Safe to use from many threads."""

    def __init__(self, files: ModelFiles) -> None:
        # Read once, when the library starts; the call below covers a program that started it.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime  # type: ignore[import-untyped]

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Cores take a passage each, so the arithmetic is the same however many there are.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            str(files.network), options, providers=["CPUExecutionProvider"]
        )
        self._input_names = [node.name for node in self._session.get_inputs()]

        tokenizer = Tokenizer.from_file(files.tokenizer)
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self.vocabulary = self._tokenizer.get_vocab()
        # This first run also shows a model of the wrong kind while the error can still say so.
        self.width = len(self.encode(""))

    def encode(self, passage: str) -> Floats:
        """Encode one passage. Never a batch: int8 scaling lets its members change each other."""
        ids = np.array([self._tokenizer.encode(_LONE_SURROGATE.sub(" ", passage)).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        tokens = self._session.run(None, {name: inputs[name] for name in self._input_names})[0]
        return unit(tokens.reshape(ids.size, -1).mean(axis=0, dtype=np.float64))

    def encode_all(self, passages: Iterable[str]) -> Generator[Floats, None, None]:
        """Encode in order on several cores, working only a little ahead of the reader."""
        threads = min(_usable_cores(), _MAX_THREADS)
        with ThreadPoolExecutor(threads, thread_name_prefix="coquina-local") as pool:
            for chunk in chunked(passages, threads * _PASSAGES_PER_THREAD):
                yield from list(pool.map(self.encode, chunk))


_loaded: dict[ModelFiles | None, Encoder] = {}
_loading = threading.Lock()


def shared_encoder(files: ModelFiles | None) -> Encoder:
    """Load these files, or the default model, once per process."""
    with _loading:
        if files not in _loaded:
            _loaded[files] = _load(files or default_files())
        return _loaded[files]


def _load(files: ModelFiles) -> Encoder:
    try:
        return Encoder(files)
    except Exception as error:  # ONNX Runtime's errors have no narrower base.
        raise LocalModelUnavailable(
            f"The embedded model in {files.tokenizer.parent} could not be loaded "
            f"({describe(error)}). {HOW_TO_SUPPLY}"
        ) from error


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
