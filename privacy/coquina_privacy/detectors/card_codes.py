"""A card's security code, where no label names it: after the card's number, or by its place."""

import re
from collections.abc import Iterator

from coquina_privacy.patterns import LazyPattern, Reading, any_of, word_set
from coquina_privacy.spans import Span

_CODE = (
    r"(?<![\w$€£#])(?P<code>\d{3,4}|\d[ -]\d[ -]\d)(?![\w%]|[.,:/-]\d| \d{3})"
    r"(?! ?(?:[$€£₺₽]|(?:usd|eur|euros?|dollars|pounds|gbp|kr|zł|pln|tl|руб|times|days)\b))"
)
_GAP = r"[\s,;|/:()-]{1,6}"
_EXPIRY_WORD = any_of("""
    exp expiry expires expiring expiration valid gültig ablauf ablaufdatum expire validité caduca
    caducidad vence vencimiento scadenza scade geldig vervaldatum ważna ważności validade giltig
    giltigt udløb udløber skt kullanma срок до
""")
_EXPIRY = (
    r"(?:0?[1-9]|1[0-2]) ?[/|.-] ?(?:20)?[2-4]\d(?!\d)|(?:0[1-9]|1[0-2]) ?(?:20)?[2-4]\d(?!\d)"
)
_NAMED_EXPIRY = rf"{_EXPIRY_WORD}\.?(?: [^\W\d_]{{1,10}}){{0,2}}[ :]{{0,3}}(?:{_EXPIRY})"
_CODE_WORD = any_of("code codice código codigo kod kode koden kodu код cid cv2 sec security")
_NAMED = rf"(?:[^\W\d_]{{1,4}} ){{0,2}}{_CODE_WORD}(?: [^\W\d_]{{1,6}})?[ :]{{1,3}}"
_CARD = r"(?<!\d)[2-6]\d{3}(?:[\s.-]{0,2}\d){11,12}(?!\d)"
_AFTER_CARD = (
    LazyPattern(
        rf"{_CARD}{_GAP}(?:(?:[^\W\d_]{{1,8}} ){{0,2}}{_NAMED_EXPIRY}|{_EXPIRY})"
        rf"{_GAP}(?:{_NAMED}|(?:and|und|et|y|e|en|i|och|og|ve|и) )?{_CODE}"
    ),
    LazyPattern(rf"{_CARD}{_GAP}{_NAMED}{_CODE}"),
    LazyPattern(rf"{_CARD}{_GAP}(?=\d{{3}}\b){_CODE}(?={_GAP}(?:{_NAMED_EXPIRY}|{_EXPIRY}))"),
    LazyPattern(rf"{_CARD}[ ,/|]{{1,3}}(?=\d{{3}}(?:[.,;]|\s*$)){_CODE}", re.MULTILINE),
)
_CARD_HINT = LazyPattern(r"9999(?:[\s.-]{0,2}9){11}")
_AFTER_EXPIRY = LazyPattern(rf"\b{_NAMED_EXPIRY}{_GAP}(?:{_NAMED}|(?=\d{{3}}\b)){_CODE}")

_BACKS = word_set("""
    back reverse rear rückseite kartenrückseite hinten dos verso derrière arrière reverso
    dorso detrás
    atrás trasera posterior retro dietro achterkant achterzijde achterop odwrocie rewersie tyłu
    baksidan bagsiden bagpå arkasındaki arkadaki arkasında arka обороте обратной оборотной сзади
""")
_ON_THE_BACK = LazyPattern(
    rf"\b(?:(?:on|from|at|off) (?:the |its )?back|{any_of(_BACKS - {'back'})})\b"
    rf"(?<!\bdos(?<!au dos))[^\d.!?\n]{{0,48}}?{_CODE}"
)
_SAID_FIRST = LazyPattern(
    rf"{_CODE} (?:is|are|ist|sind|est|sont|es|son|è|sono|zijn|to|é|são|är|er) "
    rf"[^\d.!?,\n]{{0,40}}?\b{any_of(_BACKS)}\b"
)
_REACH = 56  # Of those two patterns, from the word for "back".
_CODE_HINT = LazyPattern("999|9[ -]9[ -]9")
_CODE_TALK = LazyPattern(
    r"digit|number|code|card|ziffer|zahl|nummer|stellig|chiffre|numéro|d[ií]gito|n[uú]mer|c[oó]digo"
    r"|cifr|codice|cijfer|cyfr|kod|siffr|hane|rakam|цифр|код"
)
_OTHER_NUMBER = LazyPattern(
    r"\b(?:serial|model|error|phone|call|ring|serien|modell|fehler|série|serie|erreur|box|router"
    r"|device|label|gerät|room|page|seite)"
)
_THREE_DIGITS = LazyPattern(
    r"\b(?:3|three|drei|trois|tres|três|tre|drie|trzy|üç|три)[ -]?"
    r"(?:digits?|stellige|ziffern|chiffres|d[ií]gitos|cifre|cijfers|cyfry|siffror(?:na)?|haneli|цифры)"
    rf"\b[^\d.!?\n]{{0,40}}?(?=\d{{3}}\b){_CODE}"
)
_CARDS = word_set("""
    card visa mastercard karte kreditkarte carte tarjeta carta kaart creditcard karty karcie cartão
    kort kortet kart kartın kartımın карты карте
""")


def find_card_codes(reading: Reading) -> Iterator[Span]:
    lower, shape = reading.lower, reading.shape
    if "999" not in shape and "9 9 9" not in shape and "9-9-9" not in shape:
        return
    matches: list[re.Match[str]] = []
    if shape.count("9") > 14 and _CARD_HINT.regex.search(shape):
        for pattern in _AFTER_CARD:
            matches += pattern.regex.finditer(lower)
    names_card = not _CARDS.isdisjoint(reading.words)
    if names_card:
        matches += filter(_is_of_card, _THREE_DIGITS.regex.finditer(lower))
        if "9/99" in shape:
            matches += _AFTER_EXPIRY.regex.finditer(lower)
    if any(_is_near_code(reading, word) for word in _BACKS & reading.words):
        for pattern in (_ON_THE_BACK, _SAID_FIRST):
            matches += filter(_is_of_card, pattern.regex.finditer(lower))
    yield from (Span(*match.span("code"), "SECRET") for match in matches)


def _is_near_code(reading: Reading, word: str) -> bool:
    """A short cut, since "back" is in most long texts."""
    places = (match.span() for match in re.finditer(word, reading.lower))
    around = (reading.shape[max(0, start - _REACH) : end + _REACH] for start, end in places)
    return any(_CODE_HINT.regex.search(shape) for shape in around)


def _is_of_card(match: re.Match[str]) -> bool:
    sentence = match.string[max(0, match.start() - 40) : match.end()].rpartition(". ")[2]
    return bool(_CODE_TALK.regex.search(sentence)) and not _OTHER_NUMBER.regex.search(sentence)
