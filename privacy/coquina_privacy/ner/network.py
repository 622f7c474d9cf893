"""The loaded transformer: for each word, how likely it is part of a name."""

from hashlib import sha256
from pathlib import Path

import ctranslate2
import huggingface_hub as hub
import numpy as np
from tokenizers import Tokenizer
from tokenizers.models import WordPiece

from coquina_privacy.ner.convert import HEAD, VOCABULARY, convert

REPOSITORY = "dslim/bert-base-NER"
REVISION = "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc"

_FILES = ("config.json", VOCABULARY, "model.safetensors")
_CONTEXT = 24
_STRIDE = 200


class Network:
    def __init__(self, folder: Path | None) -> None:
        converted = _converted(folder)
        self._encoder = ctranslate2.Encoder(str(converted))
        pieces = WordPiece(converted / VOCABULARY, max_input_chars_per_word=40)
        self._tokenizer = Tokenizer(pieces).compile()
        self._start, self._end = (self._tokenizer.get_vocab()[t] for t in ("[CLS]", "[SEP]"))
        with np.load(converted / HEAD) as head:
            self._weight, self._bias = head["weight"], head["bias"]
            self._is_person = head["is_person"]

    def name_chances(self, words: list[str]) -> list[float]:
        ids: list[int] = []
        first_pieces = []
        for word in words:
            first_pieces.append(len(ids))
            ids += self._tokenizer.encode(word).ids
        chances: list[float] = []
        for start in range(0, len(ids), _STRIDE):
            before = min(start, _CONTEXT)
            window = self._window_chances(ids[start - before : start + _STRIDE + _CONTEXT])
            chances += window[before : before + _STRIDE]
        return [chances[piece] for piece in first_pieces]

    def _window_chances(self, ids: list[int]) -> list[float]:
        output = self._encoder.forward_batch([[self._start, *ids, self._end]])
        scores = np.array(output.last_hidden_state)[0, 1:-1] @ self._weight.T + self._bias
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        chances: list[float] = (odds[:, self._is_person].sum(axis=1) / odds.sum(axis=1)).tolist()
        return chances


def _converted(folder: Path | None) -> Path:
    origin = REVISION
    if folder is not None:
        if missing := [name for name in _FILES if not (folder / name).is_file()]:
            raise ValueError(f"{folder} lacks {', '.join(missing)}. Copy them from {REPOSITORY}.")
        origin = f"{folder.resolve()} {(folder / _FILES[-1]).stat().st_mtime_ns}"
    name = sha256(origin.encode()).hexdigest()[:16]
    target = hub.cached_assets_path("coquina", "ner") / name
    if not target.is_dir():
        convert(folder or _download(), target)
    return target


def _download() -> Path:
    hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        paths = [hub.hf_hub_download(REPOSITORY, name, revision=REVISION) for name in _FILES]
    except Exception as error:  # The hub raises its own, its HTTP client's and the system's.
        raise ValueError(
            f"{REPOSITORY} could not be downloaded ({type(error).__name__}). It needs the network "
            f"once; or put {', '.join(_FILES)} in a folder and name that."
        ) from error
    return Path(paths[0]).parent
