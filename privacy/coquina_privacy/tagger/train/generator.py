"""Write labelled support-style text from the templates."""

import re
import string
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate, islice
from random import Random
from typing import cast

import wordfreq
from faker import Faker

from coquina_privacy.tagger.features import key_of
from coquina_privacy.tagger.lexicon import Entry, shipped_lexicon, word_list
from coquina_privacy.tagger.train.examples import Example, Label, Piece
from coquina_privacy.tagger.train.grammar import Gender, templates
from coquina_privacy.tagger.train.people import Form, People
from coquina_privacy.tagger.train.towns import towns
from coquina_privacy.tagger.usage import BY_SPELLING, LANGUAGES, Usage, shipped_usage

_ALWAYS_ORDINARY = 400
_DEPTH = {"en": 40_000, "de": 180_000}
_GREEK_FINAL_SIGMA = "ς"


class OrdinaryWords:
    """The words of wordfreq's list, less those that look like names."""

    def __init__(self, language: str, random: Random) -> None:
        self._random = random
        self._is_german = language == "de"
        self._is_english = language == "en"
        # Inflection makes rare forms commoner in other languages.
        self._skew = 3 if self._is_english else 2
        shares = wordfreq.get_frequency_dict(language)
        lexicon, table, number = shipped_lexicon(), shipped_usage(), LANGUAGES.index(language)
        facts = {
            word: (lexicon[key_of(word)], table.usage(key_of(word), number))
            for word in islice(shares, _DEPTH.get(language, 130_000))
            if word[0].isalpha() and "." not in word and "'" not in word
        }
        words = [
            word
            for rank, (word, (entry, usage)) in enumerate(facts.items())
            if _is_ordinary(word, entry, usage, language, rank)
        ]
        self._proper_nouns = [word.title() for word in facts if _is_proper_noun(*facts[word])]
        self._weights = list(accumulate(shares[word] ** 0.8 for word in words))
        self._words = [self._spelled(word, facts[word][1]) for word in words]
        self._nouns = [word for word in self._words[100:] if len(word) > 3]
        if self._is_german:
            self._nouns = [word for word in self._nouns if word[0].isupper()]

    def run(self, count: int) -> str:
        words = self._random.choices(self._words, cum_weights=self._weights, k=count)
        if self._random.random() < 0.3:
            words[self._random.randrange(count)] = self.content_word()
        return " ".join(words)

    def content_word(self) -> str:
        word = self._nouns[int(len(self._nouns) * self._random.random() ** self._skew)]
        if self._is_german and self._random.random() < 0.2:
            return word + self._random.choice(self._nouns[:3000]).lower()
        if not self._is_english and self._random.random() < 0.15:
            # Stands for the many inflected forms that no list holds.
            return word + self._random.choice(self._nouns)[-2:]
        return word

    def proper_noun(self) -> str:
        """A firm, place, team or the like."""
        nouns = self._proper_nouns or self._nouns
        return nouns[int(len(nouns) * self._random.random() ** 2)]

    def _spelled(self, word: str, usage: Usage) -> str:
        if self._is_german and (usage.casing >= 4 or not usage.casing):
            return word.capitalize()
        word = word.replace("\u0307", "")
        return word[:-1] + _GREEK_FINAL_SIGMA if word.endswith("σ") else word


def _is_ordinary(word: str, entry: Entry, usage: Usage, language: str, rank: int) -> bool:
    if language == "en":
        return 0 < entry.english_casing <= 4
    if not usage.frequency and not usage.dictionary and usage.like_name >= BY_SPELLING:
        is_native = word not in wordfreq.get_frequency_dict("en")
        return is_native and usage.like_name < 13 and not entry.is_listed_name
    if rank < _ALWAYS_ORDINARY and entry.first_name < 3:
        return True
    if usage.casing and usage.casing <= 3:
        return usage.like_name not in (6, 7)
    if usage.casing:
        # Only German gives capitals to plain nouns.
        is_noun = usage.dictionary and language == "de" and not usage.town
        return bool(is_noun or usage.casing == 4) and 0 < usage.like_name <= 4
    if 4 < usage.like_name < BY_SPELLING or usage.town:
        return False
    if usage.dictionary == 1 and not usage.name & 1:
        return entry.first_name < 3 or usage.frequency > 9
    if usage.name or entry.is_listed_name:
        return usage.dictionary == 1 and usage.frequency > 9 and entry.first_name < 3
    # A name is about as common in English as anywhere else.
    is_native = max(entry.foreign, usage.frequency) - entry.english >= 3
    return usage.dictionary != 2 and (is_native or 0 < entry.english_casing <= 4)


