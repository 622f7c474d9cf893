"""Make up people's names and user names, in the forms that they take in text."""

import importlib
import json
import pkgutil
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import accumulate, islice
from random import Random

import faker.providers.person
import wordfreq

from coquina_privacy.tagger.features import key_of
from coquina_privacy.tagger.lexicon import shipped_lexicon, word_list
from coquina_privacy.tagger.train.grammar import GENDERS, Cases, Gender, Part, templates
from coquina_privacy.tagger.usage import BY_SPELLING, LANGUAGES, Usage, shipped_usage

_MIMESIS_FIELDS: dict[Part, str] = {"first": "names", "last": "surnames"}
_LISTINGS = {"nb": "no", "sh": "hr", "ca": "es"}
_CENSUS_FILES: dict[Part, tuple[str, ...]] = {
    "first": ("dist.female.first", "dist.male.first"),
    "last": ("dist.all.last",),
}


@cache
def names_by_language(part: Part, gender: Gender | None = None) -> dict[str, list[str]]:
    """Listed names. With `gender`, only those of lists that are said to be for it."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    wanted = {None: "", "m": "male", "f": "female"}[gender]
    for locale in pkgutil.iter_modules(faker.providers.person.__path__):
        provider = importlib.import_module(f"faker.providers.person.{locale.name}").Provider
        for attribute, names in vars(provider).items():
            is_wanted = not wanted or wanted in attribute.split("_")
            if f"{part}_" in attribute and "name" in attribute and is_wanted:
                found[locale.name[:2]].update(_strings(names))
    for folder in (files("mimesis") / "datasets").iterdir():
        if (file := folder / "person.json").is_file():
            names = json.loads(file.read_bytes()).get(_MIMESIS_FIELDS[part], [])
            groups = names if isinstance(names, dict) else {"": names}
            for group, listed in groups.items():
                found[folder.name[:2]].update(_strings(listed) if wanted in ("", group) else ())
    return {language: sorted(names) for language, names in sorted(found.items()) if names}


@cache
def local_names(part: Part, language: str, gender: Gender) -> list[str]:
    """The language's names in its own script, with the short forms that its templates list."""
    listing = _LISTINGS.get(language, language)
    names = names_by_language(part, gender).get(listing, []) if part == "first" else []
    names = names or names_by_language(part).get(listing, [])
    for whom, *short in map(str.split, templates(language).get("familiar", [])):
        names = names + short if (part, gender) == ("first", whom) else names
    return [name for name in names if _is_latin(name) == (language not in _OTHER_SCRIPTS)]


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
_LAST_WORD_INFLECTS = ("de", "nl", "sv", "da", "nb", "tr", "fi", "hu")
_SEARCHED = 90_000

# A grammatical case, and a gender unless either will do.
Form = tuple[str, Gender | None]
_NOMINATIVE: Form = ("nom", None)
_cases = cache(Cases)


@cache
def _by_use(part: Part, language: str, gender: Gender) -> tuple[list[str], list[float]]:
    """Local names, and running weights that favour those in use, but not the commonest words."""
    names, number = local_names(part, language, gender), LANGUAGES.index(language)
    usages = [shipped_usage().usage(key_of(name), number) for name in names]
    weights = [
        0.3 if use.frequency > 10 or 0 < use.casing < 3 else 1.6 ** max(use.frequency - 4, 0)
        for use in usages
    ]
    return names, list(accumulate(weights))


@cache
def _seen_in_texts(language: str) -> list[str]:
    """The words that the language uses as it does names, listed or not, the commonest first."""
    number, table = LANGUAGES.index(language), shipped_usage()
    return [
        word.title()
        for word in islice(wordfreq.get_frequency_dict(language), _SEARCHED)
        if _is_used_as_name(use := table.usage(key_of(word), number))
        and (use.casing > 4 if use.casing else use.dictionary != 1)
        and not use.town
        and word.isalpha()
        and len(word) > 2
    ]


def _is_used_as_name(usage: Usage) -> bool:
    return usage.like_name in (6, 7) or (usage.like_name >= BY_SPELLING and usage.name > 0)


class People:
    """Draws listed names, invented ones, and on request names that are everyday words."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._worldwide: dict[Part, list[list[str]]] = {}
        self._census: dict[Part, list[str]] = {}
        self._everyday: dict[Part, list[str]] = {}
        for part in _PARTS:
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

    def part(
        self, part: Part, language: str, everyday: float = 0.02, form: Form = _NOMINATIVE
    ) -> str:
        """One first name or surname; `everyday` is the chance that it is also a word."""
        if language == "en":
            return self._from_anywhere(part, everyday)
        random = self._random
        case, gender = form[0], form[1] or random.choice(GENDERS)
        local, weights = _by_use(part, language, gender)
        is_latin, draw = language not in _OTHER_SCRIPTS, random.random()
        if draw < 0.2 and (seen := _seen_in_texts(language)):
            name = self._by_rank(seen, 2)
            if language not in _LAST_WORD_INFLECTS:
                return name  # It may be inflected already.
        elif not local or draw > (0.78 if is_latin else 0.96):
            name = self._from_anywhere(part, everyday / 4)
        elif draw < 0.3:
            name = self._blend(random.choice(local), random.choice(local))
        else:
            name = random.choices(local, cum_weights=weights)[0]
        return _cases(language).inflect(name, part, gender, case)

    def _from_anywhere(self, part: Part, everyday: float) -> str:
        random = self._random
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

    def full(self, language: str, everyday: float = 0.04, form: Form = _NOMINATIVE) -> str:
        random = self._random
        form = form[0], form[1] or random.choice(GENDERS)
        is_bare = language in _LAST_WORD_INFLECTS
        first = self.part("first", language, everyday, ("nom", form[1]) if is_bare else form)
        last = self.part("last", language, max(everyday, 0.1), form)
        draw = random.random()
        if draw < (0.72 if language == "en" else 0.85):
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

    def any_form(self, language: str, everyday: float = 0.02, form: Form = _NOMINATIVE) -> str:
        draw = self._random.random()
        if draw < (0.5 if language == "en" else 0.35):
            return self.full(language, everyday, form)
        return self.part("first" if draw < 0.92 else "last", language, everyday, form)

    def any_case(self, language: str) -> str:
        case = self._random.choice(("nom", *_cases(language).names))
        return self.any_form(language, form=(case, None))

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
