"""A tagger file: a network for English, and then one for all other languages.

A file may have only the first, which then reads every language. Those of format 1 do.
"""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from coquina_privacy.tagger.features import FEATURES, OFFSETS, TABLE_ROWS
from coquina_privacy.tagger.network import Trained

_FORMAT = 2
_ROWS_BY_FORMAT = {1: OFFSETS[list(FEATURES).index("text_language")], _FORMAT: TABLE_ROWS}
_FOREIGN = "foreign_"


def read_weights(path: Path) -> list[Trained]:
    try:
        with path.open("rb") as stream, np.load(stream) as file:
            arrays = dict(file)
        if len(arrays["table"]) != _ROWS_BY_FORMAT[int(arrays.pop("format"))]:
            raise ValueError
        names = [name for name in arrays if name.startswith(_FOREIGN)]
        foreign = {name.removeprefix(_FOREIGN): arrays.pop(name) for name in names}
        return [_restored(network) for network in (arrays, foreign) if network]
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile):
        raise ValueError(
            f"{path} is not a tagger file of this version. "
            "Make one with: python -m coquina_privacy.tagger.train FOLDER -o FILE"
        ) from None


def _restored(arrays: dict[str, NDArray[np.float32]]) -> Trained:
    vocabulary = {hashed: n for n, hashed in enumerate(arrays.pop("vocabulary").tolist(), 1)}
    table, step = arrays.pop("table"), arrays.pop("table_step")
    weights = {name: values.astype(np.float32) for name, values in arrays.items()}
    weights["table"] = np.zeros((TABLE_ROWS, table.shape[1]), np.float32)
    np.multiply(table, step, out=weights["table"][: len(table)])
    return Trained(weights, vocabulary)


def write_weights(networks: list[Trained], path: Path) -> None:
    arrays = {"format": np.array(_FORMAT)}
    for prefix, (weights, vocabulary) in zip(("", _FOREIGN), networks, strict=False):
        step = np.abs(weights["table"]).max() / 63
        stored = {name: values.astype(np.float16) for name, values in weights.items()} | {
            "table": np.round(weights["table"] / step).astype(np.int8),
            "table_step": step,
            "vocabulary": np.array(list(vocabulary), dtype=np.uint32),
        }
        arrays |= {prefix + name: values for name, values in stored.items()}
    with path.open("wb") as stream:
        np.savez_compressed(stream, allow_pickle=False, **arrays)