def _is_proper_noun(entry: Entry, usage: Usage) -> bool:
    is_capitalised = usage.casing >= 6 or (not usage.casing and entry.english_casing >= 7)
    likeness = max(entry.like_first_name, entry.like_surname)
    is_like_name = 3 < usage.like_name < BY_SPELLING or likeness > 5
    is_listed = usage.name or entry.first_name or entry.surname > 2
    return (
        is_capitalised
        and (usage.frequency or entry.english) > 4
        and not is_like_name
        and not is_listed
    )


_ENGLISH_LOCALES = ("en_US", "en_US", "en_GB", "en_GB", "en_CA", "en_AU", "en_IN", "en_NZ")
_LOCALES = {
    "de": "de_DE", "fr": "fr_FR", "es": "es_ES", "it": "it_IT", "nl": "nl_NL", "pt": "pt_BR",
    "da": "da_DK", "sv": "sv_SE", "nb": "no_NO", "pl": "pl_PL", "fi": "fi_FI", "cs": "cs_CZ",
    "hu": "hu_HU", "ro": "ro_RO", "ru": "ru_RU", "uk": "uk_UA", "el": "el_GR", "he": "he_IL",
    "tr": "tr_TR", "sh": "hr_HR", "sk": "sk_SK", "sl": "sl_SI", "ca": "es_ES",
}  # fmt: skip
_STREET_TYPES = (
    "Street", "St", "Road", "Rd", "Avenue", "Ave", "Lane", "Ln", "Drive", "Dr", "Close", "Way",
    "Court", "Place", "Boulevard", "Blvd", "Terrace", "Crescent", "Gardens", "Square", "Parkway",
)  # fmt: skip
_COMPANY_ENDINGS = ("Ltd", "Inc.", "GmbH", "LLC", "Group", "Systems", "Bank", "Energy", "Corp")
_EVERYDAY_WHEN_CUED = 0.25


