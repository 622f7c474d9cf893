"""Values that a line break cuts in two, as mail programs and narrow forms do.

Two lines may as well hold two numbers, so a break is closed only where neither side is whole.
"""

import re
from collections.abc import Iterator

from coquina_privacy.detectors.identifiers import find_emails
from coquina_privacy.detectors.numbers import (
    find_cards_and_phones,
    find_national_ids,
    is_card_number,
    is_phone_talk,
)
from coquina_privacy.everyday import EVERYDAY_WORDS, FUNCTION_WORDS
from coquina_privacy.patterns import LazyPattern, Reading
from coquina_privacy.rewriting import Edit, Rewritten
from coquina_privacy.spans import Span

# Raw mail marks a break of its own with "=".
_BREAK = LazyPattern(r"(?:=|[ \t]{0,2})\r?\n[ \t]{0,8}")
_BEFORE_DIGIT = LazyPattern(r"\n[ \t]{0,8}[(-]?[0-9]")
# Read backwards from the break.
_HEAD = LazyPattern(r"[-.)/]?\d(?:[ ().-]{0,2}\d){0,22}(?:\(?\+)?\(?")
_TAIL = LazyPattern(r"[(-]?\d++(?:(?:[ .-]|\) ?)\d++){0,7}")
# A date, a time, an amount, the point of a list, or a count.
_OWN_START = LazyPattern(
    r"\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d|(?:19|20)\d\d[-/.]\d\d?[-/.]\d|\d\d?[:/]\d\d"
    r"|\d+[.,]\d\d(?![.\d])|\d\d?[.)] [^\W\d]|\d+(?:st|nd|rd|th|x)\b"
    r"|\d+ ?(?:[$€£%]|(?:usd|eur|euros?|dollars|pounds|gbp|kr|zł|[ap]m|x|items?|pieces|pcs|units"
    r"|times|days|weeks|months|years|hours|minutes|stück|tage|jours|días|giorni|dagen|dni|dias)\b)",
    re.IGNORECASE,
)
_NEXT_WORD = LazyPattern(r" ([^\W\d_]+)")
_LINE_END = LazyPattern(r"[ \t\r]*(?:\n|\Z)")
_OTHER_FIELD = LazyPattern(r"[^\W\d][\w ]{0,24}:(?: |\r?\n|\Z)|[-*•|#] ")
_WORD_END = LazyPattern(r"\S{0,200}")
_VERBS = frozenset(("lautet", "é", "jest", "это", "era", "var"))
_REST_OF_KEY = LazyPattern(
    r"=?\r?\n(?=[\w+/.-]{0,40}\d)(?=[\w+/.-]{0,40}[A-Za-z])"
    r"[\w+/-]{6,}+(?:\.[\w+/-]++)*+={0,2}+(?![:@=\w\"'])",
    re.ASCII,
)
_SHORTEST_KEY = 16
_FULL_LINE = 50
_REACH = 160
_LONGEST_PHONE = 14


