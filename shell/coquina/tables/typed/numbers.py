"""Numbers as people and spreadsheets write them."""

import re
from decimal import Decimal

from coquina.tables.typed.record import CellError

_CURRENCY = re.compile(
    r"(?:\b(?:us|ca?|au?|nz|hk|r))?\$|[£¥\u20a0-\u20c0]"
    r"|(?<![a-z])(?:usd|eur|euros?|gbp|chf|jpy|cny|inr|cad|aud|nzd|brl|mxn|sek|nok|dkk|pln|czk"
    r"|huf|ron|zar|kr\.|kr|fr\.|zł|kc)(?![a-z])"
)
_CODES = {
    sign: codes
    for signs, codes in {
        "$": "usd cad aud nzd hkd mxn", "us$": "usd", "c$ ca$": "cad", "a$ au$": "aud",
        "nz$": "nzd", "hk$": "hkd", "r$": "brl", "€ euro euros": "eur", "£": "gbp", "¥": "jpy cny",
        "₹": "inr", "kr kr.": "sek nok dkk", "fr.": "chf", "zł": "pln", "kc": "czk",
    }.items()
    for sign in signs.split()
}  # fmt: skip
_SIGNED = re.compile(r"\( ?(?P<owed>.+?) ?\)|- ?(?P<leading>.+)|(?P<trailing>.+?) ?-")


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?=[{decimal}]?\d)(?P<whole>\d*"
        rf"|[1-9]\d{{0,2}}(?P<gap>[{thousands} '])\d{{3}}(?:(?P=gap)\d{{3}})*"
        rf"|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}})"  # lakhs and crores
        rf"(?:[{decimal}](?P<fraction>\d*))?(?:e(?P<exponent>[+-]?\d{{1,3}}))?(?P<percent> ?%)?"
    )


_NUMBER = {True: _number_pattern(",", "."), False: _number_pattern(".", ",")}


def read_number(text: str, decimal_comma: bool) -> Decimal:
    """Read `plain` text exactly. Thousands separators count only between whole groups."""
    text = _without_currency(text)
    text = re.sub(r"(?<=\d)([.,])--?$", r"\g<1>00", text)  # a price such as 12,-
    signed = _SIGNED.fullmatch(text)
    text = "".join(signed.groups("")) if signed else text.removeprefix("+").lstrip()
    number = _NUMBER[decimal_comma].fullmatch(text)
    if not number:
        raise CellError("not_a_number")
    whole = re.sub(r"\D", "", number["whole"])
    exponent = int(number["exponent"] or 0) - (2 if number["percent"] else 0)
    return Decimal(f"{'-' if signed else ''}{whole}.{number['fraction'] or ''}e{exponent}")


def currencies_of(text: str) -> frozenset[str]:
    """Those that the sign in `plain` text may stand for. It is empty if there is no sign."""
    sign = _CURRENCY.search(text)
    return frozenset(_CODES.get(sign[0], sign[0]).split()) if sign else frozenset()


def _without_currency(text: str) -> str:
    sign = _CURRENCY.search(text)
    if not sign:
        return text
    before, after = text[: sign.start()].strip(), text[sign.end() :].strip()
    if re.search(r"\d", before) and re.search(r"\d", after):
        raise CellError("not_a_number")  # 12€50 is not 1250
    return before + after


def as_integer(number: Decimal) -> int:
    if number != number.to_integral_value():
        raise CellError("not_a_whole_number")
    # Spreadsheets save a long id as 1.23457E+15, and its last digits are gone for good.
    if int(number.as_tuple().exponent) > 0 and number.copy_abs() >= 10**11:
        raise CellError("rounded_number")
    return int(number)