class Fillers:
    """Fills slots in one language. Each public method is a slot of the same name."""

    def __init__(self, language: str, people: People, random: Random) -> None:
        self._language = language
        self._people = people
        self._random = random
        self._products = sorted(word_list("products"))
        lexicon = shipped_lexicon()
        self._name_like_products = [p for p in self._products if lexicon[p].is_listed_name]
        self._fakers: dict[str, Faker] = {}

    def fill(self, slot: str) -> Piece:
        method, *grammar = slot.split(":")
        make: Callable[..., Piece | str] = getattr(self, method)
        gender = cast(Gender, grammar[1]) if len(grammar) > 1 else None
        value = make((grammar[0], gender)) if grammar else make()
        return value if isinstance(value, Piece) else Piece(value)

    def name(self, form: Form = ("nom", None)) -> Piece:
        return _person(self._people.any_form(self._language, form=form))

    def full(self, form: Form = ("nom", None)) -> Piece:
        return _person(self._people.full(self._language, form=form))

    def first(self, form: Form = ("nom", None)) -> Piece:
        return _person(self._people.part("first", self._language, 0.05, form))

    def last(self, form: Form = ("nom", None)) -> Piece:
        return _person(self._people.part("last", self._language, form=form))

    def mention(self) -> Piece:
        return _person(self._people.any_case(self._language))

    def reversed(self) -> Piece:
        initial = self._random.choice(("", "", "", f" {self.acronym()[0]}."))
        return _person(f"{self.cued_last().text}, {self.first().text}{initial}")

    def initials(self) -> Piece:
        letters = self.first().text[0] + self.last().text[0]
        return _person(self._random.choice((letters, letters, letters.lower())))

    def cued(self) -> Piece:
        return self._random.choice((self.cued_first, self.cued_full))()

    def cued_first(self) -> Piece:
        return _person(self._people.part("first", self._language, _EVERYDAY_WHEN_CUED))

    def cued_last(self) -> Piece:
        return _person(self._people.part("last", self._language, _EVERYDAY_WHEN_CUED))

    def cued_full(self) -> Piece:
        return _person(self._people.full(self._language, _EVERYDAY_WHEN_CUED))

    def handle(self) -> Piece:
        return _person(self._people.handle() + self._random.choice(("", "", "", self.day())))

    def email(self) -> Piece:
        user = self._people.handle() if self._random.random() < 0.8 else self.word()
        return Piece(f"{user}@{self.word()}.{self._random.choice(('com', 'org'))}", Label.UNKNOWN)

    def address(self) -> Piece:
        random = self._random
        if self._language == "en" and random.random() < 0.35:
            words = (self.last().text, self.word().title(), f"{self.word()} {self.word()}".title())
            street = random.choice((*words, f"{random.choice('NSEW')} {self.day()}th"))
            unit = random.choice(("", "", "", f"Flat {self.day()}, ", f"Unit {self.day()}B, "))
            town = random.choice(("", "", f", {self.city().text}"))
            number = str(random.randrange(1, 10 ** random.randint(1, 4)))
            text = f"{unit}{number} {street} {random.choice(_STREET_TYPES)}{town}"
        elif self._language == "en" and random.random() < 0.25:
            text = self._international_address()
        else:
            faker = self._faker(abroad=0.35)
            text = faker.street_address() if random.random() < 0.45 else faker.address()
            text = text.replace("\n", random.choice((", ", ", ", "\n", " ")))
        return Piece(text.strip(), Label.ADDRESS)

    def city(self) -> Piece:
        if self._random.random() < 0.15:
            return Piece(self._faker(abroad=0.5).city(), Label.NEUTRAL)
        names, weights = self._towns
        return Piece(self._random.choices(names, cum_weights=weights)[0])

    def proper(self) -> Piece:
        # In English, many that pass for firms are people whom no list has.
        label = Label.NEUTRAL if self._language == "en" else Label.PLAIN
        return Piece(self._words.proper_noun(), label)

    def country(self) -> str:
        return self._faker().country()

    def company(self) -> Piece:
        stem = self._random.choice((self.word().title(), self.product(), self.acronym()))
        return Piece(f"{stem} {self._random.choice(_COMPANY_ENDINGS)}")

    def product(self) -> str:
        product = self._random.choice(
            self._random.choice((self._products, self._name_like_products))
        )
        return product if self._random.random() < 0.15 else product.title()

    def brand(self) -> str:
        return (self.word()[:4] + self.word()[-4:]).title()

    def word(self) -> str:
        return self._words.content_word()

    noun = word

    def words(self) -> str:
        return self._words.run(self._random.randint(1, 6))

    def prose(self) -> str:
        text = self._random.choice((", ", " ", " ")).join((self.words(), self.words()))
        return text[0].upper() + text[1:] + self._random.choice("....?!")

    def identifier(self) -> str:
        one, two = self.word(), self.word()
        shout = (self._random.choice((self.acronym(), one[:4])) + two).upper()
        forms = (f"{one}_{two}", one + two.title(), self._class_name(), f"{one}-{two}")
        return self._random.choice((*forms, f"{one}_{two}".upper(), one[:3] + two[:3], shout))

    def acronym(self) -> str:
        return "".join(self._random.choices(string.ascii_uppercase, k=self._random.randint(2, 4)))

    def code(self) -> str:
        letters, digits = self.acronym(), self.number()
        forms: tuple[str, ...] = (
            f"{letters}-{digits}",
            letters[0] + digits,
            f"error {digits}",
            f"HTTP {digits}",
        )
        forms += (f"{self.acronym()}{self.word().upper()} {self.day()}{letters[0]}{self.day()}",)
        return self._random.choice((*forms, f"0x{int(digits) * 7919:08x}", self.identifier()))

    def random(self) -> str:
        alphabet = self._random.choice((string.hexdigits[:16], string.ascii_letters + "0123456789"))
        return "".join(self._random.choices(alphabet, k=self._random.randint(8, 20)))

    def number(self) -> str:
        return str(self._random.randrange(1, 10 ** self._random.randint(1, 6)))

    def day(self) -> str:
        return str(self._random.randint(1, 28))

    def phone(self) -> str:
        return self._faker(abroad=0.2).phone_number()

    def _class_name(self) -> str:
        name = "".join(self.word().title() for _ in range(self._random.randint(2, 4)))
        return self._random.choice(("", "", "get", "on", self.acronym())) + name

    def _international_address(self) -> str:
        """A street of any country, laid out as an English-language form asks for it."""
        random, faker = self._random, self._faker(abroad=0.8)
        unit = f"{random.choice(('Apt.', 'Suite', 'Apartment', 'Floor'))} {random.randint(1, 999)}"
        number = random.choice(("", f"{random.randint(1, 9999)} "))
        rest = (unit, faker.city(), self.acronym()[:2], self.country(), faker.postcode())
        lines = [number + faker.street_address(), *(x for x in rest if random.random() < 0.6)]
        return random.choice((", ", ", ", "\n", " ")).join(lines)

    @cached_property
    def _words(self) -> OrdinaryWords:
        return OrdinaryWords(self._language, self._random)

    @cached_property
    def _towns(self) -> tuple[list[str], list[float]]:
        people = towns(self._language)
        return list(people), list(accumulate(count**1.2 for count in people.values()))

    def _faker(self, abroad: float = 0) -> Faker:
        locale = _LOCALES.get(self._language) or self._random.choice(_ENGLISH_LOCALES)
        if self._language == "en" and self._random.random() < abroad:
            locale = self._random.choice(list(_LOCALES.values())[:14])
        if locale not in self._fakers:
            self._fakers[locale] = Faker(locale, use_weighting=False)
            self._fakers[locale].seed_instance(self._random.getrandbits(32))
        return self._fakers[locale]


