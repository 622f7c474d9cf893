"""Recognises one person's values however they are written, so that they can be forgotten.

An index holds hashes, so it is asked by spelling: `index_spellings` says what a value is filed
under, and `Person.spellings` what to ask for. A text is read by `Person.is_named_in`.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations, islice, product
from string import ascii_lowercase
from typing import NamedTuple

from more_itertools import map_reduce

from coquina_privacy.decoding import Decoded, loose_spelling
from coquina_privacy.everyday import EVERYDAY_WORDS, TITLES, TITLES_AND_PARTICLES
from coquina_privacy.patterns import ACCENT, LazyPattern, word_set
from coquina_privacy.phrases import Phrases

_SHORTEST_CODE = 5
_SHORTEST_LONG_NUMBER = 7
_LONGEST_NAME = 80
_MOST_ACCENTINGS = 60
_MOST_LONE_WORDS = 100

_UNDECOMPOSED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_ACCENTS = "áàâäãåąćçčďéèêëęěğíìîïłñńňóòôöõøőřśšşșťțúùûüůűýźżž"
_DIGRAPHS = {"ä": "ae", "ö": "oe", "ü": "ue"}

_WORD = LazyPattern(r"[^\W\d_]+")
_NAME = LazyPattern(r"[^\W\d_](?:[^\W\d]|[\s,.'-])*")
_PLAIN_NAME = LazyPattern(r"[A-Za-z]++ [A-Za-z]++")
# Between the words of a name, which may be wrapped in a quoted mail.
_GAP = LazyPattern(r"[\s>_+'-]+|\.|,[\s>]*")
_GAP_AFTER_INITIAL = LazyPattern(r"\.?[\s>]*")

_EMAIL = LazyPattern(r"(?<![\w.+-])\.*+([\w.-]++)(?:\+[\w.-]*+)?@([\w-]++(?:\.[\w-]++)*+)")
_PLAIN_EMAIL = LazyPattern(r"[a-z0-9][a-z0-9._-]*+@[a-z0-9-]++\.[a-z]++")
_RUN_ON_CAPITAL = LazyPattern(r"(?<=[a-z]{2})(?=[A-Z][a-z]*$)")
_DOMAIN_ENDS = word_set("com org net edu gov mil int info biz")

_AMOUNT = LazyPattern(r"[0-9]+\.[0-9]{1,2}")
_SHORT_NUMBER = LazyPattern(r"#?([0-9]+(?:[ ./-][0-9]+)?)")
_NUMBER_WORD = "(?:id|no?|nr|num|number|nummer|num[eé]ro|ref|code|codice)?"
_PERSONS_COLUMN = LazyPattern(
    f"{_NUMBER_WORD}(?:de)?(?:cust|customer|cliente?|user|member|account|subscriber|patient|person"
    f"|contact|requester|kunden?|mitglieds?|klant|usuario|utente|utilisateur){_NUMBER_WORD}"
)
_NUMBER = LazyPattern(r"(\+ ?)?(?<!\w)[0-9]++(?:[\s()./-]{1,3}+[0-9]++)*+")
_PHONE = LazyPattern(r"(?i)(\(?\+?[0-9\s()./-]{7,30}+)(?:,? ?(?:x|ext\.?|extension) ?[0-9]{1,6})?")
# Country codes have one, two or three digits, and none begins another.
_COUNTRY = LazyPattern(r"[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|[2-9][0-9]{2}")


def index_spellings(value: str) -> set[str]:
    """Return what a value is filed under, so that its other spellings find it."""
    # Every saved answer passes here, so the commonest values take a short cut.
    if _PLAIN_EMAIL.regex.fullmatch(value):
        return {value}
    if _PLAIN_NAME.regex.fullmatch(value):
        return {value.lower(), " ".join(sorted(value.lower().split()))}
    if _AMOUNT.regex.fullmatch(value.strip()):
        return {value.strip()}  # 10.42 is not customer 1042.
    if number := short_number(value):
        return {number}
    spellings = {loose := loose_spelling(value)}
    if "@" in loose:
        spellings.update(_mailboxes(Decoded(value).text))
    elif phone := _phone(value):
        spellings.add(phone.digits)
        if phone.country:
            spellings.add(f"+?{phone.national}")
    elif name := _name(loose):
        spellings.add(name.spelt(name.initial))
        if name.initial:
            spellings.add(name.spelt("?"))
    elif not (loose.isascii() and loose.isalnum()):
        spellings.add(_plain_word(loose))
    return spellings


def spellings_among(values: Iterable[str]) -> set[str]:
    """Return what the values are filed under, and the names that two of them make together."""
    spellings = {spelling for value in values for spelling in index_spellings(value)}
    words = sorted(each for each in spellings if each.replace(" ", "").isalpha())
    lone = words[:_MOST_LONE_WORDS]
    return spellings | {_Name(one, other).spelt() for one, other in combinations(lone, 2)}


def short_number(value: str) -> str | None:
    """Return it, if the value is a number so short that it also stands for other things."""
    number = _SHORT_NUMBER.regex.fullmatch(value.strip())
    if not number or len(digits := loose_spelling(number[1])) >= _SHORTEST_LONG_NUMBER:
        return None
    return number[1] if _AMOUNT.regex.fullmatch(number[1]) else digits


def numbers_people(column: str) -> bool:
    """Say whether a column's name is that of people's numbers, as customer_id is."""
    return bool(_PERSONS_COLUMN.regex.fullmatch("".join(filter(str.isalpha, column.lower()))))


def is_distinctive(value: str) -> bool:
    """A lone word, such as Bill, or a short number also stands in other people's text."""
    letters, digits = sum(map(str.isalpha, value)), sum(map(str.isdigit, value))
    if not letters:
        return digits >= _SHORTEST_LONG_NUMBER
    if digits or "@" in value:
        return letters + digits >= _SHORTEST_CODE
    return len(value.split()) > 1


