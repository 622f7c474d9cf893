"""Labelled text as a list of pieces, and how it is read from JSON Lines."""

import gzip
import json
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple


class Label(IntEnum):
    PLAIN = 0
    PERSON = 1
    ADDRESS = 2
    # Places, organisations and the like: better left, but no great loss if masked.
    NEUTRAL = 3
    # Handles, links and email addresses, which hold names that nobody labelled.
    UNKNOWN = 4


class Piece(NamedTuple):
    text: str
    label: Label = Label.PLAIN


Example = list[Piece]


def read_folder(folder: Path) -> dict[str, list[Example]]:
    """The examples of each *.train.jsonl and *.train.jsonl.gz file."""
    paths = sorted([*folder.glob("*.train.jsonl"), *folder.glob("*.train.jsonl.gz")])
    if not paths:
        raise ValueError(f"{folder} holds no *.train.jsonl or *.train.jsonl.gz file.")
    return {path.name: list(_read(path)) for path in paths}


def _read(path: Path) -> Iterator[Example]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
                yield list(_pieces(row["text"], row["spans"]))
            except (ValueError, KeyError, TypeError):
                raise ValueError(
                    f"Line {number} of {path} is not like "
                    '{"text": "Call Ann", "spans": [[5, 8, "PERSON"]]}, with spans inside the text.'
                ) from None


def _pieces(text: str, spans: list[tuple[int, int, str]]) -> Iterator[Piece]:
    if not isinstance(text, str):
        raise TypeError
    position = 0
    for start, end, kind in sorted(spans):
        if not 0 <= start <= end <= len(text):
            raise ValueError
        if start >= position:
            yield Piece(text[position:start])
            yield Piece(text[start:end], _label(text[start:end], kind))
            position = end
    yield Piece(text[position:])


def _label(value: str, kind: str) -> Label:
    if kind in ("PERSON", "ADDRESS"):
        return Label[kind]
    return Label.UNKNOWN if "@" in value or "://" in value else Label.NEUTRAL