def _person(name: str) -> Piece:
    return Piece(name, Label.PERSON)


_ALTERNATIVES = re.compile(r"⟨([^⟨⟩]*)⟩")
_SLOT = re.compile(r"\{([A-Za-z_:]+)\}")
_LANGUAGE_SHARES = (
    dict.fromkeys(LANGUAGES, 0.3)
    | {"en": 40.0, "de": 6.0}
    | dict.fromkeys(("fr", "es", "it", "nl", "pl", "pt", "sv", "tr", "ru"), 4.0)
    | dict.fromkeys(("da", "lt", "sh"), 2.0)
    | dict.fromkeys(("nb", "uk", "cs", "fi", "hu", "ro", "el"), 1.2)
    | dict.fromkeys(("ar", "he", "hi"), 0.8)
)


class Generator:
    """An endless, seeded supply of examples."""

    def __init__(self, people: People, random: Random) -> None:
        self._random = random
        self._fillers = {code: Fillers(code, people, random) for code in LANGUAGES}
        self._choices = {
            code: templates("en") | (templates("common") | templates(code) if code != "en" else {})
            for code in LANGUAGES
        }

    def examples(self, count: int) -> Iterator[Example]:
        shares = list(_LANGUAGE_SHARES.values())
        for language in self._random.choices(list(_LANGUAGE_SHARES), shares, k=count):
            yield self._expand("text", language)

    def _expand(self, slot: str, language: str) -> Example:
        name = slot.lower()
        if name == "foreign":
            return self._expand("sentence", "en")
        if choices := self._choices[language].get(name):
            template = _ALTERNATIVES.sub(self._pick, self._random.choice(choices))
            pieces: Example = []
            for position, part in enumerate(_SLOT.split(template)):
                if position % 2:
                    pieces += self._expand(part, language)
                elif part:
                    pieces.append(Piece(part.replace("\\n", "\n").replace("\\t", "\t")))
        else:
            pieces = [self._fillers[language].fill(name)]
        if slot[0].isupper() and pieces:
            text, label = pieces[0]
            pieces[0] = Piece(text[0].upper() + text[1:], label)
        return pieces

    def _pick(self, alternatives: re.Match[str]) -> str:
        return self._random.choice(alternatives[1].split("|"))
