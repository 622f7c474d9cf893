"""Labelled examples: how they are read, and varied so that the tagger learns their contexts."""

import gzip
import json
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from coquina_privacy.tagger.usage import folded

if TYPE_CHECKING:
    from coquina_privacy.tagger.train.people import People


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


def with_other_names(example: Example, people: "People", random: Random) -> Example:
    def replace(name: str) -> str:
        if " " in name or random.random() < 0.1:
            return people.full("en", everyday=0.08)
        return people.part("first" if random.random() < 0.6 else "last", "en")

    return [
        Piece(replace(piece.text), piece.label) if piece.label is Label.PERSON else piece
        for piece in example
    ]


def carelessly_typed(example: Example, random: Random) -> Example:
    """The example with, now and then, a typing slip, lost punctuation or other letter case."""
    if random.random() < 0.15:
        example = [_with_slip(piece, random) for piece in example]
    is_foreign = not all(piece.text.isascii() for piece in example)
    if is_foreign and random.random() < 0.08:
        example = [Piece(_without_accents(text), label) for text, label in example]
    draw = random.random()
    if draw < 0.08:
        return [Piece(_lower(_unpunctuated(text)), label) for text, label in example]
    if draw < 0.30 or draw > 0.92:
        return [Piece(_lower(text), label) for text, label in example]
    if draw < 0.335:
        return [Piece(text.upper(), label) for text, label in example]
    if draw < 0.355:
        return [Piece(text.title(), label) for text, label in example]
    if draw < 0.42:
        recase = str.lower if draw < 0.405 else str.upper
        return [
            Piece(text if label is Label.PLAIN else recase(text), label) for text, label in example
        ]
    return example


def _lower(text: str) -> str:
    return text.replace("İ", "i").lower()


def _without_accents(text: str) -> str:
    return "".join(folded(letter) if letter < "\u0250" else letter for letter in text)


def _unpunctuated(text: str) -> str:
    return text.replace(", ", " ").replace(". ", " ").replace("'", "")


def _with_slip(piece: Piece, random: Random) -> Piece:
    words = piece.text.split(" ")
    index = random.randrange(len(words))
    word = words[index]
    if piece.label is not Label.PLAIN or len(word) < 5 or not word.isalpha():
        return piece
    at = random.randrange(1, len(word) - 1)
    middle = random.choice(("", word[at] * 2, random.choice("aeiou")))
    swapped = word[:at] + word[at + 1] + word[at] + word[at + 2 :]
    words[index] = swapped if random.random() < 0.3 else word[:at] + middle + word[at + 1 :]
    return Piece(" ".join(words))
