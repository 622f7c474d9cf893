"""Numbers, dates and words as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

from coquina.tables.errors import TableError


class CellError(Exception):
    """A cell cannot be read as its field's type. Becomes a `Problem` of this kind."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self.kind = kind


def plain(text: str) -> str:
    """Without letter case, accents, direction marks or repeated spaces."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(c for c in letters if unicodedata.category(c) not in ("Mn", "Cf"))
        text = re.sub("[\u2010-\u2015\u2212]", "-", text).replace("’", "'")
    return " ".join(text.casefold().split())


def _words(text: str, separator: str = " ") -> frozenset[str]:
    return frozenset(plain(word) for word in text.split(separator))


_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari styczeń stycznia",
    "february februar février febrero febbraio fevereiro februari luty lutego",
    "march märz maerz mrz mars marzo março maart mrt marts marzec marca",
    "april avril abril aprile kwiecień kwietnia",
    "may mai mayo maggio maio mei maj maja",
    "june juni juin junio giugno junho czerwiec czerwca",
    "july juli juillet julio luglio julho lipiec lipca",
    "august août agosto augustus augusti sierpień sierpnia",
    "september septembre septiembre setiembre settembre setembro wrzesień września",
    "october oktober octobre octubre ottobre outubro październik października",
    "november novembre noviembre novembro listopad listopada",
    "december dezember décembre diciembre dicembre dezembro grudzień grudnia",
)


def _months_by_abbreviation() -> dict[str, int]:
    meanings: dict[str, set[int]] = {}
    for month, names in enumerate(_MONTH_NAMES, 1):
        for name in _words(names):
            for length in range(3, len(name) + 1):
                meanings.setdefault(name[:length], set()).add(month)
    return {word: min(months) for word, months in meanings.items() if len(months) == 1}


_MONTHS = _months_by_abbreviation()

# Weekdays, ordinal endings and joining words: a date means the same without them.
_DATE_FILLERS = _words(
    "monday tuesday wednesday thursday friday saturday sunday "
    "mon tue tues wed thu thur thurs fri sat sun "
    "montag dienstag mittwoch donnerstag freitag samstag sonntag mo di mi do fr sa so "
    "lundi mardi mercredi jeudi vendredi samedi dimanche "
    "lunes martes miércoles jueves viernes sábado domingo "
    "lunedì martedì mercoledì giovedì venerdì sabato domenica "
    "segunda terça quarta quinta sexta feira "
    "maandag dinsdag woensdag donderdag vrijdag zaterdag zondag "
    "st nd rd th er e o the of at on de del den le el il um uhr om a as las alle ore r 年 月 日"
)

# CST, IST and BST are missing because each names several zones.
_ZONE_HOURS = (
    {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2}
    | {"mez": 1, "mesz": 2, "eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11}
    | {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
)

OPEN_ENDED = _words(
    "ongoing,on-going,on going,present,current,now,to date,open,open-ended,open ended,"
    "indefinite,indefinitely,permanent,never,no end,no end date,until further notice,pending,"
    "tbd,tba,tbc,to be determined,to be announced,to be confirmed,unknown,n/a,na,not applicable,"
    "none,laufend,offen,unbefristet,heute,bis heute,unbekannt,ka,en cours,à définir,indéterminé,"
    "aujourd'hui,en curso,presente,actual,actualidad,indefinido,in corso,em curso,lopend,heden,nvt",
    ",",
)

# What programs and people write in place of nothing.
EMPTY = _words("null nan nat <na> \\n - -- ---") | {""}

BOOLEANS = {
    **dict.fromkeys(_words("true t yes y on 1 1.0 x ✓ ✔ ☑ ja j wahr oui vrai sí sim"), True),
    **dict.fromkeys(_words("verdadero verdadeiro vero waar tak checked"), True),
    **dict.fromkeys(_words("false f no n off 0 0.0 ☐ nein falsch non faux falso não"), False),
    **dict.fromkeys(_words("nee onwaar nej nei nie unchecked"), False),
}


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


_EXCEL_EPOCH = datetime(1899, 12, 30)
_UNIX_EPOCH = datetime(1970, 1, 1)
_FIRST_SHORT_YEAR = 1950
_SENTINEL_SERIALS = frozenset({0, 1, 2, 2958465})
_SENTINEL_YEARS = frozenset({0, 1, 9999})
_SENTINEL_DATES = frozenset(
    {(1899, 12, 30), (1899, 12, 31), (1900, 1, 0), (1900, 1, 1), (1904, 1, 1), (1753, 1, 1)}
    | {(1601, 1, 1), (1000, 1, 1), (2099, 12, 31), (2999, 12, 31), (3000, 1, 1), (4712, 12, 31)}
)

_SERIAL = re.compile(r"(\d{1,7})(?:[.,](\d+))?")
_UNIX_TIME = re.compile(r"1\d{9}(\d{3})?")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:[t ]?(\d\d)(\d\d)(\d\d)(z|[+-]\d{4})?)?")
_TIME = re.compile(
    r"(?:(?<=\d)t|(?<![\d:]))(?P<hour>\d\d?)(?=[:h]\d\d| ?[ap]\.?m\b)"
    r"(?:[:h](?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?(?![\d:])"
    r"(?: ?(?P<half>[ap])\.? ?m\b\.?)?(?: uhr)?"
    rf"(?: ?(?P<zone>{'|'.join(_ZONE_HOURS)})\b)?"
    r"(?: ?(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?(?![\d:])(?: \(.*\))?)?"
)
# Without seconds or ISO's "T", 09:00-11:00 is a span and not a time with an offset.
_TIME_SPAN = re.compile(r"\d\d?:\d\d ?-\d\d?:\d\d")
_PART = re.compile(r"\d+|[^\W\d_]+|[^\s,./'°-]")


def read_datetime(text: str, day_first: bool) -> datetime:
    """Read `plain` text. The result has a zone only if the text has one."""
    if compact := _COMPACT.fullmatch(text):
        text = compact.expand(r"\1-\2-\3 \4:\5:\6\7" if compact[4] else r"\1-\2-\3")
    elif serial := _SERIAL.fullmatch(text):
        return _from_serial(int(serial[1]), float(f"0.{serial[2] or 0}"))
    elif unix := _UNIX_TIME.fullmatch(text):
        elapsed = timedelta(milliseconds=int(text) * (1 if unix[1] else 1000))
        return _UNIX_EPOCH.replace(tzinfo=UTC) + elapsed

    clock = _TIME.search(text)
    if clock:
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
    moment = datetime.combine(_day(text, day_first), _clock_time(clock) if clock else time())
    # Without a time, 1 January 1970 is somebody's birthday.
    if clock and moment.replace(tzinfo=None) == _UNIX_EPOCH:
        raise CellError("sentinel_date")
    return moment


def read_time(text: str) -> time:
    if clock := _TIME.fullmatch(text):
        return _clock_time(clock)
    raise CellError("not_a_time")


def _from_serial(days: int, fraction: float) -> datetime:
    if days in _SENTINEL_SERIALS:
        raise CellError("sentinel_date")
    # A shorter number is likelier a year, or a slip, than a day before 1927.
    if not 10_000 <= days <= 99_999:
        raise CellError("incomplete_date" if 1000 <= days <= 9999 else "not_a_date")
    return _EXCEL_EPOCH + timedelta(days=days, seconds=round(fraction * 86_400))


def _day(text: str, day_first: bool) -> date:
    parts = [part for part in _PART.findall(text) if part not in _DATE_FILLERS]
    numbers = [part for part in parts if part.isdecimal()]
    months = [str(_MONTHS[part]) for part in parts if part in _MONTHS]
    if not parts or len(parts) > 3 or len(months) > 1 or len(numbers + months) < len(parts):
        raise CellError("not_a_date")
    if len(parts) < 3:
        raise CellError("incomplete_date")

    if months:
        month = months[0]
        year, day = numbers if len(numbers[0]) == 4 else reversed(numbers)
    elif len(numbers[0]) == 4 or "年" in text:
        year, month, day = numbers
    elif day_first:
        day, month, year = numbers
    else:
        month, day, year = numbers
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        raise CellError("not_a_date")
    return _checked_date(_full_year(year), int(month), int(day))


def _full_year(year: str) -> int:
    if len(year) == 4:
        return int(year)
    return _FIRST_SHORT_YEAR + (int(year) - _FIRST_SHORT_YEAR) % 100


def _checked_date(year: int, month: int, day: int) -> date:
    readings = {(year, month, day), (year, day, month)}
    if year in _SENTINEL_YEARS or month == day == 0 or readings & _SENTINEL_DATES:
        raise CellError("sentinel_date")
    if year < 1000:  # a slip, such as 0224
        raise CellError("impossible_date")
    try:
        return date(year, month, day)
    except ValueError:
        raise CellError("impossible_date") from None


def _clock_time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    elif clock["half"] == "a":
        raise CellError("impossible_time")
    microsecond = int((clock["fraction"] or "")[:6].ljust(6, "0"))
    try:
        return time(
            hour, int(clock["minute"] or 0), int(clock["second"] or 0), microsecond, _zone(clock)
        )
    except ValueError:
        raise CellError("impossible_time") from None


def _zone(clock: re.Match[str]) -> timezone | None:
    if _TIME_SPAN.fullmatch(clock[0]):
        raise CellError("not_a_time")
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        return timezone(-offset if clock["sign"] == "-" else offset)
    return timezone(timedelta(hours=_ZONE_HOURS[clock["zone"]])) if clock["zone"] else None


@dataclass(frozen=True)
class Convention:
    """Two ways to write a value, which `read` takes as `True` and `False`."""

    read: Callable[[str, bool], object]
    may_differ: re.Pattern[str]
    names: dict[bool, str]
    options: str
    proves_nothing: re.Pattern[str] | None = None


DATE_ORDER = Convention(
    read_datetime,
    may_differ=re.compile(r"^(?!\d{4}-\d\d-)"),
    names={True: "the day first", False: "the month first"},
    options="day_first=True or day_first=False",
    # 24-03-15 may well start with its year.
    proves_nothing=re.compile(r"\d\d-\d\d-\d\d(?!\d)"),
)
DECIMAL_MARK = Convention(
    read_number,
    may_differ=re.compile("[.,]"),
    names={True: "a decimal comma", False: "a decimal point"},
    options='decimal="," or decimal="."',
)


class Evidence:
    """The first rows of a column that speak for each way, or that could be read in both."""

    def __init__(self, convention: Convention) -> None:
        self._convention = convention
        self._proofs: dict[bool, int] = {}
        self._doubt: int | None = None

    def add(self, text: str, row: int) -> None:
        convention = self._convention
        if not convention.may_differ.search(text):
            return
        readings = {}
        for way in (True, False):
            try:
                readings[way] = convention.read(text, way)
            except CellError:
                continue
        if not readings or readings.get(True) == readings.get(False):
            return
        weak = convention.proves_nothing and convention.proves_nothing.match(text)
        if len(readings) == 2 or weak:
            self._doubt = self._doubt or row
        else:
            self._proofs.setdefault(True in readings, row)

    def decide(self, column: str) -> bool:
        """The way that the column is written. `column` names it in an error."""
        names, options = self._convention.names, self._convention.options
        if len(self._proofs) == 2:
            raise TableError(
                f"{column}: data row {self._proofs[True]} has {names[True]}, but data row "
                f"{self._proofs[False]} has {names[False]}. Correct the file, or pass {options} "
                "to flag the rows that do not fit."
            )
        if self._doubt and not self._proofs:
            raise TableError(
                f"{column}: data row {self._doubt} could have {names[True]} or {names[False]}, "
                f"and no other row settles it. Pass {options}."
            )
        return True in self._proofs
