"""What is known about each listed word, found by a hash of its key."""

from bisect import bisect_left
from functools import cache
from pathlib import Path
from struct import Struct
from typing import NamedTuple
from zlib import crc32

import numpy as np

DATA = Path(__file__).parent / "data"


class Entry(NamedTuple):
    """One byte for each fact; 0 means unknown. Frequencies are twice the Zipf value."""

    english: int = 0
    foreign: int = 0
    language: int = 0
    spread: int = 0
    first_name: int = 0
    surname: int = 0
    # From 1, nearly always lower case, to 9, nearly always capitalised.
    english_casing: int = 0
    german_casing: int = 0
    other_casing: int = 0
    english_cluster: int = 0
    german_cluster: int = 0
    vector_cluster: int = 0
    like_first_name: int = 0
    like_surname: int = 0

    @property
    def is_listed_name(self) -> bool:
        return bool(self.first_name or self.surname)

    @property
    def is_usually_lower_case(self) -> bool:
        return 0 < self.english_casing <= 5

    @property
    def is_everyday_word(self) -> bool:
        """Whether it is common, and often written in lower case."""
        if self.english >= 7 and self.english_casing <= 6:
            return True
        return self.foreign >= 10 and (self.foreign >= 12 or not self.first_name)


UNLISTED = Entry()
_WIDTH = len(UNLISTED)
_UNPACK = Struct(f"{_WIDTH}B").unpack_from
_LOW_BITS = 15


def word_hash(key: str) -> int:
    return crc32(key.encode("utf-8", "replace"))


class Lexicon:
    """Sorted hashes and their entries, which take far less memory than a dict of words."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as file:
            steps = np.stack(file["hash_steps"], axis=1).view("<u4").ravel()
            hashes = np.cumsum(steps, out=steps)
            self._entries = np.stack(file["columns"], axis=1).data
        self._hashes = hashes.data
        # Where the hashes with the same top bits start, which leaves a search of a few rows.
        starts = np.zeros((1 << (32 - _LOW_BITS)) + 1, np.uint32)
        np.add.at(starts[1:], hashes >> _LOW_BITS, np.uint32(1))
        self._starts = np.cumsum(starts, out=starts).data

    def __getitem__(self, key: str) -> Entry:
        hashed = crc32(key.encode("utf-8", "replace"))
        top = hashed >> _LOW_BITS
        end = self._starts[top + 1]
        row = bisect_left(self._hashes, hashed, self._starts[top], end)
        if row == end or self._hashes[row] != hashed:
            return UNLISTED
        return tuple.__new__(Entry, _UNPACK(self._entries, row * _WIDTH))

    @staticmethod
    def save(entries: dict[str, Entry], path: Path) -> None:
        by_hash = {word_hash(key): entry for key, entry in sorted(entries.items())}
        hashes = sorted(by_hash)
        # Differences, and like bytes side by side, compress to a third.
        steps = np.diff(hashes, prepend=0).astype("<u4").view(np.uint8).reshape(-1, 4)
        columns = np.array([by_hash[hashed] for hashed in hashes], dtype=np.uint8)
        np.savez_compressed(path, hash_steps=steps.T.copy(), columns=columns.T.copy())


@cache
def shipped_lexicon() -> Lexicon:
    return Lexicon(DATA / "lexicon.npz")


@cache
def word_list(name: str) -> frozenset[str]:
    """The words of a file in the data folder, as written there."""
    lines = (DATA / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return frozenset(word for line in lines if not line.startswith("#") for word in line.split())
