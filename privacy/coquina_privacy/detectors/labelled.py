"""Values that running text announces: "my customer number is 48213", "born on 3 May 1990"."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from functools import cache
from typing import NamedTuple

from coquina_privacy.dates import DATE
from coquina_privacy.detectors import cues
from coquina_privacy.detectors.cues import Reading
from coquina_privacy.detectors.secrets import looks_secret, peek, read_key, read_password, token_at
from coquina_privacy.detectors.streets import read_postcode
from coquina_privacy.patterns import LazyPattern, any_of
from coquina_privacy.spans import Span

# Takes the text and the label's offsets, and gives the value's.
Reader = Callable[[str, int, int], tuple[int, int] | None]

_LINK = any_of("""
    number numbers num no nr nummer nummeret numéro número numero id code kode is was are reads s
    it its should be to on the as of now new my in ist lautet war am den est le es el è il er är
    op de n° nº номер
""")
_LINKS = LazyPattern(
    rf"(?:[\s:=#\"'()*,：号码是为は-]|\.(?!\s+[A-Z][a-z])|(?i:{_LINK})(?![^\W_])){{0,16}}+"
)
# Words may stand between a clear label and its value, unless they announce something else.
_ASIDE = LazyPattern(
    r"(?:(?!error|order|ticket|invoice|case|status|ref|phone|call|fee|\bcode|fehler|erreur)"
    r"[^\d.!?;\n]){0,48}?(?<![^\W_])(?=[a-z]{0,6}-?\d|(?-i:[A-Z]{2}\ \d))",
    re.IGNORECASE,
)
_PIECE = r"(?=[A-Za-z]{0,9}\d)[A-Za-z0-9]{1,34}+"
_IDENTIFIER = LazyPattern(
    rf"""(?:[A-Za-z]{{1,5}}[-/_]){{0,2}}(?:[A-Za-z]{{2}}\ (?=\d\d\ )|[A-Z]{{1,3}}\ )?{_PIECE}
    (?: [-/][A-Za-z0-9]{{1,12}}+ | \.{_PIECE}
      | (?<!\d{{7}})\ (?=\d\d|[A-Z]\d){_PIECE}(?![.,:]\d\d\b) ){{0,8}}
    (?:\ [A-D](?![\w']|\ [a-z]))?""",
    re.VERBOSE,
)
_AMOUNT_OR_DATE = LazyPattern(
    r"\d{1,3}(?:[., ]\d{3})*[.,]\d\d(?![-.\d])|\d{1,3}(?:,\d{3})+|\d+\.\d\d?(?![-.\d])"
    r"|(?:19|20)\d\d[-/.]\d\d?[-/.]\d\d?(?![-.]?\d)|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d(?![-.]?\d)"
    r"|(?:19|20)\d\d[-/](?:19|20)\d\d(?![-.]?\d)|0x"
)
_UNIT = LazyPattern(
    r" ?(?:[$€£¥₹%]|(?:usd|eur|euros?|dollars|pounds|gbp|chf|sek|nok|dkk|inr|kr|times|days|ms"
    r"|points|digits|characters|errors?)\b)",
    re.IGNORECASE,
)
_CODE = LazyPattern(r"(?:\d{3}[ -]\d{3}|\d{4}[ -]\d{4}|\d(?: \d){3,5}|\d{3,10})(?![\w]|[-.,:/]\d)")
_CODE_ASIDE = LazyPattern(r"2?(?: [^\W\d_]{1,12}){1,6}? (?:is|was|ist|lautet|est|es|è|to|:) ?:? ?")
_LISTED_CODE = (
    r"(?=[a-z-]{0,12}\d)(?:\d{4} \d{4}|[a-z0-9]{4,16}+(?:-[a-z0-9]{4,8}){1,5}|[a-z0-9]{8,16})"
)
_CODE_LIST = LazyPattern(
    rf"{_LISTED_CODE}\b(?:(?:[\s,;]{{1,6}}| and ){_LISTED_CODE}\b){{0,19}}", re.IGNORECASE
)
# From a label in a question to where its answer starts, past the time and the speaker's name.
_UP_TO_ANSWER = LazyPattern(
    r"(?:[^\n\d?]{0,60}\?[^\n\d]{0,20}|[^\n\d?]{0,40}please[.!]?)\s{1,4}+(?<=\n)"
    r"(?:[\[(]?\d\d?:\d\d[^\n\])]{0,8}[\])] ?)?"
    r"(?!(?i:error|status|code|amount|total|order|ticket|invoice|ref|date|sent))"
    r"(?:[^\n:]{1,30}: ?)?"
    r"(?:(?i:sure|yes|yeah|yep|ok|okay|of course)[,.!]? )?"
)
_YEAR = LazyPattern(r"(?:19|20)\d\d")
_DATE_ASIDE = LazyPattern(r"[^\d.!?;\n]{0,48}")
_UP_TO_LABEL = LazyPattern(r"[ (]{0,3}(?:(?:is|as) (?:my|his|her|the) |in [^\W\d_]{2,20} )?")


def _after_links(text: str, position: int) -> int:
    links = _LINKS.regex.match(text, position)
    return links.end() if links else position


def _identifier_at(text: str, start: int, fewest_digits: int) -> tuple[int, int] | None:
    match = _IDENTIFIER.regex.match(text, start)
    if match is None or sum(map(str.isdigit, match[0])) < fewest_digits:
        return None
    is_amount = text[start - 1] in "$€£¥₹" or _UNIT.regex.match(text, match.end())
    is_other = is_amount or _AMOUNT_OR_DATE.regex.match(text, start, start + 40)
    return None if is_other or _YEAR.regex.fullmatch(match[0]) else match.span()


def _read_identifier(text: str, start: int, end: int) -> tuple[int, int] | None:
    if found := _identifier_at(text, _after_links(text, end), 3):
        return found
    aside = _ASIDE.regex.match(text, end)
    return _identifier_at(text, aside.end(), 6) if aside else None


def _read_adjacent(text: str, start: int, end: int) -> tuple[int, int] | None:
    found = _identifier_at(text, _after_links(text, end), 5 if "#" in text[end : end + 2] else 6)
    return None if found and text.endswith("000", *found) else found


def _read_adjacent_id(text: str, start: int, end: int) -> tuple[int, int] | None:
    return _read_adjacent(text, start, end) if text[start:end].isupper() else None


def _read_code(text: str, start: int, end: int) -> tuple[int, int] | None:
    code = _CODE.regex.match(text, _after_links(text, end + text.startswith("2 ", end)))
    if code is None and (aside := _CODE_ASIDE.regex.match(text, end)):
        is_other = any(word in aside[0] for word in ("error", "code", "status", "fee", "limit"))
        code = None if is_other else _CODE.regex.match(text, aside.end())
    if code is None or _UNIT.regex.match(text, code.end()):
        return None
    is_year = text.endswith(" in ", 0, code.start()) and _YEAR.regex.fullmatch(code[0])
    return None if is_year else code.span()


def _read_long_code(text: str, start: int, end: int) -> tuple[int, int] | None:
    found = _read_code(text, start, end)
    return found if found and found[1] - found[0] >= 6 else None


def _read_code_list(text: str, start: int, end: int) -> tuple[int, int] | None:
    codes = _CODE_LIST.regex.match(text, _after_links(text, end))
    return codes.span() if codes else None


def _read_birth_date(text: str, start: int, end: int) -> tuple[int, int] | None:
    position = _after_links(text, end)
    if match := DATE.regex.match(text, position):
        return match.span()
    # Further away, only a date long past is likelier to be the birth than the complaint.
    aside = _DATE_ASIDE.regex.match(text, position)
    match = DATE.regex.search(text, position, position + 90)
    if match and aside and match.start() <= aside.end() and _is_long_past(match[0]):
        return match.span()
    for match in DATE.regex.finditer(text, max(0, start - 50), start):
        if _UP_TO_LABEL.regex.fullmatch(text, match.end(), start) and _is_long_past(match[0]):
            return match.span()
    return None


def _is_long_past(written: str) -> bool:
    if year := _YEAR.regex.search(written):
        return int(year[0]) < date.today().year - 5
    return written[-2:].isdigit() and int(written[-2:]) > 31


def _read_postcode(text: str, start: int, end: int) -> tuple[int, int] | None:
    return read_postcode(text, _after_links(text, end))


class _Label(NamedTuple):
    phrase: str
    words: frozenset[str]
    kind: str
    read: Reader


# Of two that find the same value, the earlier names its kind.
_READERS: tuple[tuple[tuple[str, ...], str, Reader], ...] = (
    (cues.PASSWORD, "SECRET", read_password),
    ((*cues.KEY, "key"), "SECRET", read_key),
    (cues.CODE, "SECRET", _read_code),
    (cues.CODE_LIST, "SECRET", _read_code_list),
    (cues.CODE_IF_LONG, "SECRET", _read_long_code),
    (cues.BIRTH_DATE, "BIRTH_DATE", _read_birth_date),
    (cues.POSTCODE, "ADDRESS", _read_postcode),
    (cues.ACCOUNT, "ACCOUNT", _read_identifier),
    (cues.NATIONAL_ID, "NATIONAL_ID", _read_identifier),
    (cues.CARD, "CARD", _read_identifier),
    (cues.ACCOUNT_IF_ADJACENT, "ACCOUNT", _read_adjacent),
    (cues.NATIONAL_ID_IF_ADJACENT, "NATIONAL_ID", _read_adjacent_id),
)
_LABELS = [
    _Label(phrase, frozenset(phrase.split()), kind, read)
    for phrases, kind, read in _READERS
    for phrase in phrases
]
_UNSPACED = [index for index, label in enumerate(_LABELS) if label.phrase >= "\u3040"]
_BY_LONGEST_WORD: dict[str, list[int]] = {}
for _index, _label in enumerate(_LABELS):
    _BY_LONGEST_WORD.setdefault(max(_label.phrase.split(), key=len), []).append(_index)
_TRIGGERS = frozenset(_BY_LONGEST_WORD)


@cache  # Bounded by the table of labels.
def _label_pattern(phrase: str) -> re.Pattern[str]:
    if phrase >= "\u3040":
        return re.compile(phrase)
    first, *rest = phrase.split()
    # The look-behind comes second, because a pattern that starts with letters is found faster.
    start = rf"{first}(?<![a-zà-öø-ÿа-я]{first})"
    return re.compile(r"[\s_.'/°-]{1,3}".join((start, *rest)) + r"(?![a-zà-öø-ÿа-я])")


def _read_answer(text: str, label: re.Match[str], read: Reader) -> tuple[int, int] | None:
    """In a transcript, one speaker names the value and the next one gives it."""
    if not (question := _UP_TO_ANSWER.regex.match(text, label.end())):
        return None
    if read is not read_password:
        return read(text, label.start(), question.end())
    start = _after_links(text, question.end())
    return token_at(text, start) if looks_secret(peek(text, start)) else None


def find_labelled(reading: Reading) -> Iterator[Span]:
    text, words = reading.text, reading.words
    present = [
        index
        for word in _TRIGGERS & words
        for index in _BY_LONGEST_WORD[word]
        if _LABELS[index].words <= words
    ]
    if not text.isascii():
        present += (index for index in _UNSPACED if _LABELS[index].phrase in text)
    for index in sorted(present):
        phrase, _, kind, read = _LABELS[index]
        if not reading.has_digit and read not in (read_password, read_key):
            continue
        position = 0
        while label := _label_pattern(phrase).search(reading.lower, position):
            position = label.end()
            if found := read(text, *label.span()) or _read_answer(text, label, read):
                position = max(position, found[1])
                yield Span(*found, kind)
