"""Vary an example, so that the tagger learns contexts rather than the names it was shown."""

from random import Random

from coquina_privacy.tagger.train.examples import Example, Label, Piece
from coquina_privacy.tagger.train.people import People


def with_other_names(example: Example, people: People, random: Random) -> Example:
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
    draw = random.random()
    if draw < 0.05:
        return [Piece(_unpunctuated(text).lower(), label) for text, label in example]
    if draw < 0.30:
        return [Piece(text.lower(), label) for text, label in example]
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
