"""Names that are spelled out: "K-O-V-A-C", "K O V A C", "K for Kilo, O for Oscar"."""

import re
from collections.abc import Iterator
from itertools import pairwise
from string import ascii_lowercase

from coquina_privacy.everyday import EVERYDAY_WORDS
from coquina_privacy.inflection import entry_of
from coquina_privacy.patterns import LazyPattern, Reading, any_of, word_set
from coquina_privacy.spans import Span

_LETTERS = frozenset(
    f"{ascii_lowercase}äöüßàáâãåæçèéêëìíîïñòóôõøùúûąćęłńśźżğışабвгдеёжзийклмнопрстуфхцчшщыьэюя"
)
_RADIO_WORDS = word_set("""
    alfa alpha bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike
    november oscar papa quebec romeo sierra tango uniform victor whiskey whisky xray yankee zulu
""")
_RADIO_STARTS = frozenset(word[:4] for word in _RADIO_WORDS)
_WORD = LazyPattern("[a-z]+")
_AS_IN = r"(?:for|as in|as|like|wie|für|comme|de|como|come|di|van|voor|jak|som i|som|för|как)"
_DOUBLE = any_of("double doppel deux doble doppia doppio dubbel dubbele dobbelt podwójne dois две")
_LETTER = r"[^\W\d_](?!\w|'\w{2})"
_ITEM = LazyPattern(
    rf"(?<!\w)(?:(?P<double>{_DOUBLE})[ -])?(?P<letter>{_LETTER})"
    rf"(?P<like> \(?{_AS_IN} (?P=letter)[^\W\d_]{{2,14}}\)?)?",
    re.IGNORECASE,
)
_SEPARATOR = r"(?:[ \t]{0,2}(?:[-.,/;*'·—]|\r?\n)\s{0,3}|[ \t]{1,3})"
_ONE = rf"(?:{_DOUBLE}[ -])?{_LETTER}(?: \(?{_AS_IN} [^\W\d_]{{3,15}}\)?)?"
_SPELLING = LazyPattern(
    rf"(?<![\w/&-])(?<!\w'){_ONE}(?:{_SEPARATOR}{_ONE}){{1,60}}+", re.IGNORECASE
)
_RADIO_WORD = any_of(_RADIO_WORDS)
_BY_RADIO = LazyPattern(rf"\b{_RADIO_WORD}(?:{_SEPARATOR}{_RADIO_WORD}\b){{2,60}}+")
# In the shape, made plainer: three letters that stand alone, or two around a comparison.
_PLAINER = bytes.maketrans(b"A.,/;*()-\r\n\t", b"a" + b" " * 11)
_HINT = re.compile(rb" a  {0,2}(?:a {1,3}a |a{2,5}(?: aa?)? (a{3,15}) {1,4}a |a{4,8} a {1,3}a )")
_NAME_TALK = LazyPattern(
    r"name|\bspel[lt]|buchstab|schreib|geschrieben|hei(?:ß|ss)e|\bnom\b|prénom|[ée]pel|écri|appelle"
    r"|nombre|apellido|deletre|escrib|llamo|nome\b|scriv|chiamo|naam|gespeld|schrijf|nazwisk|imi[ęe]"
    r"|liter[ou]|pisze|nazywam|apelido|soletr|escrev|namn|stava|navn|stave|soyad|\bad[ıi]m|\bis[im]m"
    r"|yazıl|фамили|\bимя|зовут|пишется|по буквам"
)
_SHORTEST = 3


def find_spelled_names(reading: Reading) -> Iterator[Span]:
    text, words = reading.text, reading.words
    if not _RADIO_WORDS.isdisjoint(words):
        for match in _BY_RADIO.regex.finditer(reading.lower):
            if _is_name(reading, match, spelled_word(match[0]) or ""):
                yield Span(*match.span(), "PERSON")
    if len(words & _LETTERS) < 2:
        return
    for match in _spellings(reading):
        items = _without_words(list(_ITEM.regex.finditer(text, *match.span())))
        is_compared = sum(bool(item["like"]) for item in items) > 1
        if is_compared or any(_is_name(reading, match, word) for word in _words(items)):
            yield Span(items[0].start(), items[-1].end(), "PERSON")


