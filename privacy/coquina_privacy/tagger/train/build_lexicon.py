"""Rebuild the shipped lexicon from word frequencies, name lists and word vectors.

    python -m coquina_privacy.tagger.train.build_lexicon VECTORS.npz

VECTORS.npz holds `words`, `vectors`, and each word's row of them in `rows`. Weights fit only
the lexicon they were trained with, so retrain afterwards.
"""

import argparse
import gzip
import json
import math
from bisect import bisect
from collections import Counter, defaultdict
from importlib.resources import files
from pathlib import Path

import numpy as np
import wordfreq
from numpy.typing import NDArray

from coquina_privacy.tagger.features import key_of, tokenise
from coquina_privacy.tagger.lexicon import DATA, Entry, Lexicon
from coquina_privacy.tagger.network import Floats
from coquina_privacy.tagger.train.grammar import Part
from coquina_privacy.tagger.train.people import census_names, names_by_language

Column = dict[str, int]

# How many of each language's commonest words are listed.
_LISTED = (
    {"en": 170_000, "de": 120_000}
    | dict.fromkeys(("fr", "es", "it", "nl", "pt", "da", "sv", "nb", "pl", "ru"), 22_000)
    | dict.fromkeys(("fi", "cs", "tr", "ro", "hu", "id", "vi", "uk", "el", "bg"), 8_000)
    | dict.fromkeys(("hi", "fa", "zh", "ja", "ko"), 16_000)
    | dict.fromkeys(("ar", "he"), 35_000)
)
_CLUSTERS = 255


def build(vectors_path: Path) -> dict[str, Entry]:
    keys, columns = _frequencies()
    columns["first_name"], columns["surname"] = _name_levels("first"), _name_levels("last")
    keys |= columns["first_name"].keys() | columns["surname"].keys()
    columns["english_casing"], columns["german_casing"] = _casing("en"), _casing("de")
    greek = {key: level for key, level in _casing("el").items() if not key.isascii()}
    columns["other_casing"] = _casing("es") | greek
    columns["english_cluster"], columns["german_cluster"] = _clusters("en"), _clusters("de")
    columns |= _from_vectors(vectors_path, columns)
    for likeness in ("like_first_name", "like_surname"):
        keys |= {key for key, level in columns[likeness].items() if level >= 7}
    ordered = [columns[field] for field in Entry._fields]
    return {
        key: Entry._make(column.get(key, 0) for column in ordered)
        for key in keys
        if key[:1].isalpha() and len(tokenise(key)) == 1
    }


def _frequencies() -> tuple[set[str], dict[str, Column]]:
    keys: set[str] = set()
    english: Column = {}
    foreign: Column = {}
    peaks: dict[str, tuple[float, int]] = {}
    spread: Counter[str] = Counter()
    for number, (language, listed) in enumerate(_LISTED.items(), 1):
        for rank, (word, share) in enumerate(wordfreq.get_frequency_dict(language).items()):
            key, zipf = key_of(word), math.log10(share) + 9
            if rank < listed:
                keys.add(key)
            column = english if language == "en" else foreign
            column[key] = max(column.get(key, 0), round(zipf * 2))
            peaks[key] = max(peaks.get(key, (0, 0)), (zipf, number))
            spread[key] += 1
    return keys, {
        "english": english,
        "foreign": foreign,
        "language": {key: number for key, (_, number) in peaks.items()},
        "spread": {key: bisect((1, 2, 3, 5, 8, 12), count) for key, count in spread.items()},
    }


def _name_levels(part: Part) -> Column:
    """From 1, a rare name, to 5, one that is common or listed for many languages."""
    lists: Counter[str] = Counter()
    for names in names_by_language(part).values():
        lists.update({key_of(word) for name in names for word in name.replace("-", " ").split()})
    levels = {key: 1 + bisect((1, 2, 4, 8), count) for key, count in lists.items()}
    steps = (100, 400, 1200, 3000) if part == "first" else (300, 2000, 8000, 30_000)
    for name, rank in census_names(part).items():
        levels[name.lower()] = max(levels.get(name.lower(), 0), 5 - bisect(steps, rank))
    return levels


def _table(name: str) -> dict[str, float]:
    packed = (files("spacy_lookups_data") / "data" / f"{name}.json.gz").read_bytes()
    table: dict[str, float] = json.loads(gzip.decompress(packed))
    return table


def _casing(language: str) -> Column:
    log_shares = _table(f"{language}_lexeme_prob")
    floor = min(log_shares.values()) - 0.5
    levels: Column = {}
    for word in log_shares:
        if word.isalpha() and (key := key_of(word)) not in levels:
            lead = log_shares.get(word.title(), floor) - log_shares.get(word.lower(), floor)
            levels[key] = 1 + bisect((-4, -2.8, -1.8, -0.9, 0, 0.8, 1.6, 2.4), lead)
    return levels


def _clusters(language: str) -> Column:
    """The Brown cluster of each word's commonest spelling; small clusters share one number."""
    log_shares, clusters = _table(f"{language}_lexeme_prob"), _table(f"{language}_lexeme_cluster")
    paths: Column = {}
    for word in sorted(log_shares, key=log_shares.__getitem__, reverse=True):
        if word.isalpha() and clusters.get(word):
            paths.setdefault(key_of(word), int(clusters[word]))
    sizes = Counter(list(paths.values())[:100_000])
    numbers = {path: n for n, (path, _) in enumerate(sizes.most_common(_CLUSTERS - 1), 1)}
    return {key: numbers.get(path, _CLUSTERS) for key, path in paths.items()}


def _from_vectors(path: Path, known: dict[str, Column]) -> dict[str, Column]:
    with np.load(path) as file:
        words, all_rows, vectors = file["words"].tolist(), file["rows"].tolist(), file["vectors"]
    rows = {key_of(word): row for word, row in zip(words, all_rows, strict=True) if word.isalpha()}
    vectors = vectors[list(rows.values())]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
    columns = defaultdict[str, Column](dict)
    columns["vector_cluster"] = dict(zip(rows, (_k_means(vectors) + 1).tolist(), strict=True))
    capitalised = np.array([known["english_casing"].get(key, 9) >= 5 for key in rows])
    for listing, likeness in (("first_name", "like_first_name"), ("surname", "like_surname")):
        listed = np.array([key in known[listing] for key in rows])
        levels = np.digitize(log_odds(vectors, listed & capitalised), np.arange(-7, 3))
        columns[likeness] = dict(zip(rows, (levels + 1).tolist(), strict=True))
    return columns


def _k_means(vectors: Floats) -> NDArray[np.intp]:
    sample = np.random.default_rng(0).permutation(vectors)[:80_000]
    centres = sample[:_CLUSTERS].copy()
    for _ in range(12):
        nearest = (sample @ centres.T).argmax(axis=1)
        centres = np.eye(_CLUSTERS, dtype=np.float32)[nearest].T @ sample
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-6
    clusters: NDArray[np.intp] = (vectors @ centres.T).argmax(axis=1)
    return clusters


def log_odds(vectors: Floats, targets: NDArray[np.bool_]) -> Floats:
    """Logistic regression by Newton's method."""
    inputs = np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)
    weights = np.zeros(inputs.shape[1], dtype=np.float32)
    for _ in range(7):
        chances = 1 / (1 + np.exp(-inputs @ weights))
        curvature = (inputs.T * (chances * (1 - chances))) @ inputs + np.eye(len(weights))
        weights -= np.linalg.solve(curvature, inputs.T @ (chances - targets) + weights)
    return inputs @ weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors", type=Path)
    Lexicon.save(build(parser.parse_args().vectors), DATA / "lexicon.npz")