class Person:
    """The values that somebody gave of a person, or of several."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = [value for value in values if value.strip()]
        self.short_numbers: set[str] = set()
        # What an index is asked for. Short numbers are not among them, as they need more care.
        self.spellings: set[str] = set()
        self._names: set[_Name] = set()
        self._phones: list[_Phone] = []
        self._lone_words: dict[str, str] = {}
        self._phrases = Phrases(whole_words=True)
        for value in self.values:
            if number := short_number(value):
                self.short_numbers.add(number)
            else:
                self._add(value)
        # A number without a country may be any country's, unless it was also given with one.
        placed = {phone.national for phone in self._phones if phone.country}
        self._phones = [p for p in self._phones if p.country or p.national not in placed]
        self.spellings.update(spelling for phone in self._phones for spelling in phone.dialled())
        ends = ((end, name) for name in self._names for end in (name.first, name.last))
        self._names_by_word = map_reduce(ends, lambda e: e[0].split()[0], lambda e: e[1])

    def _add(self, value: str) -> None:
        self.spellings.add(loose := loose_spelling(value))
        if _AMOUNT.regex.fullmatch(value.strip()):
            self.spellings.add(value.strip())
        if "@" in loose and (mailboxes := list(_mailboxes(loose))):
            self.spellings.add(mailboxes[0])
            return
        if phone := _phone(value):
            self._phones.append(phone)
            return
        if is_distinctive(value):
            self._phrases.add(value, "VALUE")
        for spelling in _transliterations(loose):
            if name := _name(spelling):
                self._names.add(name)
                self.spellings |= {name.spelt(), name.spelt(name.initial or "?")}
            else:
                self.spellings.add(word := _plain_word(spelling))
                if word.isalpha() and len(word) > 2 and word not in EVERYDAY_WORDS:
                    self._lone_words[word] = value.strip()

    def guesses(self) -> Iterator[str]:
        """Yield likely spellings, since release 0.1 filed a value only as it was written."""
        for name in self._names:
            yield from name.guesses()
        for phone in self._phones:
            yield from phone.guesses()
        for spelling in self.spellings:
            if spelling.isalpha():
                yield from _accentings(spelling)
            elif "@" in spelling:
                yield from (spelling + dot + word for word in EVERYDAY_WORDS for dot in (".", ""))

    def name_halves(self) -> Iterator[tuple[list[str], list[str]]]:
        """Yield the spellings of each first and last name, which may be found one by one."""

        def spelt(half: str) -> list[str]:
            return [*_accentings(half), half.replace(" ", "-"), half.replace(" ", "'")]

        return ((spelt(name.first), spelt(name.last)) for name in self._names)

    def is_among(self, values: Iterable[str]) -> bool:
        """Say whether an index of these values would find the person."""
        spellings = spellings_among(values)
        return not (
            self.spellings.isdisjoint(spellings) and self.short_numbers.isdisjoint(spellings)
        )

    def is_named_in(self, text: str) -> bool:
        decoded = Decoded(text)
        text = decoded.text
        return (
            ("@" in text and not self.spellings.isdisjoint(_mailboxes(text)))
            or (bool(self._phones) and not self.spellings.isdisjoint(_numbers(text)))
            or bool(self._phrases.find(decoded))
            or self._has_name(text)
        )

    def _has_name(self, text: str) -> bool:
        if not (self._names or self._lone_words):
            return False
        present = _WORD.regex.findall(_unaccented(text))
        if all(
            wanted.keys().isdisjoint(present) for wanted in (self._names_by_word, self._lone_words)
        ):
            return False
        words = _Words(text)
        for at, word in enumerate(words.plain):
            if any(words.spell(name, at) for name in self._names_by_word.get(word, ())):
                return True
            # A word that was given in small letters is a user name, and needs no capital.
            if (given := self._lone_words.get(word)) and words.stands_alone(at, given.islower()):
                return True
        return False


class _Name(NamedTuple):
    """Without accents. `last` has its particles, and `initial` is that of a middle name."""

    first: str
    last: str
    initial: str = ""

    def spelt(self, initial: str = "") -> str:
        """The same whichever name comes first."""
        one, other = sorted((self.first, self.last))
        return f"{one} {initial} {other}" if initial else f"{one} {other}"

    def guesses(self) -> Iterator[str]:
        for first, last in product(_accentings(self.first), _accentings(self.last)):
            yield from (f"{first} {last}", f"{last} {first}", f"{last}, {first}")
        first, last = self.first, self.last
        yield from (f"{first}{mark}{last}" for mark in "._-")
        yield from (f"{last},{first}", f"{first} {last} jr", f"{first} {last} sr")
        for letter, dot in product(self.initial or ascii_lowercase, (".", "")):
            yield from (f"{first} {letter}{dot} {last}", f"{last}, {first} {letter}{dot}")


def _name(loose: str) -> _Name | None:
    """Read "Dr Dana M. Whitlock" or "Whitlock, Dana M."; None for what is no full name."""
    if len(loose) > _LONGEST_NAME or not _NAME.regex.fullmatch(plain := _unaccented(loose)):
        return None
    parts = [re.sub("[._]", " ", part).split() for part in plain.split(",")]
    parts = [kept for part in parts if (kept := [word for word in part if word not in TITLES])]
    words = [word for part in reversed(parts) for word in part]
    if len(parts) > 2 or not 2 <= len(words) <= 5:
        return None
    first, *middle, last = words
    while middle and middle[-1] in TITLES_AND_PARTICLES:
        last = f"{middle.pop()} {last}"
    first, last = (" ".join(_WORD.regex.findall(end)) for end in (first, last))
    is_name = first and last and len(middle) < 3
    return _Name(first, last, middle[0][0] if middle else "") if is_name else None


class _Words:
    """A text's words, and what stands between them."""

    def __init__(self, text: str) -> None:
        pieces = re.split(f"({_WORD.regex.pattern})", unicodedata.normalize("NFC", text))
        self._written, self._gaps_before = pieces[1::2], pieces[0::2]
        self.plain = list(map(_unaccented, self._written))

    def spell(self, name: _Name, at: int) -> bool:
        """Say whether the name starts at this word, in either order."""
        if (after := self._after(name.first, at)) and self._is_joined(after):
            for last in range(after, after + 3):
                if self._after(name.last, last):
                    return (
                        self._is_joined(last)
                        and "," not in self._gaps_before[last] + (self._gaps_before[after])
                    )
                if not self._is_middle(last, "" if last > after else name.initial):
                    break
        if (after := self._after(name.last, at)) and (end := self._after(name.first, after)):
            # "Tom Whitlock, Dana Smith" is two other people.
            is_list = self._is_name_beside(at - 1, at) and self._is_name_beside(end, end)
            return self._is_joined(after) and not is_list
        return False

    def stands_alone(self, at: int, in_any_case: bool) -> bool:
        """Say whether the word is a name by itself, and not part of somebody's full name."""
        has_company = self._is_name_beside(at - 1, at) or self._is_name_beside(at + 1, at + 1)
        return (in_any_case or self._written[at][0].isupper()) and not has_company

    def _after(self, words: str, at: int) -> int:
        """Return where these words end, if they start here, and else 0."""
        end = at + len(wanted := words.split())
        return end if self.plain[at:end] == wanted else 0

    def _is_joined(self, at: int) -> bool:
        gap = _GAP_AFTER_INITIAL if len(self.plain[at - 1]) == 1 else _GAP
        return at < len(self.plain) and bool(gap.regex.fullmatch(self._gaps_before[at]))

    def _is_middle(self, at: int, initial: str) -> bool:
        if not (self._is_joined(at) and self.plain[at].startswith(initial)):
            return False
        return len(self.plain[at]) == 1 or self._is_name_beside(at, at)

    def _is_name_beside(self, at: int, gap: int) -> bool:
        if not 0 <= at < len(self.plain) or self._gaps_before[gap] != " ":
            return False
        word = self.plain[at]
        return self._written[at][0].isupper() and word not in EVERYDAY_WORDS and word not in TITLES


