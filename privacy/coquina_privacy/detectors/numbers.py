"""Numbers that their shape gives away: cards, phones and national ids."""

import re
from collections.abc import Iterator
from importlib import import_module

from coquina_privacy.detectors.references import follows_thing, is_reference
from coquina_privacy.patterns import YEAR, LazyPattern, Reading, word_set
from coquina_privacy.spans import Span

_NATIONAL_ID_HINT = LazyPattern(r"9(?:99999|99[-. ]99|9[ .]99[ .]99|9\.999\.9|[Aa]99[Aa]9|999[Aa])")
_PADDED_DAY, _MONTH = r"(?:[0-2]\d|3[01])", r"(?:0[1-9]|1[0-2])"
_NATIONAL_ID = LazyPattern(
    rf"""(?<![A-Z0-9])(?<![A-Z0-9][-./])(?:
      \d{{3}}-\d\d-\d{{4}} | (?<!\d\ )(?<!\+)[1-8]\d\d\ \d\d\ \d{{4}}(?!\ \d)   # United States
    | (?:(?-i:[A-Z]{{2}})\ ?|[A-Z]{{2}})\d\d\ ?\d\d\ ?\d\d\ ?[A-D]            # United Kingdom
    | {_PADDED_DAY}{_MONTH}\d\d(?:-\d{{4}}|[-+A]\d{{3}}[A-Y]|A\d{{4}})        # Denmark, Finland
    | (?:19|20)?\d\d{_MONTH}[0-36-9]\d[-+]\d{{4}}                             # Sweden
    | (?:\d{{8}}|\d\d\.\d{{3}}\.\d{{3}}|[XYZ]-?\d{{7}})-?[A-HJ-NP-TV-Z]       # Spain
    | [A-Z]{{6}}\d\d[A-EHLMPRST]\d\d[A-Z]\d{{3}}[A-Z]                         # Italy
    | [12]\ \d\d\ {_MONTH}\ \d[\dAB]\ \d{{3}}\ \d{{3}}(?:\ \d\d)?             # France
    | \d\d\.\d\d\.\d\d-\d{{3}}\.\d\d | 756\.\d{{4}}\.\d{{4}}\.\d\d            # Belgium, Switzerland
    | \d{{3}}\.\d{{3}}\.\d{{3}}-\d\d | [A-Z]{{4}}\d{{6}}[HM][A-Z]{{5}}[A-Z\d]\d  # Brazil, Mexico
    | (?-i:[A-Z]{{3}}[PCHF][A-Z]\d{{4}}[A-Z] | [STFGM]\d{{7}}[A-Z])           # India, Singapore
    | [1-8]\d{{5}}(?:19|20)\d\d{_MONTH}{_PADDED_DAY}\d{{3}}[\dX]                     # China
    )(?![A-Z0-9]|[-./]\d)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_NOT_AN_ID_LABEL = LazyPattern(
    r"\b(?:order|invoice|ticket|error|build|version|sku|part|serial|commit|case)"
    r"(?: no\.?| number| id)?[ :#]{1,3}\Z",
    re.IGNORECASE,
)
_ELEVEN_DIGIT_IDS = ("pl.pesel", "de.idnr", "no.fodselsnummer")


def find_national_ids(reading: Reading) -> Iterator[Span]:
    for match in reading.matches(_NATIONAL_ID, _NATIONAL_ID_HINT, 30):
        text, start = reading.text, match.start()
        if not (_NOT_AN_ID_LABEL.precedes(text, start, within=20) or is_reference(text, start)):
            yield Span(*match.span(), "NATIONAL_ID")


def _has_id_checksum(digits: str) -> bool:
    """Whether eleven digits, which are hidden anyway, are better named an id than a phone."""
    if digits[0] in "01":  # A trunk prefix or a country code.
        return False
    return any(import_module(f"stdnum.{name}").is_valid(digits) for name in _ELEVEN_DIGIT_IDS)


# Seven digits or more, close together. Only such stretches get the full pattern.
_STRETCH = LazyPattern(r"[0-9](?:[\s().,:/+-]{0,3}+[0-9]){6,}+")

_DAY = r"(?:[0-2]?\d|3[01])"
_HARMLESS = rf"""(?:
      {YEAR}[-/.]{_DAY}[-/.]{_DAY}(?!\d)
    | {_DAY}[-/.]{_DAY}[-/.](?:{YEAR}(?!\d)|\d\d(?![-/.]?\d))
    | {_DAY}\ {_DAY}\ {YEAR}(?!\ ?\d)
    | {YEAR}[-/]{YEAR}(?![-/.]?\d)
    | (?<=\()1\d{{3}}-1\d{{3}}(?![-.]?\d)  # The years of a life.
    | (?!0\d)[12]?\d?\d(?:\.[12]?\d?\d){{3}}(?![-.]?\d)  # An IP address has its own detector.
    | [0-2]?\d:[0-5]\d(?::[0-5]\d(?:[.,]\d{{1,9}})?)?(?:\ ?[+-](?:0\d|1[0-4]):?[034][05])?(?!\d)
    | [1-9]\d{{0,2}}(?:[ ,.]\d{{3}}){{0,4}}[.,]\d\d(?![-.]?\d)
    | (?:0|[1-9]\d{{0,12}})\.\d++(?![-.]\d)
)"""
_GAP = r"(?:\s{1,2}|[-./]|\ -\ )"
_CARD = rf"\d{{4}}{_GAP}(?:\d{{4}}{_GAP}\d{{4}}{_GAP}\d{{4}}|\d{{6}}{_GAP}\d{{4,5}})(?!\d)"
_AMERICAN = r"(?:\(\d{3}\)[-. ]{0,2}\d{3}[-. ]?|[2-9]\d\d(?!\ 0)[-./ ]\d{3}[-. ])\d{4}(?![-.]?\d)"
# After a space, these start a number of their own.
_CARD_ON_ONE_LINE = _CARD.replace(r"\s", r"[\ \t]")
_OWN_NUMBER = rf"{_HARMLESS}|{_CARD_ON_ONE_LINE}|\d{{12}}|\d{{3}}[-.]\d{{3}}[-.]\d{{4}}\b"
_AFTER_COUNTRY_CODE = r"(?:(?<=\+\d)|(?<=\+\d\d)|(?<=\+\d\d\d))"
_NEXT_GROUP = rf"""(?: \ (?!{_OWN_NUMBER}) | {_AFTER_COUNTRY_CODE}\ (?=\d) | [-./] | \ [-/]\ (?=\d)
                     | \)[-. ]? | [-. ]?\((?=\d{{1,5}}\)) )\d++"""
_NUMBER = LazyPattern(
    rf"""(?<!\d)(?:
      (?P<card> {_CARD} (?P<more>{_GAP}\d{{3}}(?!\d))? )
    | (?P<american> (?:\+?1[-. ]?)?{_AMERICAN} )
    | (?P<harmless> {_HARMLESS} )
    | (?P<plain> \d{{10,}}+(?![-./]\d) )
    | (?P<grouped> (?:(?P<plus>\(?\+\ ?\(?)(?=[1-9])|\((?=\d{{1,5}}\)[-. ]?\d))?
                   \d++(?:{_NEXT_GROUP}){{0,11}} )
    )""",
    re.VERBOSE | re.ASCII,
)
_LONGEST_PHONE = 15
_GROUP = LazyPattern(r"[0-9]+")
_EXTENSION = LazyPattern(r",? ?(?:x|ext\.?|extension) ?[0-9]{1,6}(?![0-9])", re.IGNORECASE)

_PHONE_TALK = LazyPattern(
    r"(?:phone|\b(?:tel|tlf|tél|tele?f|teléf|mobil|móvil|cell|fax|call|ring|dial|whatsapp|sms"
    r"|handy|portable|rückruf|text me|reach me|my number|anruf|ruf(?:en|t|nummer)?\b|erreichbar"
    r"|r?appel|joignable|ll[aá]m[ae]|chiam[ai]|bel(?:len)?\b|bereikbaar|(?:za)?dzwo[nń]|komórk"
    r"|lig(?:ue|ar)|telem[oó]vel|celular|aray[ıi]n)"
    r"|телефон|звон|\bтел\b|电话|手机|電話|전화)[^0-9\n]{0,24}(?:(?<=:)\s{1,4})?\Z",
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
            position, kind = _read(text, match)
            if kind == "PHONE" and (extension := _EXTENSION.regex.match(text, position)):
                position = extension.end()
            if kind:
                yield Span(match.start(), position, kind)


def _read(text: str, match: re.Match[str]) -> tuple[int, str | None]:
    """Where the number that starts this match ends, and its kind if it is personal."""
    start, end = match.span()
    if match.lastgroup == "harmless" or end - start < 7:
        return end, None
    if match.lastgroup == "american":
        return end, None if match[0][0].isdigit() and is_reference(text, start) else "PHONE"
    if match.lastgroup == "grouped":
        end = start + _first_number_length(text, start, match[0])
    groups: list[str] = _GROUP.regex.findall(text, start, end)
    digits = "".join(groups)
    if len(digits) < 7:
        return end, None
    if match.lastgroup == "card":
        if match["more"] and not _passes_luhn(digits):
            end = match.start("more")
        is_other = all(map(_is_year, groups)) or _is_in_hash(text, start, end)
        if match[0].count("\n") > 2 or is_reference(text, start):  # A column, or a parcel's.
            is_other = is_other or not (digits[0] in "23456" and _passes_luhn(digits))
        return end, None if is_other else "CARD"
    if match["plus"]:
        is_other = bool(_UNIT.regex.match(text, end)) or _is_decimal(match[0], groups)
        return end, None if is_other else "PHONE"
    return end, _kind(text, start, end, groups, digits)


def _first_number_length(text: str, start: int, numbers: str) -> int:
    """Spaces join the groups of one number, but also stand between two numbers."""
    words = numbers.split(" ")
    is_whole = len(words[0]) > 4 or numbers.startswith((" 0", " ("), len(words[0]))
    if is_whole and len(words) > 1 and numbers[0] not in "0+" and _is_labelled(text, start):
        return len(words[0])
    sizes = [sum(map(str.isdigit, word)) for word in words]
    if sum(sizes) > _LONGEST_PHONE:
        for count in range(1, len(words)):
            # A trunk prefix, or the same grouping over again, starts the second number.
            restarts = words[count][0] in "0("
            halfway = sizes[:count] == sizes[count:] and sum(sizes) > 16
            if halfway or (restarts and min(sum(sizes[:count]), sum(sizes[count:])) >= 10):
                return len(" ".join(words[:count]))
    return len(numbers)


def _is_labelled(text: str, start: int) -> bool:
    """Whether the words before a number say that it is that of a thing."""
    if _OTHER_LABEL.precedes(text, start, within=20):
        return not _PHONE_TALK.precedes(text, start, within=8)
    return is_reference(text, start) or (
        follows_thing(text, start) and not _PHONE_TALK.precedes(text, start)
    )


def _kind(text: str, start: int, end: int, groups: list[str], digits: str) -> str | None:
    """The kind of a number whose grouping alone does not tell."""
    if _is_in_hash(text, start, end):
        return None
    card_length = 13 <= len(digits) <= 19 and digits[0] != "0"
    if card_length and digits[0] in "23456" and _passes_luhn(digits) and len(groups[0]) > 1:
        return "CARD"
    if is_reference(text, start):
        return None
    if card_length and _CARD_TALK.precedes(text, start):
        return "CARD"
    is_spaced_phone = digits[0] == "0" and " " in text[start:end]
    if not is_spaced_phone and _is_labelled(text, start):
        return None
    if digits[0] != "0" and _UNIT.regex.match(text, end):
        return None
    if _is_dotted_version(text[start:end], groups):
        return None
    if text[start] == "(" and len(groups) > 2 and not _is_year(groups[0]):
        return "PHONE"
    if _PHONE_TALK.precedes(text, start):
        return "PHONE"
    if text[start - 1 : start + 3] == "-214" and len(groups) == 1:
        return None  # Windows prints its error codes as negative 32-bit numbers.
    if not (
        _is_personal_run(digits) if len(groups) == 1 else _is_personal_grouping(groups, digits)
    ):
        return None
    if len(groups) == 1 and len(digits) == 11 and _has_id_checksum(digits):
        return "NATIONAL_ID"
    return "CARD" if len(digits) >= 13 and len(groups[0]) >= 4 and digits[0] != "0" else "PHONE"


def _is_personal_run(digits: str) -> bool:
    if digits[0] == "0":
        return len(digits) >= 9 and not digits.startswith("000")
    is_epoch = (digits[0] == "1" and len(digits) in (10, 13)) or (
        "15" <= digits[:2] <= "19" and len(digits) in (16, 19)
    )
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
    if (is_round and len(digits) < 10) or all(map(_is_year, groups)):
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


def is_card_number(digits: str) -> bool:
    return 15 <= len(digits) <= 16 and digits[0] in "23456" and _passes_luhn(digits)


def is_phone_talk(text: str, start: int) -> bool:
    """Whether the words before `start` announce a phone number."""
    return _PHONE_TALK.precedes(text, start)


def _passes_luhn(digits: str) -> bool:
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[-1::-2]))) % 10 == 0


_CARD_WORDS = word_set("""
    card cards visa mastercard amex maestro debit karte kreditkarte carte tarjeta carta kaart
    creditcard kort kortet cartão
""")
_ACCOUNT_WORDS = word_set("account acct iban checking savings konto compte cuenta conto rekening")
_PARTIAL_CARD_WORDS = _CARD_WORDS | word_set("""
    end ends ending ended last endet endend endziffern endung letzten terminant termine terminada
    termina terminante derniers últimos ultime eindigend eindigt laatste ender slutter slutar
""")
_LAST_DIGITS = LazyPattern(r"[0-9](?<![0-9].)[0-9]{3,5}(?![0-9]|[.,/-][0-9])")
_HIDDEN_PART = LazyPattern(r"(?:[*•●]{3}|xxx|•{2})[ -]?\Z", re.IGNORECASE)
_ENDING = LazyPattern(
    r"""(?: \b(?:end(?:s|ing|ed|et|end)|starts|starting|begins|beginning|termin\w+|finissant|finisce
               |acaba\w*|eindig\w+|ender|slutter|slutar|endziffern|endung)
            (?:\ (?:in|with|on|auf|mit|par|en|em|con|per|op|på|the|digits)){0,3}
          | (?P<digits>\b(?:last|first|letzten|derniers|últimos|ultime|laatste|sidste|sista)
            \ (?:4|6|four|six|vier|quatre|cuatro|quattro|fire|fyra)\b
            (?!\ (?:days|weeks|months|years|payments|orders))[^\d.\n]{0,40})
          | (?P<brand>\b(?:visa|mastercard|amex|card)) )[ :\#(.*x…-]{1,6}\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_OTHER_NOUN = LazyPattern(r"order|invoice|ticket|code|plan|contract|trial|subscription")
_UNIT_AFTER_LAST_DIGITS = LazyPattern(
    r" ?(?:[$€£%]|(?:usd|eur|euros?|dollars|pounds|gbp|kr|times)\b)", re.IGNORECASE
)


def find_partial_cards(reading: Reading) -> Iterator[Span]:
    text, lower = reading.text, reading.lower
    if "9999" not in reading.shape:
        return
    if _PARTIAL_CARD_WORDS.isdisjoint(reading.words) and not (
        "***" in text or "xxx" in lower or "•" in text
    ):
        return
    for digits in _LAST_DIGITS.regex.finditer(text):
        start, end = digits.span()
        is_year = "1990" <= digits[0] < "2050" and len(digits[0]) == 4
        before = lower[max(0, start - 70) : start]
        if _HIDDEN_PART.precedes(text, start, within=5):
            if text.startswith("**", end):
                continue  # Bold type.
        elif ending := _ENDING.regex.search(before):
            is_other = _OTHER_NOUN.regex.search(
                before[max(0, ending.start() - 16) : ending.start()]
            )
            if is_other or _UNIT_AFTER_LAST_DIGITS.regex.match(text, end):
                continue
            if is_year and (ending["brand"] or not _names_a_card(before[: ending.end()])):
                continue
            if ending["brand"] and (len(digits[0]) > 4 or digits[0].endswith("00")):
                continue
        else:
            continue
        yield Span(start, end, _kind_of_last_digits(before))


def _names_a_card(before: str) -> bool:
    return any(word in before for word in _CARD_WORDS)


def _kind_of_last_digits(before: str) -> str:
    if "ssn" in before or "social" in before:
        return "NATIONAL_ID"
    is_account = not _names_a_card(before) and any(word in before for word in _ACCOUNT_WORDS)
    return "ACCOUNT" if is_account else "CARD"
