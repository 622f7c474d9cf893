"""Dates and times as people and spreadsheets write them."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone

from coquina.tables.typed.record import CellError
from coquina.tables.typed.words import DATE_FILLERS, MONTHS, ZONE_HOURS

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
    rf"(?: ?(?P<zone>{'|'.join(ZONE_HOURS)})\b)?"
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
    parts = [part for part in _PART.findall(text) if part not in DATE_FILLERS]
    numbers = [part for part in parts if part.isdecimal()]
    months = [str(MONTHS[part]) for part in parts if part in MONTHS]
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
    return timezone(timedelta(hours=ZONE_HOURS[clock["zone"]])) if clock["zone"] else None
