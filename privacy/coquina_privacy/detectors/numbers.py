"""Card and phone numbers, told by their shape from dates, amounts, versions and codes."""

import re
from collections.abc import Iterator

from coquina_privacy.patterns import LazyPattern
from coquina_privacy.spans import Span

# Seven digits or more, close together. Only such stretches get the full pattern.
_STRETCH = LazyPattern(r"[0-9](?:[\s().,:/+-]{0,3}+[0-9]){6,}+")

_DAY = r"(?:[0-2]?\d|3[01])"
_YEAR = r"(?:19|20)\d\d"
_HARMLESS = rf"""(?:
      {_YEAR}(?P<YMD>[-/.]){_DAY}(?P=YMD){_DAY}(?!\d)
    | {_DAY}(?P<DMY>[-/.]){_DAY}(?P=DMY)(?:{_YEAR}(?!\d)|\d\d(?![-/.]?\d))
    | {_DAY}\ {_DAY}\ {_YEAR}(?!\ ?\d)
    | {_YEAR}[-/]{_YEAR}(?![-/.]?\d)
    | [0-2]?\d:[0-5]\d(?::[0-5]\d(?:[.,]\d{{1,9}})?)?(?:\ ?[+-](?:0\d|1[0-4]):?[034][05])?(?!\d)
    | [1-9]\d{{0,2}}(?:[ ,.]\d{{3}}){{0,4}}[.,]\d\d(?![-.]?\d)
    | (?:0|[1-9]\d{{0,12}})\.\d++(?![-.]\d)
)"""


def _harmless(suffix: str) -> str:
    return _HARMLESS.replace("YMD", f"ymd_{suffix}").replace("DMY", f"dmy_{suffix}")


def _next_group(suffix: str) -> str:
    return rf"(?:\ (?!{_harmless(suffix)})|[-./]|\ [-/]\ |\)[-. ]?|[-. ]?\()\d++"


_GAP = r"(?:\s{1,2}|[-./]|\ -\ )"
_NUMBER = LazyPattern(
    rf"""(?<!\d)(?:
      (?P<card> \d{{4}}{_GAP}(?:\d{{4}}{_GAP}\d{{4}}{_GAP}\d{{4}}(?P<more>{_GAP}\d{{3}}(?!\d))?
                               | \d{{6}}{_GAP}\d{{4,5}} )(?!\d) )
    | (?P<american> (?:\+?1[-. ]?)?(?:\(\d{{3}}\)[-. ]{{0,2}}\d{{3}}[-. ]?|[2-9]\d\d[-./ ]\d{{3}}[-. ])
                    \d{{4}}(?![-.]?\d) )
    | (?P<international> (?:\(?\+\ ?\(?)[1-9]\d*+(?:{_next_group("a")}){{0,7}} )
    | (?P<harmless> {_harmless("b")} )
    | (?P<plain> \d{{10,}}+(?![-./]\d) )
    | (?P<grouped> (?:\((?=\d{{1,5}}\)[-. ]?\d))?\d++(?:{_next_group("c")})*+ )
    )""",
    re.VERBOSE | re.ASCII,
)
_GROUP = LazyPattern(r"[0-9]+")
_EXTENSION = LazyPattern(r",? ?(?:x|ext\.?|extension) ?[0-9]{1,6}(?![0-9])", re.IGNORECASE)

_PHONE_TALK = LazyPattern(
    r"(?:phone|\b(?:tel|tlf|tél|tele?f|teléf|mobil|móvil|cell|fax|call|ring|dial|whatsapp|sms"
    r"|handy|portable|rückruf|text me|reach me|my number)|телефон|电话|手机|電話|전화)[^0-9\n]{0,24}\Z",
    re.IGNORECASE,
)
_CARD_TALK = LazyPattern(r"card|visa|amex|karte|carte|tarjeta", re.IGNORECASE)
_OTHER_LABEL = LazyPattern(
    r"(?:\b(?:order|invoice|ticket|errors?|codes?|status|build|version|v|epoch|timestamp|ports?|isbn"
    r"|sku|serial|usd|eur|gbp|chf|sek|nok|dkk|inr)(?: (?:no\.?|number|id|is))?[\"' :=#]{0,4}-?"
    r"|[$€£¥₹] ?|\b0x|(?-i:\b[A-Z]{2,5}-))\Z",
    re.IGNORECASE,
)
_UNIT = LazyPattern(
    r" ?(?:[$€£¥₹%元円]|(?:usd|eur|euros?|dollars|gbp|chf|sek|nok|dkk|pln|inr|jpy|kr|zł"
    r"|bytes|[kmg]b|[mn]s|rows|records|tokens)\b)",
    re.IGNORECASE,
)
# The number is a piece of a hash or a UUID.
_HEX_BEFORE = LazyPattern(r"(?:[0-9][a-f]{1,6}|\b[0-9a-f]{8}-(?:[0-9a-f]{4}-){0,3}[a-f]*)\Z", re.I)
_HEX_AFTER = LazyPattern(r"[a-f]{1,6}[0-9]|[a-f]*-(?:[0-9a-f]{4}-){1,3}[0-9a-f]{12}\b", re.I)


