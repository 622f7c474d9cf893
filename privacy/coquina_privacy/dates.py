"""Dates, as people write them in several languages."""

import re
from collections.abc import Iterator, Mapping
from itertools import permutations

from coquina_privacy.patterns import YEAR, LazyPattern, any_of
from coquina_privacy.spans import Span

Day = tuple[int, int, int]  # Year, month and day.

_MONTH_NAMES = (
    "january jan januar jänner janvier janv enero ene gennaio gen januari janeiro stycznia января",
    "february feb februar février fevrier févr febrero febbraio februari fevereiro lutego февраля",
    "march mar märz maerz mär mars marzo maart mrt marts março marca марта",
    "april apr avril avr abril abr aprile kwietnia апреля",
    "may mai mayo maggio mei maj maio maja мая",
    "june jun juni juin junio giugno junho czerwca июня",
    "july jul juli juillet juil julio luglio julho lipca июля",
    "august aug août aout agosto augustus augusti sierpnia августа",
    "september sep sept septembre septiembre settembre setembro września сентября",
    "october oct oktober okt octobre octubre ottobre outubro października октября",
    "november nov novembre noviembre novembro listopada ноября",
    "december dec dezember dez décembre déc diciembre dic dicembre desember dezembro grudnia "
    "декабря",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth"
)
_MONTH = rf"{any_of(_MONTHS)}(?![^\W\d_])"
_DAY = (
    r"(?:[0-3]?\d(?!\d)(?:st|nd|rd|th|er|e|º|°)?"
    rf"|(?:(?:twenty|thirty)[ -])?{any_of(_ORDINALS)})"
)
_SPOKEN_YEAR = (
    r"nineteen[ -](?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    r"(?:[ -](?:one|two|three|four|five|six|seven|eight|nine)\b)?"
)
_GAP = r"[ ,./-]{0,3}(?:(?:of|de|del|the)[ ])?"
DATE = LazyPattern(
    rf"""(?<![a-z0-9])(?:
          {YEAR}\ ?[-/.\ 年년]\ ?\d\d?\ ?[-/.\ 月월]\ ?\d\d?[日일]?
        | \d\d?(?:\ ?[-/.]\ ?|\ )\d\d?(?:\ ?[-/.]\ ?|\ )(?:{YEAR}|\d\d)
        | {YEAR}[-/\ ]{_MONTH}[-/\ ]{_DAY}
        | {_DAY}{_GAP}{_MONTH}(?:{_GAP}(?:{YEAR}|{_SPOKEN_YEAR}|'?\d\d(?![:\d])))?
        | {_MONTH}{_GAP}{_DAY}(?:{_GAP}(?:{YEAR}|{_SPOKEN_YEAR}|'\d\d))?
        | {_MONTH}{_GAP}(?:{YEAR}|'\d\d)
        | {YEAR}[01]\d[0-3]\d | [0-3]\d[0-3]\d(?:{YEAR}|\d\d)
    )(?!\d)""",
    re.VERBOSE | re.IGNORECASE,
)
_PART = LazyPattern(r"[0-9]+|[^\W\d_]+")


def _readings(written: str) -> Iterator[Day]:
    """The days that a written date may mean. Years have two digits, and -1 is a missing one."""
    parts: list[str] = _PART.regex.findall(written.lower())
    numbers = [part for part in parts if part.isdecimal()]
    months = [_MONTHS[part] for part in parts if part in _MONTHS]
    if len(numbers) == 1 and len(run := numbers[0]) == 8:
        yield int(run[2:4]), int(run[4:6]), int(run[6:])
        numbers = [run[:2], run[2:4], run[4:]]
    values = [int(number) for number in numbers]
    if months and len(values) == 1:
        yield -1, months[0], values[0]
    elif months and len(values) == 2:
        yield from ((year % 100, months[0], day) for year, day in permutations(values))
    elif len(values) == 3:
        first, second, third = values
        if first > 31:
            yield first % 100, second, third
        else:
            yield from ((third % 100, second, first), (third % 100, first, second))


def spellings_to_watch(value: str) -> list[Day]:
    """What other spellings of this date read as; nothing if the value is not a whole date."""
    if len(value) > 40 or value.isdecimal() or not any(map(str.isdecimal, value)):
        return []
    if not DATE.regex.fullmatch(value):
        return []
    days = list(_readings(value))
    return days + [(-1, month, day) for _, month, day in days]


def find_days(text: str, kinds: Mapping[Day, str]) -> Iterator[Span]:
    """Where the text spells one of these days."""
    for match in DATE.regex.finditer(text):
        if kind := next((kinds[day] for day in _readings(match[0]) if day in kinds), None):
            yield Span(*match.span(), kind)
