"""Postal addresses: a sure part, grown over the flat, town, region and postcode around it."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from coquina_privacy.detectors.streets import find_postcodes, find_streets, find_units
from coquina_privacy.everyday import EVERYDAY_WORDS, FUNCTION_WORDS
from coquina_privacy.patterns import LazyPattern, Reading, word_set
from coquina_privacy.spans import Span, unite

_SEPARATORS = " \t\r\n,;>"


def parted_from_addresses(text: str, spans: list[Span]) -> list[Span]:
    """Cut a birth date off the start of each address, and a line with a name off its end.

    They are hidden either way, but so they keep their own kinds and placeholders.
    """
    if not any(span.kind == "ADDRESS" for span in spans):
        return spans
    dates = unite([span for span in spans if span.kind == "BIRTH_DATE"])
    names = unite([span for span in spans if span.kind == "PERSON"])
    parted = []
    for start, end, kind in spans:
        if kind == "ADDRESS":
            if (date := _covering(dates, start)) and date.end < end:
                start = end - len(text[date.end : end].lstrip(_SEPARATORS))
            name = _covering(names, end - 1)
            if name and name.start > start and " " in text[name.start : name.end]:
                kept = text[start : name.start].rstrip(_SEPARATORS)
                if "\n" in text[start + len(kept) : name.start]:
                    end = start + len(kept)
        if start < end:
            parted.append(Span(start, end, kind))
    return parted


def _covering(spans: list[Span], position: int) -> Span | None:
    index = bisect_left(spans, (position + 1,)) - 1
    return spans[index] if index >= 0 and position < spans[index].end else None


_WORD = r"[^\W\d_][\w'∆-]{0,30}+"
_NUMBER = r"\d{1,6}+(?:[^\W\d_]{1,2}\d?|[-/]\d{1,4}[A-Za-z]?)?(?![\w%€$@]|[-.,:/]\d)"
_PART = LazyPattern(
    rf"""(?P<gap>[ \t\r,]{{0,6}}(?:\n[ \t>,]{{0,8}})?)
    (?: \#?(?P<number>{_NUMBER})
      | (?P<open>\()?(?P<word>{_WORD})(?(open)\))(?![:@=]|\.\w{{2}}) )""",
    re.VERBOSE,
)
_ABBREVIATIONS = word_set("st rd ave dr blvd ln apt ste str nr no n s e w u ul av th tv mf λ")
_UNITS = word_set("apt apartment suite ste flat unit floor room building box nr")
_DANISH_DOORS = word_set("th tv mf sal")
_PARTICLES = word_set("de del la le les di da do du am an der den im op aan upon sur en na nad")
# Ordinary words that are common in the names of places.
_PLACE_WORDS = word_set("""
    new little white black green hill park lane brook field ford house king spring wood rock stone
    long star bank post
""")
_LINE_END = LazyPattern(r"[ \t\r]{0,4}(?:[\n,?!;)\"]|\.(?!\w)|\Z)")
_NOT_A_PART = LazyPattern(
    r" ?(?:[%€$]|\d{2,4}[ -]\d{3}|\d\d \d\d|\d{3,}[ -]\d\d|(?:usd|eur|euros?|dollars|times|days"
    r"|weeks|months|years|hours|minutes|items|[ap]m|jan\w*|feb\w*|march|april|may|june|july|august"
    r"|sept\w*|october|november|december)\b)",
    re.IGNORECASE,
)
_NUMBERS_BEFORE = LazyPattern(r"(?<![\w$€£#.:/-])(?:\d{1,5} ){1,2}\Z")
_STREET_BEFORE = LazyPattern(
    rf"(?<![\w$€£#.:/-])(?P<first>\d{{1,5}} ){{0,2}}(?P<name>(?:{_WORD}\.? ?){{1,5}})"
    r"(?P<last>\d{1,5}[A-Za-z]?\.?)?[\s,>]{1,12}\Z"
)
_TOWN_BEFORE = LazyPattern(r"(?<![\w'-])[A-Z][a-z]{2,20},? \Z")
_OTHER_LABEL = LazyPattern(r"(?:order|ticket|invoice|error|code|case|since|in) \Z", re.IGNORECASE)

_CUE_WORDS = word_set("""
    address live lives living lived located corner adresse anschrift wohne habite dirección vivo
    indirizzo abito adres woon adress bor street