def unwrapped_after(text: str, start: int, end: int) -> Rewritten | None:
    """The text from a label on, with its wrapped lines joined. None if there are none."""
    if text.find("\n", end, end + _REACH // 2) < 0:
        return None
    edits: list[Edit] = []
    for gap in _BREAK.regex.finditer(text, end, end + _REACH):
        if not _goes_on(text, gap, is_after_label=gap.start() - end < 3):
            break
        edits.append((gap.start() - start, gap.end() - start, _joint(text, gap)))
    if not edits:
        return None
    # To the end of a word, so that no value is cut.
    stop = _WORD_END.regex.match(text, end + _REACH)
    return Rewritten(text[start : stop.end() if stop else end + _REACH], edits)


def _goes_on(text: str, gap: re.Match[str], *, is_after_label: bool) -> bool:
    """Whether the next line carries on the sentence, or the value, that this one breaks off."""
    start, end = gap.span()
    last, first = text[start - 1], text[end : end + 1]
    if not first.strip() or last in ".!?|" or _OTHER_FIELD.regex.match(text, end):
        return False
    if gap[0][0] == "=":
        return True
    if first.isdigit() and (head := _head(text, start)):
        return _continues_number(text, start, head, end)
    word = text[max(0, start - 12) : start].rpartition(" ")[2].lower()
    is_unfinished = is_after_label or last == "-" or word in FUNCTION_WORDS or word in _VERBS
    return is_unfinished or first.islower() or (first.isdigit() and word not in EVERYDAY_WORDS)


def _joint(text: str, gap: re.Match[str]) -> str:
    is_cut = gap[0][0] == "=" or text[gap.end()] == "-"
    if text[gap.start() - 1] in "-/." and text[gap.start() - 2 : gap.start() - 1] != " ":
        return ""
    return "" if is_cut else " "


def _head(text: str, end: int) -> str:
    """The number that ends at `end`."""
    head = _HEAD.regex.match(text[max(0, end - 48) : end][::-1])
    return head[0][::-1] if head else ""


def _continues_number(text: str, start: int, head: str, end: int) -> bool:
    """Whether the digits after a break belong to a number whose length is not known."""
    tail = _TAIL.regex.match(text, end)
    if tail is None or _OWN_START.regex.match(text, end):
        return False
    last, first = len(_groups(head)[-1]), len(_groups(tail[0])[0])
    if head[-1] in "-/" or (last == first <= 4 and not _is_count(text, tail)):
        return True
    if last > 6 or first < 2 or _is_count(text, tail):
        return False
    is_full = start >= _FULL_LINE and text.find("\n", start - _FULL_LINE, start) < 0
    return is_full or last < 5 or not _LINE_END.regex.match(text, tail.end())


def _is_count(text: str, tail: re.Match[str]) -> bool:
    """Whether a short number starts a phrase of its own, as in "12 parcels"."""
    word = _NEXT_WORD.regex.match(text, tail.end())
    return len(tail[0]) < 4 and word is not None and word[1].lower() not in FUNCTION_WORDS


def _groups(number: str) -> list[str]:
    return re.findall(r"\d+", number)


def with_wrapped_keys(text: str, spans: list[Span]) -> Iterator[Span]:
    """The long secrets among the spans, each with the lines on which it goes on."""
    reach = 0
    for start, end, kind in sorted(span for span in spans if span.kind == "SECRET"):
        if end > reach and end - start >= _SHORTEST_KEY:
            reach = end
            while rest := _REST_OF_KEY.regex.match(text, reach):
                reach = rest.end()
            if reach > end:
                yield Span(start, reach, kind)


def find_wrapped(text: str) -> Iterator[Span]:
    """Phones, cards, ids and email addresses that have no label."""
    for hint in _BEFORE_DIGIT.regex.finditer(text):
        gap = _break_at(text, hint.start())
        if head := _head(text, gap.start()):
            yield from _number(text, gap, head)
    for hint in _IN_EMAIL.regex.finditer(text) if "@" in text else ():
        if (
            hint[1]
            or "@" in text[max(0, hint.start() - 60) : hint.start()].rstrip().rpartition(" ")[2]
        ):
            yield from _email(text, _break_at(text, hint.start()))


def _break_at(text: str, newline: int) -> re.Match[str]:
    gaps = _BREAK.regex.finditer(text, max(0, newline - 3), newline + 9)
    return next(gap for gap in gaps if gap.end() > newline)


def _number(text: str, gap: re.Match[str], head: str) -> Iterator[Span]:
    tail = _TAIL.regex.match(text, gap.end())
    if tail is None:
        return
    start = gap.start() - len(head)
    before = "".join(_groups(head))
    # The tail may run on into an expiry date or another number.
    for group in re.finditer(r"\d+", tail[0]):
        if is_card_number(before + "".join(_groups(tail[0][: group.end()]))):
            is_column = text[start - 1 : start] in "\n" and len(before) < 5
            if not is_column and not is_card_number(before):
                yield Span(start, tail.start() + group.end(), "CARD")
                return
    after = "".join(_groups(tail[0]))
    if _OWN_START.regex.match(text, tail.start()) or _OWN_START.regex.match(text, start):
        return
    offset = max(0, start - 48)
    edit = gap.start() - offset, gap.end() - offset, _joint(text, gap)
    joined = Rewritten(text[offset : tail.end() + 12], [edit])
    spans = list(find_national_ids(Reading(joined.text))) if not edit[2] else []
    if _are_halves_of_phone(text, start, head, before, after) and not (
        _is_count(text, tail) and len(before) > 8
    ):
        spans += find_cards_and_phones(joined.text)
    for first, last, kind in joined.to_original(spans):
        if first + offset < gap.start() and last + offset > gap.end():
            yield Span(first + offset, last + offset, kind)
            return


def _are_halves_of_phone(text: str, start: int, head: str, before: str, after: str) -> bool:
    is_international = "+" in head or before.startswith("00")
    digits = before.removeprefix("00")
    # Denmark and Norway have numbers of eight digits.
    whole = 11 if is_international and digits[:2] not in ("45", "47") else 10
    if len(digits) >= whole or not 7 <= len(digits + after) <= _LONGEST_PHONE or len(after) < 2:
        return False
    if after[0] == "0" and len(after) >= 9 and not is_international:
        return False
    if is_international or head[0] == "(" or is_phone_talk(text, start):
        return True
    is_alone = text[start - 1 : start] in "\n"  # As in a column of numbers.
    is_grouped = not head.isdigit() and len(before + after) >= 9
    if before[0] == "0":
        return len(before + after) in (10, 11, 12) and not (is_alone and len(before) == len(after))
    return is_grouped and not is_alone and len(before + after) <= 10


_IN_EMAIL = LazyPattern(
    r"\n(?:(?<=\S\n)|(?<=\S\r\n)|(?<=\S \n))[ \t]{0,8}(?:([\w.+-]{0,60}+@)|[\w.-])"
)
_LAST_WORD = LazyPattern(r"[\w.+@-]{1,80}")
_FIRST_WORD = LazyPattern(r"[\w.+@-]{0,80}\w")
_TOP_LEVEL = LazyPattern(
    r"\.(?:com|org|net|edu|gov|info|eu|uk|ie|de|at|ch|fr|be|es|it|nl|pl|pt|br|se|dk|no|fi|tr|ru|io"
    r"|example)\Z"
)


def _email(text: str, gap: re.Match[str]) -> Iterator[Span]:
    start, end = gap.span()
    backwards = _LAST_WORD.regex.match(text[max(0, start - 80) : start][::-1])
    following = _FIRST_WORD.regex.match(text, end)
    if backwards is None or following is None:
        return
    head, tail = backwards[0][::-1], following[0]
    if ("@" in head) == ("@" in tail):
        return
    if gap[0][0] == "=":
        is_cut = True
    elif "@" in head:
        is_whole = _TOP_LEVEL.regex.search(head.rstrip(".").lower()) is not None
        is_cut = bool(_TOP_LEVEL.regex.search(head + tail)) and (not is_whole or tail[0] == ".")
    else:
        # A full stop after a word may end a sentence, and the next line hold a whole address.
        word = head[:-1].lower()
        is_open = head[-1] in "-_+" or tail[0] in "@._"
        is_dotted = "." in head[1:] and _is_mailbox(text, start - len(head), word)
        is_cut = head[0].isalnum() and (is_open or is_dotted)
    if is_cut:
        for first, last, kind in find_emails(head + tail):
            if first < len(head) < last:
                yield Span(start - len(head) + first, end + last - len(head), kind)


_MAIL_TALK = LazyPattern(
    r"(?:mail|adres|address|correo|courriel|почта|posta|\bto|\bat|\ban)[^\n.]{0,12}\Z", re.I
)


def _is_mailbox(text: str, start: int, word: str) -> bool:
    return word not in EVERYDAY_WORDS and _MAIL_TALK.precedes(text, start, within=24)
