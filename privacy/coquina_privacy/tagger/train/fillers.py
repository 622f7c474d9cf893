"""The values that fill a template's slots: names, addresses, and things that resemble them."""

import string
from collections.abc import Callable
from functools import cached_property
from random import Random

from faker import Faker

from coquina_privacy.tagger.lexicon import shipped_lexicon, word_list
from coquina_privacy.tagger.train.examples import Label, Piece
from coquina_privacy.tagger.train.people import People
from coquina_privacy.tagger.train.vocabulary import OrdinaryWords

_ENGLISH_LOCALES = ("en_US", "en_US", "en_GB", "en_GB", "en_CA", "en_AU", "en_IN", "en_NZ")
_LOCALES = {
    "de": "de_DE", "fr": "fr_FR", "es": "es_ES", "it": "it_IT", "nl": "nl_NL", "pt": "pt_BR",
    "da": "da_DK", "sv": "sv_SE", "nb": "no_NO", "pl": "pl_PL", "fi": "fi_FI", "cs": "cs_CZ",
    "hu": "hu_HU", "ro": "ro_RO", "ru": "ru_RU", "uk": "uk_UA", "el": "el_GR", "he": "he_IL",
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
        make: Callable[[], Piece | str] = getattr(self, slot)
        value = make()
        return value if isinstance(value, Piece) else Piece(value)

    def name(self) -> Piece:
        return _person(self._people.any_form(self._language))

    def full(self) -> Piece:
        return _person(self._people.full(self._language))

    def first(self) -> Piece:
        return _person(self._people.part("first", self._language, 0.05))

    def last(self) -> Piece:
        return _person(self._people.part("last", self._language))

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
        zone = self._faker().timezone().rpartition("/")[2].replace("_", " ")
        return Piece(self._random.choice((zone, self._faker(abroad=0.5).city())), Label.NEUTRAL)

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