def find_cards_and_phones(text: str) -> Iterator[Span]:
    for stretch in _STRETCH.regex.finditer(text):
        position = max(0, stretch.start() - 3)  # Room for "(+ ".
        while match := _NUMBER.regex.search(text, position, stretch.end()):
            position = match.end()
            if match.lastgroup != "harmless":
                for span in _classify(text, match):
                    position = span.end if match.lastgroup == "card" else position
                    yield _with_extension(text, span)


def _classify(text: str, match: re.Match[str]) -> Iterator[Span]:
    start, end = match.span()
    if match.lastgroup == "american":
        yield Span(start, end, "PHONE")
        return
    groups: list[str] = _GROUP.regex.findall(match[0])
    digits = "".join(groups)
    if len(digits) < 7:
        return
    if match.lastgroup == "card":
        if match["more"] and not _passes_luhn(digits):
            end = match.start("more")
        if not all(map(_is_year, groups)) and not _is_in_hash(text, start, end):
            yield Span(start, end, "CARD")
    elif match.lastgroup == "international":
        if not _UNIT.regex.match(text, end) and not _is_decimal(match[0], groups):
            yield Span(start, end, "PHONE")
    elif kind := _kind(text, start, end, groups, digits):
        yield Span(start, end, kind)


def _kind(text: str, start: int, end: int, groups: list[str], digits: str) -> str | None:
    """The kind of a number whose grouping alone does not tell."""
    if _is_in_hash(text, start, end):
        return None
    card_length = 13 <= len(digits) <= 19 and digits[0] != "0"
    if card_length and digits[0] in "23456" and _passes_luhn(digits) and len(groups[0]) > 1:
        return "CARD"
    if card_length and _CARD_TALK.precedes(text, start):
        return "CARD"
    if _OTHER_LABEL.precedes(text, start, within=20) and not _PHONE_TALK.precedes(
        text, start, within=6
    ):
        return None
    if digits[0] != "0" and _UNIT.regex.match(text, end):
        return None
    if _is_dotted_version(text[start:end], groups):
        return None
    if _PHONE_TALK.precedes(text, start):
        return "PHONE"
    if not (_is_personal_run(digits) if len(groups) == 1 else _is_personal_grouping(groups, digits)):
        return None
    return "CARD" if len(digits) >= 13 and len(groups[0]) >= 4 and digits[0] != "0" else "PHONE"


def _is_personal_run(digits: str) -> bool:
    if digits[0] == "0":
        return len(digits) >= 9 and not digits.startswith("000")
    is_epoch = digits[0] == "1" and len(digits) in (10, 13, 16, 19)
    is_timestamp = (
        len(digits) in (12, 14, 17)
        and digits.startswith("20")
        and "01" <= digits[4:6] <= "12"
        and "01" <= digits[6:8] <= "31"
    )
    return len(digits) >= 10 and not (is_epoch or is_timestamp or digits.endswith("000000"))


def _is_personal_grouping(groups: list[str], digits: str) -> bool:
    sizes = [len(group) for group in groups]
    if digits[0] == "0" and sizes[0] > 1:
        return len(digits) >= 8
    is_round = all(group.endswith("0") for group in groups) or groups[-1] == "000"
    if is_round and len(digits) < 10 or all(map(_is_year, groups)):
        return False
    if len(digits) < 9:
        return sizes in ([3, 4], [4, 4], [2, 2, 2, 2]) and not any(map(_is_year, groups))
    is_thousands = sizes[0] < 3 and set(sizes[1:]) == {3}
    is_list = sizes[1:].count(1) > 1 or (max(sizes) <= 2 and is_round)
    return not (is_thousands or is_list)


def _is_dotted_version(number: str, groups: list[str]) -> bool:
    """Also true of IP addresses and of thousands with dots."""
    if number.count(".") < max(1, len(groups) - 2) or (len(groups[0]) > 1 and number[0] == "0"):
        return False
    sizes = [len(group) for group in groups]
    return min(sizes) == 1 or (len(sizes) == 4 and max(sizes) == 3) or set(sizes[1:]) == {3}


def _is_decimal(number: str, groups: list[str]) -> bool:
    return len(groups) == 2 and "." in number and len(groups[1]) < 8


def _is_year(group: str) -> bool:
    return len(group) == 4 and "1950" <= group < "2100"


def _is_in_hash(text: str, start: int, end: int) -> bool:
    touches_before = start > 0 and text[start - 1] in "abcdefABCDEF-"
    return (touches_before and _HEX_BEFORE.precedes(text, start)) or bool(
        _HEX_AFTER.regex.match(text, end, end + 40)
    )


def _passes_luhn(digits: str) -> bool:
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[-1::-2]))) % 10 == 0


def _with_extension(text: str, span: Span) -> Span:
    extension = span.kind == "PHONE" and _EXTENSION.regex.match(text, span.end)
    return span._replace(end=extension.end()) if extension else span