def _plain_word(loose: str) -> str:
    """O'Néil is "o neil". What is no name only loses its accents."""
    plain = _unaccented(loose)
    return " ".join(_WORD.regex.findall(plain)) if _NAME.regex.fullmatch(plain) else plain


def _unaccented(text: str) -> str:
    if text.isascii():
        return text.lower()
    # By character, since normalising a long run of accents takes quadratic time.
    return "".join(map(_unaccented_character, text))


@cache
def _unaccented_character(character: str) -> str:
    decomposed = unicodedata.normalize("NFKD", character).casefold()
    return ACCENT.regex.sub("", decomposed).translate(_UNDECOMPOSED)


def _transliterations(loose: str) -> set[str]:
    """Müller is Mueller, and the other way round."""
    long = short = loose
    for letter, digraph in _DIGRAPHS.items():
        long, short = long.replace(letter, digraph), short.replace(digraph, letter)
    return {loose, long, short}


def _accentings(word: str) -> list[str]:
    """Return the word, and the word with any one accent."""
    accented = (
        word[:at] + accent + word[at + 1 :]
        for accent, at in product(_ACCENTS, range(len(word)))
        if _unaccented_character(accent) == word[at]
    )
    return [word, *islice(accented, _MOST_ACCENTINGS)]


def _mailboxes(text: str) -> Iterator[str]:
    """Yield each address without its +tag, and again without a word that ran on from it."""
    for found in _EMAIL.regex.finditer(text):
        yield f"{found[1]}@{found[2]}".casefold()
        domain, _, word = _RUN_ON_CAPITAL.regex.sub(".", found[2]).rpartition(".")
        # In example.com.au the last word is part of the address.
        is_ending = (len(word) == 2 and not word.istitle()) or word.lower() in _DOMAIN_ENDS
        if "." in domain and not is_ending:
            yield f"{found[1]}@{domain}".casefold()


