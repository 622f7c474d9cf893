"""Texts of any length as unit vectors, passage by passage, with ONNX Runtime."""

import os
import re
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, tee
from pathlib import Path

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from coquina.models.embedded.files import (
    HOW_TO_SUPPLY,
    HOW_TO_SUPPLY_MULTILINGUAL,
    LocalModelUnavailable,
    ModelFiles,
    default_files,
    describe,
    multilingual_files,
)
from coquina.models.embedded.protocol import Progress
from coquina.responsiveness import give_way

# Double precision keeps the rounding that varies with the core count far below any decision.
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

_BLOCK_ROWS = 512

_MAX_TOKENS = 256
_MAX_THREADS = 8
# No model of a single language has so many pieces of words.
_MULTILINGUAL_VOCABULARY = 100_000
_PASSAGES_PER_THREAD = 32
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")

# Words are capped in length, so that a script without spaces is cut too.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"
_WORD = re.compile(rf"[^\s{_UNSPACED}]{{1,30}}|[{_UNSPACED}]{{1,6}}")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_PARAGRAPH_END = re.compile(r"\n[ \t\r]*\n")

_SHORT_TEXT_WORDS = 40
_SHORT_PARAGRAPH_WORDS = 30
_FEWEST_WORDS = 5
_MOST_WORDS = 48

_PASSAGES_PER_REPORT = 64


def blocks(rows: int) -> Iterator[slice]:
    """Cut rows into runs, so that comparing them with many others takes bounded memory."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, rows, _BLOCK_ROWS))


def unit(vectors: Floats) -> Floats:
    """Scale each vector to length one. A zero vector stays zero."""
    lengths: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-12)


def softmax(scores: Floats) -> Floats:
    weights: Floats = np.exp(scores - scores.max(axis=-1, keepdims=True))
    totals: Floats = weights.sum(axis=-1, keepdims=True)
    return weights / totals


def lead(scores: Floats, chosen: Indices) -> Floats:
    """How far each row's chosen score is ahead of its best rival; negative if behind."""
    rows = np.arange(len(scores))
    if scores.shape[1] == 1:
        return scores[rows, chosen]
    rivals = scores.copy()
    rivals[rows, chosen] = -np.inf
    best_rival: Floats = rivals.max(axis=1)
    return scores[rows, chosen] - best_rival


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
        vocabulary = self._tokenizer.get_vocab()
        self.is_multilingual = len(vocabulary) > _MULTILINGUAL_VOCABULARY
        self.vocabulary = {} if self.is_multilingual else vocabulary
        """The pieces of words that an English model knows."""
        # This first run also shows a model of the wrong kind while the error can still say so.
        self.width = len(self.encode(""))

    def encode(self, passage: str) -> Floats:
        """Encode one passage. Never several: int8 scaling would let them change each other."""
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
                yield from list(pool.map(self._encode_in_background, chunk))

    def _encode_in_background(self, passage: str) -> Floats:
        give_way()  # It takes every core.
        return self.encode(passage)


_loaded: dict[object, Encoder] = {}
# A lock each, so that the long download holds up no English job.
_loading_english, _loading_multilingual = threading.Lock(), threading.Lock()


def shared_encoder(files: ModelFiles | None) -> Encoder:
    """Load these files, or the default model, once per process."""
    with _loading_english:
        if files not in _loaded:
            _loaded[files] = _load(files or default_files(), HOW_TO_SUPPLY)
        return _loaded[files]


def shared_multilingual_encoder(folder: Path | None) -> Encoder:
    """Load the multilingual model of this folder, or the default one, once per process."""
    with _loading_multilingual:
        if (key := ("multilingual", folder)) not in _loaded:
            _loaded[key] = _load(multilingual_files(folder), HOW_TO_SUPPLY_MULTILINGUAL)
            _loaded[key].is_multilingual = True
        return _loaded[key]


def _load(files: ModelFiles, advice: str) -> Encoder:
    try:
        return Encoder(files)
    except Exception as error:  # ONNX Runtime's errors have no narrower base.
        raise LocalModelUnavailable(
            f"The embedded model in {files.tokenizer.parent} could not be loaded "
            f"({describe(error)}). {advice}"
        ) from error


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def passages(text: str) -> list[str]:
    """A short text whole, and a longer one by paragraphs or sentences. Never empty."""
    if len(_WORD.findall(text)) <= _SHORT_TEXT_WORDS:
        return [text]
    # A repeated sentence, as in a quoted reply, says nothing new.
    return list(dict.fromkeys(" ".join(words) for words in _units(text)))


def _units(text: str) -> Iterator[list[str]]:
    for paragraph in _PARAGRAPH_END.split(text):
        words = _WORD.findall(paragraph)
        if len(words) > _SHORT_PARAGRAPH_WORDS:
            yield from _sentences(paragraph)
        elif words:
            yield words


def _sentences(paragraph: str) -> Iterator[list[str]]:
    words: list[str] = []
    for sentence in _SENTENCE_END.split(paragraph):
        words += _WORD.findall(sentence)
        # An exclamation or an abbreviation joins what follows it.
        if len(words) >= _FEWEST_WORDS:
            yield from _windows(words)
            words = []
    if words:
        yield words


def _windows(words: list[str]) -> Iterator[list[str]]:
    if len(words) <= _MOST_WORDS:
        yield words
        return
    # Halves overlap, so that no phrase is only ever seen cut in two.
    step = _MOST_WORDS // 4
    for start in range(0, len(words) - step, step):
        yield words[start : start + 2 * step]


def read(encoder: Encoder, texts: Sequence[str], progress: Progress) -> Iterator[Floats]:
    """Yield each text's passages as rows of vectors."""
    ahead, behind = tee(map(passages, texts))
    with closing(encoder.encode_all(chain.from_iterable(ahead))) as vectors:
        for parts in behind:
            rows = np.empty((len(parts), encoder.width))
            for index in range(len(parts)):
                rows[index] = next(vectors)
                if (index + 1) % _PASSAGES_PER_REPORT == 0:
                    progress(0)  # Lets the caller cancel inside one very long text.
            progress(1)
            yield rows


def gist(rows: Floats) -> Floats:
    """What a text is about as a whole."""
    return unit(rows.mean(axis=0))
