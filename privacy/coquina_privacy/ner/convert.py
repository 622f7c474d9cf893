"""Turns a BERT token classifier's safetensors into an int8 CTranslate2 encoder, without torch."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import common_spec, transformer_spec
from safetensors.numpy import load_file

HEAD = "head.npz"
VOCABULARY = "vocab.txt"


def convert(source: Path, target: Path) -> None:
    """Write the converted model to `target`, which appears whole or not at all."""
    config = json.loads((source / "config.json").read_bytes())
    weights = load_file(source / "model.safetensors")
    spec = transformer_spec.TransformerEncoderModelSpec(_encoder(config, weights))
    vocabulary = (source / VOCABULARY).read_text(encoding="utf-8").removesuffix("\n")
    spec.register_vocabulary(vocabulary.split("\n"))
    spec.config.unk_token = "[UNK]"
    spec.config.layer_norm_epsilon = config["layer_norm_eps"]
    spec.validate()
    spec.optimize(quantization="int8")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        spec.save(str(draft))
        shutil.copyfile(source / VOCABULARY, draft / VOCABULARY)
        is_person = np.zeros(len(config["id2label"]), bool)
        for index, label in config["id2label"].items():
            is_person[int(index)] = label.endswith(("PER", "PERSON"))
        head = weights["classifier.weight"], weights["classifier.bias"]
        np.savez(draft / HEAD, weight=head[0], bias=head[1], is_person=is_person)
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
