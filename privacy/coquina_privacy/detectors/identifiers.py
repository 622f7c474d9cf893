"""Identifiers with a standard form: IBANs, IP addresses, and email addresses, even spelled out."""

import re
from collections.abc import Iterator

from coquina_privacy.everyday import EVERYDAY_WORDS
from coquina_privacy.patterns import LETTER, UNSPACED, LazyPattern, Reading, any_of, word_set
from coquina_privacy.spans import Span

_COUNTRIES_BY_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_LENGTHS = {
    country: length
    for length, countries in _COUNTRIES_BY_LENGTH.items()
    for country in countries.split()
}

_SEPARATOR = r"(?:[ =-]?\r?\n[ \t]{0,8}|[\s.-]{0,2})"
# Starts at the check digits, because searching for a digit is much faster than for a letter.
_CHECK_DIGITS = LazyPattern(r"[0-9](?:(?<=[A-Za-z]{2}.)|(?<=[A-Za-z]{2}[ -].))[0-9]")
_CHARACTER = LazyPattern(rf"{_SEPARATOR}([A-Za-z0-9])")
# A mistyped one: perhaps a bank's letters, then groups that hold digits.
_ACCOUNT = LazyPattern(
    r"(?:[ -]?[a-z]{4})?(?:[a-z0-9]{9,32}+|(?:[ -]?(?=[a-z]{0,3}[0-9])[a-z0-9]{1,12}+){2,9}+)"
    r"(?![a-z0-9])",
    re.IGNORECASE | re.ASCII,
)
_WRAPPED_ACCOUNT = LazyPattern(r"[A-Z0-9 ]{0,36}+\r?\n[ \t]{0,8}\d{1,30}+(?: \d{1,4}+){0,7}")
_HEXADECIMAL = LazyPattern(r"[0-9]*[a-f][0-9a-f-]*", re.IGNORECASE)


def find_ibans(text: str) -> Iterator[Span]:
    reach = 0
    for check in _CHECK_DIGITS.regex.finditer(text):
        spaced = text[check.start() - 1] in " -"
        start = check.start() - 2 - spaced
        country = text[start : start + 2]
        if start < reach:
            continue
        end = _valid_end(text, start, _LENGTHS.get(country.upper(), 0))
        # Without a checksum to go by, "at 12 ..." and the middle of a word are too common.
        stands_alone = not text[start - 1 : start].encode(errors="ignore").isalnum()
        if not end and stands_alone and (country.isupper() or not spaced):
            end = _likely_end(text, country, check.end(), spaced=spaced)
        if end:
            reach = end
            yield Span(start, end, "IBAN")