""")
_ANNOUNCED = LazyPattern(
    r"""\b(?: (?<!ip\ )(?<!mail\ )(?<!mac\ )(?<!web\ )
              (?:address|adresse|anschrift|dirección|indirizzo|adres|adress)
              (?:[^\n\d.:]{0,48}?(?:\ (?:is|to|with|ist|lautet|est|es|è|er|är)\b:?|:))?
            | (?:liv(?:e|es|ed|ing)|located)\ (?:at|on) | wohne\ (?:in\ der|am|im) | habite\ au
            | vivo\ en | abito\ in | woon\ (?:op|aan)(?:\ de)? | bor\ på
        )\s{1,8}(?=\w)""",
    re.VERBOSE,
)
_CORNER = LazyPattern(r"\b(?:the )?corner of (?:[\w.'-]{1,30} ){1,7}?(?:and|&)(?= \w)")
_SECOND_STREET = LazyPattern(r" [\w'-]{1,30}(?: [A-Z][\w'-]{1,30}){0,2}")
_ON_STREET = LazyPattern(
    r"\bon (?!Wall |Main |High |The )((?:[A-Z][\w'-]{1,20} ){1,3}(?:[Ss]treet|Road|Avenue))\b"
)
# With no word for "street", it takes two numbers and a preposition: "to 41 Keskus 7, Tartu".
_BETWEEN_NUMBERS = LazyPattern(
    rf"\d(?:(?<=\bat .)|(?<=\bto .)|(?<=\bis .)|(?<=: .)|(?<=\n.)|(?<=, .))"
    rf"\d{{1,4}} ((?:{_WORD}\.? ){{1,4}})\d{{1,4}}(?![\w%]|[-.:,/]\d)"
)
_BETWEEN_NUMBERS_HINT = LazyPattern(r"99 [Aa]{2}[Aa .]{2,40} 9{1,4}\.?(?:[,\n]| A)")
_MOST_PARTS = 18


def find_addresses(reading: Reading) -> Iterator[Span]:
    is_cued = not _CUE_WORDS.isdisjoint(reading.words)
    if not (reading.has_digit or is_cued):
        return
    text = reading.text
    cores = list(_announced(reading)) if is_cued else []
    if reading.has_digit:
        cores += ((_with_numbers(text, start), end) for start, end in find_streets(reading))
        cores += ((_with_town(text, start), end) for start, end in find_postcodes(reading))
        cores += _units(reading, cores)
        if _BETWEEN_NUMBERS_HINT.regex.search(reading.shape):
            cores += _between_numbers(reading)
    reach = 0
    for start, end in sorted(cores):
        if end >= reach:
            reach = _grown(text, end)
        yield Span(start, before_trailing_words(text, start, max(end, reach)), "ADDRESS")


# A postcode that closes an address, or one with its town; then words on the same line.
_AFTER_POSTCODE = LazyPattern(
    r"""(?: \b[a-z]{1,2}\d[a-z\d]?\ \d[a-z]{2} | (?<=[a-z,]\ )(?!no|at|to)[a-z]{2}\ \d{5}(?:-\d{4})?
          | \b\d{4,5}(?:\ ?[a-z]{2})?\ (?P<town>[^\W\d_]{4,30}) )
    (?P<words>(?:,?\ [^\W\d_]{3,40}){1,6})\Z""",
    re.VERBOSE | re.IGNORECASE,
)


def before_trailing_words(text: str, start: int, end: int) -> int:
    """Where an address ends, if only dictionary words follow its postcode and town."""
    match = _AFTER_POSTCODE.regex.search(text, max(start, end - 120), end)
    if match is None:
        return end
    # Imported late, since they load numpy.
    from coquina_privacy.detectors.word_kinds import is_plain_english, is_plain_german
    from coquina_privacy.tagger.features import key_of

    # In English, a number and a word may as well start a street: "Unit 3, 1200 Harbor View".
    is_plain = is_plain_german if match["town"] else is_plain_english
    words = match["words"].replace(",", "").split()
    return match.start("words") if all(is_plain(key_of(word)) for word in words) else end


def _is_uncased(text: str, position: int) -> bool:
    """Whether the writer uses no capitals here, so that their absence says nothing."""
    return text[max(0, position - 24) : position + 12].islower()


def _is_everyday(word: str) -> bool:
    return word in EVERYDAY_WORDS and word not in _PLACE_WORDS


def _grown(text: str, position: int, *, from_start: bool = False) -> int:
    """Where the address ends, given that it reaches at least to `position`."""
    is_uncased = _is_uncased(text, position)
    sure = before_line = position
    doubtful = 0  # Words without a capital since `sure`.
    previous = text[max(0, position - 8) : position].lower().rpartition(" ")[2]
    on_new_line = False
    for step in range(_MOST_PARTS):
        is_shortened = previous in _ABBREVIATIONS or previous.isdigit()
        dot = is_shortened and _continues_after_dot(text, position, previous)
        part = _PART.regex.match(text, position + dot)
        if part is None or not (part["gap"] or dot or from_start):
            break
        from_start = False
        if "," in part["gap"] or "\n" in part["gap"]:
            if doubtful and not is_uncased:
                break
            sure, doubtful = position, 0
            if "\n" in part["gap"]:
                before_line, on_new_line = sure, True
        if part["number"]:
            is_long = len(part["number"]) >= 4
            if _NOT_A_PART.regex.match(text, part.end()) or (
                doubtful and not (is_long or is_uncased or previous in _UNITS)
            ):
                break
            previous, sure, doubtful = part["number"], part.end(), 0
        else:
            word = part["word"]
            follows_house_number = step == 1 and previous.isdigit() and word.lower() == "the"
            previous = word.lower()
            is_region = len(word) == 2 and _is_region(text, part)
            is_particle = previous in _PARTICLES or previous in _UNITS or follows_house_number
            if _is_everyday(previous.partition("'")[0]) and not (is_region or is_particle):
                break
            # An address joined from a data frame has "nan" for each part that was missing.
            is_part = word[0].isupper() or word == "nan" or (dot and word in _DANISH_DOORS)
            if is_part and (is_uncased or doubtful < 3):
                sure, doubtful = part.end(), 0
            elif (doubtful := doubtful + 1) > 5:
                break
        position = part.end()
    ends_line = _LINE_END.regex.match(text, position) is not None
    if ends_line and (is_uncased or not doubtful):
        return position
    # A line that goes on as a sentence was not part of the address, unless it held a number.
    has_number = any(map(str.isdigit, text[before_line:sure]))
    return before_line if on_new_line and not has_number else sure


def _continues_after_dot(text: str, position: int, previous: str) -> bool:
    if not text.startswith(".", position):
        return False
    following = text[position + 1 : position + 8].lower().lstrip(" ")
    if following.startswith((",", "apt", "suite", "unit", "th", "tv", "sal")):
        return not following.startswith(("the", "tha", "thi"))
    if previous.isdigit():
        return following.startswith("\n") and text[max(0, position - 30) : position].count("\n") > 0
    return previous not in ("st", "rd", "ave", "dr", "ln", "blvd") or following[:1].isdigit()


def _is_region(text: str, part: re.Match[str]) -> bool:
    """Whether two letters, which may spell a word, stand where a state's code does."""
    following = text[part.end() : part.end() + 8]
    if part["word"].isupper() and "," in part["gap"]:
        return True
    has_postcode = following.strip()[:5].isdigit() and len(following.strip()) > 4
    return (has_postcode and bool(part["gap"].strip())) or (
        "\n" in part["gap"] and following.startswith("\n")
    )


