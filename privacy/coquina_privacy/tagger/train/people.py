"""Make up people's names and user names, in the forms that they take in text."""

import importlib
import json
import pkgutil
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from random import Random
from typing import Literal

import faker.providers.person

from coquina_privacy.tagger.features import key_of
from coquina_privacy.tagger.lexicon import shipped_lexicon, word_list

Part = Literal["first", "last"]

_MIMESIS_FIELDS: dict[Part, str] = {"first": "names", "last": "surnames"}
_CENSUS_FILES: dict[Part, tuple[str, ...]] = {
    "first": ("dist.female.first", "dist.male.first"),
    "last": ("dist.all.last",),
}


@cache
def names_by_language(part: Part) -> dict[str, list[str]]:
    found: defaultdict[str, set[str]] = defaultdict(set)
    for locale in pkgutil.iter_modules(faker.providers.person.__path__):
        provider = importlib.import_module(f"faker.providers.person.{locale.name}").Provider
        for attribute, names in vars(provider).items():
            if f"{part}_" in attribute and "name" in attribute:
                found[locale.name[:2]].update(_strings(names))
    for folder in (files("mimesis") / "datasets").iterdir():
        if (file := folder / "person.json").is_file():
            names = json.loads(file.read_bytes()).get(_MIMESIS_FIELDS[part], [])
            groups = list(names.values()) if isinstance(names, dict) else names
            found[folder.name[:2]].update(_strings(groups))
    return {language: sorted(names) for language, names in sorted(found.items()) if names}


@cache
def census_names(part: Part) -> dict[str, int]:
    """Each name's rank, the commonest first."""
    ranks: dict[str, int] = {}
    for file in _CENSUS_FILES[part]:
        for rank, line in enumerate((files("names") / file).read_text().splitlines()):
            name = line.split()[0].title()
            ranks[name] = min(rank, ranks.get(name, rank))
    return dict(sorted(ranks.items(), key=lambda item: item[1]))


def _strings(names: object) -> Iterator[str]:
    if isinstance(names, str):
        if len(name := names.strip()) > 0 and name[0].isalpha():
            yield name[0].upper() + name[1:]
    elif isinstance(names, list | tuple | dict):
        for item in names:
            yield from _strings(item)


_PARTS: tuple[Part, ...] = ("first", "last")
_PARTICLES = ("van ", "van der ", "de ", "von ", "de la ", "da ", "di ", "al-", "bin ", "O'", "Mc")
_OTHER_SCRIPTS = ("ru", "uk", "bg", "el", "ar", "fa", "he", "hi")


class People:
    """Draws listed names, invented ones, and on request names that are everyday words."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._local: dict[tuple[Part, str], list[str]] = {}
        self._worldwide: dict[Part, list[list[str]]] = {}
        self._census: dict[Part, list[str]] = {}
        self._everyday: dict[Part, list[str]] = {}
        for part in _PARTS:
            for language, names in names_by_language(part).items():
                is_latin = language not in _OTHER_SCRIPTS
                self._local[part, language] = [n for n in names if _is_latin(n) == is_latin]
            self._worldwide[part] = [
                latin
                for names in names_by_language(part).values()
                if len(latin := [n for n in names if _is_latin(n) and not _is_word(n)]) > 60
            ]
            census = list(census_names(part))
            self._census[part] = [name for name in census if not _is_word(name)]
            common = census[: 2500 if part == "first" else 12_000]
            self._everyday[part] = [
                name for name in common if _is_word(name) and not _is_function_word(name)
            ]

    def part(self, part: Part, language: str, everyday: float = 0.02) -> str:
        """One first name or surname; `everyday` is the chance that it is also a word."""
        random = self._random
        local = self._local.get((part, language))
        if language != "en" and local and (language in _OTHER_SCRIPTS or random.random() < 0.6):
            name = random.choice(local)
            return self._blend(name, random.choice(local)) if random.random() < 0.2 else name
        if random.random() < everyday:
            return self._by_rank(self._everyday[part], 2)
        draw = random.random()
        if draw < 0.5:
            return self._by_rank(self._census[part], 3)
        names = random.choice(self._worldwide[part])
        name = random.choice(names)
        if draw > 0.84:
            return self._blend(name, random.choice(names))
        return _unaccented(name) if draw > 0.7 else name

    def full(self, language: str, everyday: float = 0.04) -> str:
        random = self._random
        first = self.part("first", language, everyday)
        last = self.part("last", language, max(everyday, 0.1))
        draw = random.random()
        if draw < 0.72:
            return f"{first} {last}"
        other = self.part(random.choice(_PARTS), language)
        if language in _OTHER_SCRIPTS:
            return random.choice((f"{last} {first}", f"{first} {other} {last}"))
        return random.choice(
            (
                f"{first} {other} {last}",
                f"{first} {other[0]}. {last}",
                f"{first} {other[0]} {last}",
                f"{first[0]}. {last}",
                f"{first[0]}.{other[0]}. {last}",
                f"{first} {last[0]}",
                f"{first}-{other} {last}",
                f"{first} {other}-{last}",
                f"{first} {random.choice(_PARTICLES)}{last}",
                f"{first} {random.choice(_PARTICLES)}{last}",
                f"{first} {last.upper()}",
                f"{last} {first}",
            )
        )

    def any_form(self, language: str, everyday: float = 0.02) -> str:
        draw = self._random.random()
        if draw < 0.5:
            return self.full(language, everyday)
        return self.part("first" if draw < 0.92 else "last", language, everyday)

    def handle(self) -> str:
        random = self._random
        first, last = (_unaccented(self.part(part, "en")).replace(" ", "") for part in _PARTS)
        joined = random.choice(
            (
                f"{first}.{last}",
                f"{first}_{last}",
                f"{first}-{last}",
                f"{first}{last}",
                f"{first}{last}",
                f"{first[0]}{last}",
                f"{first[0]}.{last}",
                f"{first}{last[0]}",
                first,
            )
        )
        return joined.lower() if random.random() < 0.75 else joined

    def _by_rank(self, names: list[str], skew: int) -> str:
        return names[int(len(names) * self._random.random() ** skew)]

    def _blend(self, one: str, other: str) -> str:
        """A name that no list has, as most of the world's names are."""
        blend = one[: len(one) // 2 + 1] + other[len(other) // 2 :]
        return one if _is_word(blend) else blend


def _is_latin(name: str) -> bool:
    return all(letter < "\u0370" or "\u1e00" <= letter < "\u1f00" for letter in name)


def _is_word(name: str) -> bool:
    entry = shipped_lexicon()[key := key_of(name)]
    # Words that open sentences, such as Hello, are mostly capitalised too.
    is_common = entry.english >= 9 and entry.first_name < 3 and entry.surname < 4
    is_lower_case = entry.english >= 7 and entry.english_casing <= 5
    return is_common or is_lower_case or key in word_list("products")


def _is_function_word(name: str) -> bool:
    entry = shipped_lexicon()[key_of(name)]
    return entry.english >= 11 and max(entry.first_name, entry.surname) < 3


def _unaccented(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))