class _Phone(NamedTuple):
    """A long number. `national` is empty if it does not look like a telephone's."""

    digits: str
    country: str
    national: str

    def dialled(self) -> list[str]:
        if not self.national:
            return [self.digits]
        starts = _prefixes(self.country) if self.country else ["+?"]
        return [self.digits, *(start + self.national for start in ("", "0", *starts))]

    def guesses(self) -> Iterator[str]:
        if self.national and not self.country:
            countries = filter(_is_country, map(str, range(1, 1000)))
            yield from (start + self.national for code in countries for start in _prefixes(code))


def _phone(value: str) -> _Phone | None:
    if not (found := _PHONE.regex.fullmatch(Decoded(value).text.strip())):
        return None
    written = found[1].strip()
    digits = "".join(filter(str.isdigit, written))
    if len(digits) < _SHORTEST_LONG_NUMBER or digits != loose_spelling(written):
        return None  # Too short, or a date or an IP address.
    is_abroad = (
        "+" in written
        or digits.startswith("00")
        or (len(digits) == 11 and written[0] == "1" and not written.isdigit())
    )
    rest = digits.lstrip("0")
    if is_abroad and (code := _COUNTRY.regex.match(rest)):
        country, national = code[0], rest[code.end() :].removeprefix("0")
    else:
        # A bare 1234567 is more likely a customer's number, and 71234567 another's.
        country, national = "", rest if len(digits) > 8 or not written.isdigit() else ""
    return _Phone(digits, country, national if len(national) >= _SHORTEST_LONG_NUMBER else "")


def _is_country(code: str) -> bool:
    return bool((found := _COUNTRY.regex.match(code)) and found[0] == code)


def _prefixes(country: str) -> list[str]:
    return [country, f"{country}0", f"00{country}", f"00{country}0"]


def _numbers(text: str) -> Iterator[str]:
    """Yield the index spellings of a text's long numbers, however they are grouped."""
    for found in _NUMBER.regex.finditer(text):
        groups = re.findall("[0-9]+", found[0])
        is_abroad = bool(found[1]) or groups[0].startswith("00")
        for start in range(len(groups)):
            digits = ""
            for group in groups[start : start + 8]:
                yield (digits := digits + group)
                if is_abroad and not start and (phone := _phone(f"+{digits}")):
                    yield f"+?{phone.national}"
            # What follows a country code is that country's number, and no other's.
            if is_abroad and len(groups) < 8:
                break