def _with_numbers(text: str, start: int) -> int:
    match = _NUMBERS_BEFORE.regex.search(text, max(0, start - 12), start)
    if match is None or _OTHER_LABEL.precedes(text, match.start(), within=10):
        return start
    return match.start()


def _with_town(text: str, start: int) -> int:
    if text[start].isdigit():
        return _with_street(text, start)
    town = _TOWN_BEFORE.regex.search(text, max(0, start - 24), start)
    is_town = town and town[0].lower().strip(", ") not in EVERYDAY_WORDS | {"postcode", "zip"}
    return town.start() if town and is_town else start


def _with_street(text: str, start: int) -> int:
    """Reach back from a flat or a postcode over a line that has a name and a number."""
    match = _STREET_BEFORE.regex.search(text, max(0, start - 90), start)
    if match is None:
        return start
    words = match["name"].split()
    is_plain = [_is_everyday(word.lower()) and word.lower() not in _PARTICLES for word in words]
    if match["first"] and not any(is_plain):
        return match.start()
    skipped = len(words) - is_plain[::-1].index(True) if any(is_plain) else 0
    if not match["name"].islower():
        skipped = next((i for i in range(skipped, len(words)) if words[i][0].isupper()), len(words))
    if skipped == len(words) or not match["last"]:
        return start
    return match.start("name") + sum(len(word) + 1 for word in words[:skipped])


