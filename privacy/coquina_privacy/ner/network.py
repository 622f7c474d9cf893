"""The loaded transformer: for each word, how likely it is part of a name."""

import json
import shutil
import tempfile
from hashlib import sha256
from pathlib import Path
from typing import Any

import ctranslate2
import huggingface_hub as hub
import numpy as np
from ctranslate2.specs import common_spec, transformer_spec
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from tokenizers.models import WordPiece

_HEAD = "head.npz"
_VOCABULARY = "vocab.txt"

_REPOSITORY = "dslim/bert-base-NER"
_REVISION = "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc"

_FILES = ("config.json", _VOCABULARY, "model.safetensors")
_CONTEXT = 24
_STRIDE = 200


class Network:
    def __init__(self, folder: Path | None) -> None:
        converted = _converted(folder)
        self._encoder = ctranslate2.Encoder(str(converted))
        pieces = WordPiece(converted / _VOCABULARY, max_input_chars_per_word=40)
        self._tokenizer = Tokenizer(pieces).compile()
        self._start, self._end = (self._tokenizer.get_vocab()[t] for t in ("[CLS]", "[SEP]"))
        with np.load(converted / _HEAD) as head:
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
    origin = _REVISION
    if folder is not None:
        if missing := [name for name in _FILES if not (folder / name).is_file()]:
            raise ValueError(f"{folder} lacks {', '.join(missing)}. Copy them from {_REPOSITORY}.")
        origin = f"{folder.resolve()} {(folder / _FILES[-1]).stat().st_mtime_ns}"
    name = sha256(origin.encode()).hexdigest()[:16]
    target = hub.cached_assets_path("coquina", "ner") / name
    if not target.is_dir():
        _convert(folder or _download(), target)
    return target


def _download() -> Path:
    hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        paths = [hub.hf_hub_download(_REPOSITORY, name, revision=_REVISION) for name in _FILES]
    except Exception as error:  # The hub raises its own, its HTTP client's and the system's.
        raise ValueError(
            f"{_REPOSITORY} could not be downloaded ({type(error).__name__}). It needs the network "
            f"once; or put {', '.join(_FILES)} in a folder and name that."
        ) from error
    return Path(paths[0]).parent


def _convert(source: Path, target: Path) -> None:
    """Write the converted model to `target`, which appears whole or not at all."""
    config = json.loads((source / "config.json").read_bytes())
    weights = load_file(source / "model.safetensors")
    spec = transformer_spec.TransformerEncoderModelSpec(_encoder(config, weights))
    vocabulary = (source / _VOCABULARY).read_text(encoding="utf-8").removesuffix("\n")
    spec.register_vocabulary(vocabulary.split("\n"))
    spec.config.unk_token = "[UNK]"
    spec.config.layer_norm_epsilon = config["layer_norm_eps"]
    spec.validate()
    spec.optimize(quantization="int8")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        spec.save(str(draft))
        shutil.copyfile(source / _VOCABULARY, draft / _VOCABULARY)
        is_person = np.zeros(len(config["id2label"]), bool)
        for index, label in config["id2label"].items():
            is_person[int(index)] = label.endswith(("PER", "PERSON"))
        head = weights["classifier.weight"], weights["classifier.bias"]
        np.savez(draft / _HEAD, weight=head[0], bias=head[1], is_person=is_person)
        try:
            draft.rename(target)
        except OSError:
            # Another process may have finished the same work first.
            if not target.is_dir():
                raise


def _encoder(config: dict[str, Any], weights: dict[str, Any]) -> Any:
    def fill(linear: Any, *names: str) -> None:
        linear.weight = np.concatenate([weights[f"bert.{name}.weight"] for name in names])
        linear.bias = np.concatenate([weights[f"bert.{name}.bias"] for name in names])

    def fill_norm(norm: Any, name: str) -> None:
        norm.gamma, norm.beta = (weights[f"bert.{name}.LayerNorm.{p}"] for p in ("weight", "bias"))

    encoder = transformer_spec.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=common_spec.Activation.GELU,
        layernorm_embedding=True,
    )
    words, positions, types = (
        weights[f"bert.embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = words
    # Every token is of the first type, so that vector is added once, here.
    encoder.position_encodings.encodings = positions + types[0]
    fill_norm(encoder.layernorm_embedding, "embeddings")
    for number, layer in enumerate(encoder.layer):
        at = f"encoder.layer.{number}"
        projections = (f"{at}.attention.self.{part}" for part in ("query", "key", "value"))
        fill(layer.self_attention.linear[0], *projections)
        fill(layer.self_attention.linear[1], f"{at}.attention.output.dense")
        fill_norm(layer.self_attention.layer_norm, f"{at}.attention.output")
        fill(layer.ffn.linear_0, f"{at}.intermediate.dense")
        fill(layer.ffn.linear_1, f"{at}.output.dense")
        fill_norm(layer.ffn.layer_norm, f"{at}.output")
    return encoder