def _valid_end(text: str, position: int, length: int) -> int:
    characters = []
    for _ in range(length):
        match = _CHARACTER.regex.match(text, position)
        if match is None:
            return 0
        characters.append(match[1])
        position = match.end()
    # One stretch of prose in 97 passes the checksum.
    if sum(map(str.isdigit, characters)) < max(10, length // 2):
        return 0
    number = "".join(str(int(character, 36)) for character in characters[4:] + characters[:4])
    return position if int(number) % 97 == 1 else 0


def _likely_end(text: str, country: str, position: int, *, spaced: bool) -> int:
    if (wrapped := _WRAPPED_ACCOUNT.regex.match(text, position)) and country in _LENGTHS:
        is_whole = sum(map(str.isalnum, wrapped[0])) + 4 == _LENGTHS[country]
        if is_whole:
            return wrapped.end()
    account = _ACCOUNT.regex.match(text, position)
    if account is None or _HEXADECIMAL.regex.fullmatch(account[0]):
        return 0
    digits = sum(map(str.isdigit, account[0]))
    if country.upper() in _LENGTHS:
        return account.end() if digits >= (14 if spaced else 9) else 0
    return account.end() if country.isupper() and not spaced and digits >= 15 else 0


_V4_HINT = LazyPattern(r"\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9]")
_V4 = LazyPattern(r"(?<![0-9])(?<![0-9]\.)[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?!\.?[0-9])")
_V6_HINT = LazyPattern(r":(?:[0-9A-Fa-f]{1,4}:){6}")
_GROUP = r"[0-9a-f]{1,4}"
_GROUPS = rf"{_GROUP}(?::{_GROUP}){{0,6}}"
_V6 = LazyPattern(
    rf"(?<![a-z0-9_])(?:{_GROUP}(?::{_GROUP}){{7}}|(?:{_GROUPS})?::(?:{_GROUPS})?)"
    r"(?:(?:\.[0-9]{1,3}){3})?(?![a-z0-9_])",
    re.IGNORECASE,
)

_VERSION_LABEL = LazyPattern(
    r"(?:\b(?:v|ver\.?|versi[oó]n[es]?|build|release|firmware|fw|rev|revision|section|clause)"
    r"""(?: is| number)?["' :=]{0,4}|==|\b(?:chrome|safari|firefox|edg|opr)/)\Z""",
    re.IGNORECASE,
)
_VERSION_TALK = LazyPattern(
    r"(?i:version|upgrad|downgrad|updat|install|driver|firmware|release|patch)"
    r"|[a-z,] [A-Z][A-Za-z]+ \Z"  # A product's name.
)
_ADDRESS_TALK = LazyPattern(
    r"\b(?:ips?|ipv4|addr|address|host|dns|gateway|ping)\b|://|@", re.IGNORECASE
)


def find_ips(text: str) -> Iterator[Span]:
    if _V4_HINT.regex.search(text):
        for match in _V4.regex.finditer(text):
            octets = [int(octet) for octet in match[0].split(".")]
            if max(octets) < 256 and not _is_version(text, match.start(), octets):
                yield Span(*match.span(), "IP")
    if "::" in text or (":" in text and _V6_HINT.regex.search(text)):
        for match in _V6.regex.finditer(text):
            # Without a digit it is more likely code, such as Face::add.
            if len(match[0]) > 2 and any(map(str.isdigit, match[0])):
                yield Span(*match.span(), "IP")


def _is_version(text: str, start: int, octets: list[int]) -> bool:
    if _VERSION_LABEL.precedes(text, start):
        return True
    return (
        octets[0] < 30
        and octets[0] != 10
        and max(octets[1:3]) < 30
        and _VERSION_TALK.precedes(text, start)
        and not _ADDRESS_TALK.precedes(text, start)
    )


_DOT = r"(?:\.|\ ?[\[(]dot[\])]\ ?)"
_BACKWARD_DOT = r" ?[\])]tod[\[(] ?"
_PROVIDER = r"(?:gmail|hotmail|yahoo|outlook|icloud)"
_URL_USER = LazyPattern(r"://[^\s:/]{0,128}:(?!\d{1,5}[/?#])[^\s\"]*\Z")


class _EmailPatterns:
    """The patterns for the two halves, given what counts as a letter."""

    def __init__(self, letter: str, unspaced: str) -> None:
        self.domain = LazyPattern(
            rf"""(?:@|\[at\]\ ?|\(at\)\ ?)
            (?!\dx\.(?:png|jpe?g|webp|gif|svg)\b)
            (?: (?:(?:{letter}|[\d_-])++{_DOT})+
                (?:xn--[a-z0-9-]++|{letter}{{2,}}+)
              | (?:(?:{unspaced}|[a-z0-9-])++\.)+(?:[a-z]{{2,}}+|{unspaced}{{2}})
              | \ {_PROVIDER}\.[a-z.]*[a-z] | {_PROVIDER}\b )""",
            re.VERBOSE | re.IGNORECASE,
        )
        # Read backwards from the @, so that text without one is never scanned.
        self.backward_mailbox = LazyPattern(
            rf' ?(?:"[^"\n]{{1,64}}"'
            rf"|(?:{_BACKWARD_DOT}|{letter}|[\d._%+'*#$&~-])++|{unspaced}{{1,16}})",
            re.IGNORECASE,
        )


# The wide character classes are slow to compile, and most text does not need them.
_ASCII_EMAIL = _EmailPatterns("[a-z]", "[a-z]")
_ANY_SCRIPT_EMAIL = _EmailPatterns(f"(?-i:{LETTER})", f"(?-i:[{UNSPACED}])")


def find_emails(text: str) -> Iterator[Span]:
    if "@" not in text and "at]" not in text and "at)" not in text:
        return
    address = _ASCII_EMAIL if text.isascii() else _ANY_SCRIPT_EMAIL
    previous = 0
    for domain in address.domain.regex.finditer(text):
        at = domain.start()
        mailbox = address.backward_mailbox.regex.match(text[previous:at][::-1])
        previous = at
        if mailbox is None:
            continue
        if mailbox[0][0] == " " and text[at] == "@" and text[at + 1] != " ":
            continue  # "ask @team.lead" is a mention.
        if _URL_USER.precedes(text, at - len(mailbox[0]), within=140):
            continue  # A password and a host.
        if length := len(mailbox[0].rstrip(".'*#$&~-")):
            yield Span(at - length, domain.end(), "EMAIL")


_DOTS = word_set("dot punkt punto punt prik ponto")
_PROVIDERS = word_set("gmail hotmail yahoo outlook icloud protonmail gmx aol")
_SPELLED_EMAIL_WORDS = _DOTS | _PROVIDERS | {"arroba", "arobase", "chiocciola"}
_SPELLED_DOT = (
    rf"(?:\.|[ _-]{any_of(_DOTS | {'point'})}[ _-]|\ ?[\[({{<]{any_of(_DOTS)}[\])}}>]\ ?)"
)
_AT = any_of("at ät arroba arobase chiocciola apenstaartje snabel-a")
_PART = r"[^\W_][\w+-]{0,39}"
_SPELLED_DOMAIN = LazyPattern(
    rf"""(?P<at>[ _-]{_AT}[ _-]|\ ?@\ ?|\ ?[\[({{<]\ ?(?:{_AT}|@)\ ?[\])}}>]\ ?)
    (?P<host>(?:{_PART}?{_SPELLED_DOT}){{1,4}})
    (?:com|org|net|edu|gov|info|biz|example|(?!(?:to|is|in|on|of|so|my|or|an|as|we|if))[a-z]{{2}})
    (?![\w/])""",
    re.VERBOSE,
)
_SPELLED_MAILBOX = LazyPattern(
    rf"(?<!\w){_PART}(?:(?:{_SPELLED_DOT}|\ (?:underscore|dash)\ ){_PART}){{0,3}}\Z"
)
_MAIL_TALK = LazyPattern(r"mail|contact|reach|write|address")


def find_spelled_emails(reading: Reading) -> Iterator[Span]:
    lower = reading.lower
    if _SPELLED_EMAIL_WORDS.isdisjoint(reading.words) and not (
        ("@" in lower and " @ " in lower) or "email" in reading.words or "{at}" in lower
    ):
        return
    if (
        "at" not in reading.words
        and "@" not in lower
        and _SPELLED_EMAIL_WORDS.isdisjoint(reading.words)
    ):
        return
    for domain in _SPELLED_DOMAIN.regex.finditer(lower):
        at = domain.start()
        mailbox = _SPELLED_MAILBOX.regex.search(lower, max(0, at - 64), at)
        if mailbox and _is_email(lower, mailbox, domain):
            yield Span(mailbox.start(), domain.end(), "EMAIL")


def _is_email(lower: str, mailbox: re.Match[str], domain: re.Match[str]) -> bool:
    sign, host = domain["at"], domain["host"]
    is_spelled = not host.endswith(".") or " " in host
    if sign.strip() == "@":
        return is_spelled or sign == " @ "
    if not sign.strip().isalpha():
        return True
    # "I shop at example.com" names a site.
    is_word = mailbox[0] in EVERYDAY_WORDS
    is_announced = _MAIL_TALK.precedes(lower, mailbox.start(), within=24)
    if is_spelled:
        return not is_word or (is_announced and len(mailbox[0]) > 2)
    is_verb = mailbox[0].endswith(("ed", "ing"))
    return not (is_word or is_verb) and (is_announced or host[:-1] in _PROVIDERS)