def _units(reading: Reading, cores: list[tuple[int, int]]) -> list[tuple[int, int]]:
    starts = {start for start, _ in cores}
    found = []
    for start, end, is_sure in find_units(reading):
        if is_sure:
            found.append((_with_street(reading.text, start), end))
        elif not starts.isdisjoint(range(end, end + 24)):
            found.append((start, end))
    return found


def _between_numbers(reading: Reading) -> Iterator[tuple[int, int]]:
    text = reading.text
    for match in _BETWEEN_NUMBERS.regex.finditer(text):
        words = match[1].lower().split()
        is_proper = match[1][0].isupper() or _is_uncased(text, match.end())
        if is_proper and not any(_is_everyday(word) and word not in _PARTICLES for word in words):
            tail = text[match.end() : _grown(text, match.end())]
            if sum(map(str.isalpha, tail)) > 3 and not any(map(str.isdigit, match[1])):
                yield match.span()


def _announced(reading: Reading) -> Iterator[tuple[int, int]]:
    text, lower = reading.text, reading.lower
    if reading.has_digit:
        for cue in _ANNOUNCED.regex.finditer(lower):
            end = _grown(text, cue.end(), from_start=True)
            words = text[cue.end() : end].split()
            has_name = any(len(word) > 2 and word.strip(",").isalpha() for word in words)
            if has_name and any(word[0].isdigit() for word in words):
                yield cue.end(), end
    if "corner" in reading.words:
        for corner in _CORNER.regex.finditer(lower):
            first = text[corner.start() : corner.end()].partition(" of ")[2]
            is_named = not first.islower() or any(map(str.isdigit, first))
            if is_named and first.partition(" ")[0] not in FUNCTION_WORDS - {"via"}:
                second = _SECOND_STREET.regex.match(text, corner.end())
                yield corner.start(), second.end() if second else corner.end()
    if "street" in reading.words and " on " in text:
        yield from (match.span(1) for match in _ON_STREET.regex.finditer(text))


# Without the words that lead up to an address, since no space divides them from it.
_HAN = r"(?:(?![到至在是为為往址于於])[\u3400-\u9fff々ヶケノ])"
_HANGUL = r"[\uac00-\ud7a3]"
_HOUSE = r"\d{1,5}+(?:[巷弄]\d{1,4}){0,2}[号號]|\d{1,3}+(?:丁目|番地|[-ー]\d{1,3}+(?![\d./]))"
_WITHIN = (
    r"(?:[-ー, ]{0,2}\d{1,4}+(?:番地?|[号號]室?|[楼樓栋棟幢室层層階동호층]|单元)|[-ー]?\d{1,4})"
)
_CHINESE_OR_JAPANESE = LazyPattern(
    rf"(?:〒?\d{{3}}-\d{{4}}\s?)?(?<!{_HAN})(?P<place>{_HAN}{{4,40}}+)(?:{_HOUSE}){_WITHIN}{{0,6}}"
)
_REGION_THEN_STREET = LazyPattern(r".[市区區县縣郡镇鎮].")
_KOREAN_REGION = rf"{_HANGUL}{{2,8}}+(?<=[도시구군읍면]) "
_KOREAN_STREET = rf"{_HANGUL}{{2,9}}+(?<=[로길]) ?\d{{1,4}}+(?:번?길 ?\d{{1,4}}+)?"
_KOREAN = LazyPattern(
    rf"(?<!{_HANGUL})(?:{_KOREAN_REGION}){{1,4}}{_KOREAN_STREET}"
    rf"(?![.,]?\d|[원개번회시분일월년명%]){_WITHIN}{{0,6}}"
)


_EAST_ASIAN = LazyPattern(r"[\u3005-\ud7a3]")


def find_east_asian_addresses(text: str) -> Iterator[Span]:
    if not _EAST_ASIAN.regex.search(text):
        return
    for match in _CHINESE_OR_JAPANESE.regex.finditer(text):
        # "3号" is also the third of the month.
        if _REGION_THEN_STREET.regex.search(match["place"]) and not match["place"].endswith("月"):
            yield Span(*match.span(), "ADDRESS")
    yield from (Span(*match.span(), "ADDRESS") for match in _KOREAN.regex.finditer(text))
