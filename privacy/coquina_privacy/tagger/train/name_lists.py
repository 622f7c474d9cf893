"""First names and surnames by language, from Faker, mimesis and the 1990 US census."""

import importlib
import json
import pkgutil
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Literal

import faker.providers.person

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