def _spellings(reading: Reading) -> Iterator[re.Match[str]]:
    text, lower, reach = reading.text, reading.lower, 0
    plainer = f" {reading.shape} ".encode().translate(_PLAINER)
    position = 0
    while hint := _HINT.search(plainer, position):
        start, position = hint.start(), hint.start() + 2
        if start < reach or (hint[1] and lower[hint.start(1) - 1] != lower[start]):
            continue  # The word of a comparison starts with its letter.
        if first := _SPELLING.regex.search(text, max(reach, start - 12), hint.end()):
            match = _SPELLING.regex.match(text, first.start()) or first
            reach = match.end()
            yield match


def spelled_word(value: str) -> str | None:
    """The word that a value spells out, if it does."""
    if value[1:2].isalpha():
        words = _WORD.regex.findall(value.lower()) if value[:4].lower() in _RADIO_STARTS else []
        is_by_radio = len(words) >= _SHORTEST and _RADIO_WORDS.issuperset(words)
        return "".join(word[0] for word in words) if is_by_radio else None
    if len(value) < 2 * _SHORTEST - 1 or not _SPELLING.regex.fullmatch(value):
        return None
    return _letters(list(_ITEM.regex.finditer(value)))


def _letters(items: list[re.Match[str]]) -> str:
    return "".join(item["letter"] * (2 if item["double"] else 1) for item in items)


def _words(items: list[re.Match[str]]) -> list[str]:
    """The words that are spelled. A gap that is longer than the first parts two of them."""
    text, words = items[0].string, [[items[0]]]
    usual = items[1].start() - items[0].end() if len(items) > 1 else 0
    for left, right in pairwise(items):
        gap = text[left.end() : right.start()]
        is_hyphenated = text.startswith("-", items[0].end())
        if len(words[-1]) >= _SHORTEST and (len(gap) > usual or (is_hyphenated and gap == " ")):
            words.append([])
        words[-1].append(right)
    return [word for word in map(_letters, words) if len(word) >= _SHORTEST]


def _without_words(items: list[re.Match[str]]) -> list[re.Match[str]]:
    """Drop a word of one letter beside the spelling, such as the "è" of "è R-O-S-S-I"."""
    if len(items) <= _SHORTEST:
        return items
    text = items[0].string
    gaps = [text[left.end() : right.start()] for left, right in pairwise(items)]
    is_capitals = items[1]["letter"].isupper() and items[2]["letter"].isupper()
    if gaps[0] == " " and (gaps[1] != " " or is_capitals) and items[0][0].islower():
        items = items[1:]
    if gaps[-1] != gaps[-2] and gaps[-1][-1] == " " and items[-1][0].lower() in "aiyeoиявw":
        items = items[:-1]
    return items


def _is_name(reading: Reading, match: re.Match[str], letters: str) -> bool:
    key = letters.lower()
    if key in ascii_lowercase or key in "абвгде" or len(set(key)) < 2:
        return False  # The points of a list.
    start, end = match.span()
    before = reading.lower[max(0, start - 70) : start]
    entry = entry_of(key)
    is_word = (entry.english >= 6 and entry.is_usually_lower_case) or key in EVERYDAY_WORDS
    if _NAME_TALK.regex.search(before) or _NAME_TALK.regex.search(reading.lower, end, end + 30):
        return entry.is_listed_name or not (is_word or (len(key) < 4 and entry.english >= 8))
    if is_word:
        return False  # Emphasis: "U-R-G-E-N-T".
    if entry.is_listed_name:
        return len(key) > _SHORTEST or (entry.first_name > 3 and "." not in match[0])
    has_vowel = 4 * sum(letter in "aeiouyäöüåæøéıаеиоуыя" for letter in key) >= len(key)
    return (
        len(key) > 4
        and has_vowel
        and max(entry.english, entry.foreign) < 6
        and "," not in match[0][:2]
    )
