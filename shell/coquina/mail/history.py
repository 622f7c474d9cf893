"""Where a message ends and the history that it quotes begins."""

import re
from typing import NamedTuple

from coquina.mail import phrases as p
from coquina.mail.lines import Line

_I = re.IGNORECASE
_HEADER = re.compile(
    rf"\*{{0,2}}(?:(?P<sender>{p.FROM})|(?P<sent>{p.SENT})|(?P<date>{p.DATE})|(?P<to>{p.TO})"
    rf"|(?P<copy>{p.COPY})|(?P<subject>{p.SUBJECT})|(?P<other>{p.OTHER_HEADER}))"
    r"\s{0,2}:\*{0,2}",
    _I,
)
_MARKER = re.compile(
    rf"[-_=*]{{2,}}+\s?(?:(?:{p.ORIGINAL})\s?[-_=*]{{2,}}+$"
    rf"|(?P<forward>(?:{p.FORWARDED})(?:\s?[-_=*]{{2}}| from )|forwarded by .*[\d/]))"
    rf"|(?P<apple>{p.FORWARDED})\s?:$|##-.{{5,150}}-##$"
    rf"|[-—_=#*\[<]++.{{0,70}}(?:{p.ABOVE_THIS_LINE}).{{0,60}}$"
    rf"|(?:please )?(?:(?:type|write) your )?reply above this line\W*$",
    _I,
)
_WROTE = re.compile(rf"(?<!\w)(?:{p.WROTE})(?!\w)")
_OPENS = re.compile(rf"[-\s]*+(?:(?:{p.ON})\s|(?:\w{{1,12}}\.?,? )?\d)")
_ON = re.compile(rf"^(?:{p.ON})\s")
_DATED = re.compile(rf"(?:{p.ON})\s.{{0,20}}\d|.{{0,200}}\b20\d\d\b|>.")
_NAME_WROTE = re.compile(rf"(?:[^\Wa-z]\S* ){{1,4}}(?:{p.WROTE}) ?:?$")
_ADDRESS = re.compile(r"\w@\w")
_TIME = re.compile(r"\d:\d\d|\b(?:kl|klo)\.? \d|\dh\d\d")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b|\d[./]\d\d?[./]\d\d")
_STAMP = re.compile(r"\d[./]\d\d?[./]\d{2,4} \d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?(?: [A-Z]{2,4})?$")
_PREFIX = re.compile(rf"(?:{p.REPLY_PREFIX}|(?P<forward>{p.FORWARD_PREFIX})) ?: ", _I)
_MYSELF = re.compile(r"\b(?:I|you|your|ich|Sie|vous|votre)\b(?![@.])")
# More plain words in a row than a date or a verb has, or the end of a sentence.
_SENTENCE = re.compile(r"(?: [a-zà-ÿ]+){4}|[a-zà-ÿ]{5}\.$")
_LONGEST_INTRODUCTION = 300
_LONGEST_HEADER_BLOCK = 300


class Split(NamedTuple):
    """A message's own lines, and the lines of all that came before it."""

    own: list[Line]
    earlier: list[Line]
    is_forward: bool = False
    subject: Line | None = None
    """The subject of the earlier message."""


class _Headers(NamedTuple):
    end: int
    subject: Line | None
    is_mail: bool


def subject_prefix(text: str) -> re.Match[str] | None:
    return _PREFIX.match(text)


def split_history(lines: list[Line], *, flat: bool, is_reply: bool) -> Split:
    """`is_reply` says that a closing quotation is history, even if nothing introduces it."""
    own: list[Line] = []
    quoted: list[Line] = []
    quoting = False
    at = 0
    while at < len(lines):
        line = lines[at]
        if not line.text:
            own.append(line)
            if quoted:
                quoted.append(line)
        elif line.is_quoted:
            quoting = quoting or _quotes_mail(lines, at)
            (quoted if quoting else own).append(line.after(1) if quoting else line)
        elif end := _attribution_end(lines, at):
            if flat and _quote_follows(lines, end) and not own:
                # Nothing shows where the quotation ends and the answer under it begins.
                return Split(lines[end:], [])
            if flat or not _quote_follows(lines, end):
                return Split(own, quoted or lines[end:])
            quoting, at = True, end - 1
        elif marker := _MARKER.match(line.text[:_LONGEST_INTRODUCTION]):
            is_forward = bool(marker["forward"] or marker["apple"])
            rest = lines[at + 1 :]
            if flat or not _quote_follows(lines, at + 1) or is_forward:
                return _cut(own, quoted or rest, is_forward)
            quoting = True
        elif (headers := _headers(lines, at)) and headers.is_mail:
            if quoting or is_reply or any(line.text for line in reversed(own)):
                return _cut(_without_sender(own), quoted or lines[at:], False)
            # A text that opens with headers is that message, not an answer to it.
            own += lines[at : headers.end]
            at = headers.end - 1
        else:
            own.append(line)
        at += 1
    if is_reply and not quoting:
        while own and (own[-1].is_quoted or not own[-1].text):
            quoted.append(own.pop().after(1))
        quoted.reverse()
    return _cut(own, quoted, False)


def _cut(own: list[Line], earlier: list[Line], is_forward: bool) -> Split:
    """Take the headers off the top of the earlier message."""
    filled = [line for line in earlier if line.text]
    if not filled:
        return Split(own, [])
    if is_forward and filled[0].is_quoted:
        own = own + [line for line in filled if not line.is_quoted]
        earlier = [line.after(1) for line in earlier if line.is_quoted or not line.text]
    for at in [at for at, line in enumerate(earlier[:16]) if line.text][:6]:
        if (headers := _headers(earlier, at)) and headers.subject:
            if any(len(line.text.split()) > 10 for line in earlier[:at]):
                break
            return Split(own, earlier[headers.end :], is_forward, headers.subject)
    start = next(at for at, line in enumerate(earlier) if line.text or at == len(earlier) - 1)
    return Split(own, earlier[_attribution_end(earlier, start) or start :], is_forward)


def _quote_follows(lines: list[Line], at: int) -> bool:
    for line in lines[at : at + 5]:
        if line.text:
            return line.is_quoted
    return False


def _quotes_mail(lines: list[Line], at: int) -> bool:
    """Whether a quotation opens with its own introduction, as in Apple Mail."""
    text = lines[at].text.lstrip("> ")[:_LONGEST_INTRODUCTION]
    if not (_OPENS.match(text) or _HEADER.match(text) or _MARKER.match(text)):
        return False
    inner = [Line(0, line.text[:1000].lstrip("> ")) for line in lines[at : at + 12]]
    headers = _headers(inner, 0)
    return bool(_attribution_end(inner, 0) or _MARKER.match(text) or (headers and headers.is_mail))


def _attribution_end(lines: list[Line], at: int) -> int:
    """The line after "On ..., Ann wrote:", which may be wrapped, or 0 if there is none."""
    text = lines[at].text
    end = at + 1
    if _quote_follows(lines, end) and _NAME_WROTE.match(text[:_LONGEST_INTRODUCTION]):
        return end
    opens = bool(_OPENS.match(text))
    if len(text) > _LONGEST_INTRODUCTION or not (opens or "@" in text or text.endswith(":")):
        return 0
    closing = (":", "--") if text.startswith("--") else (":",)
    signs = sum(bool(sign.search(text)) for sign in (_ADDRESS, _TIME, _YEAR, _ON))
    if signs > 1 or text.endswith(">"):
        for following in lines[end : at + 3]:
            is_tail = text.count("<") > text.count(">")
            if text.endswith((*closing, "?", "!")) or not following.text:
                break
            if _DATED.match(following.text) and not is_tail:
                break
            text, end = f"{text} {following.text}", end + 1
    if not text.endswith(closing) or len(text) > _LONGEST_INTRODUCTION:
        return 0
    if end > at + 1 and _SENTENCE.search(lines[at].text):
        return 0
    address, time, year = (bool(sign.search(text)) for sign in (_ADDRESS, _TIME, _YEAR))
    if _MYSELF.search(text) and not (address and time):
        return 0
    if not _WROTE.search(text):
        # Gmail leaves the verb out in some languages, and others are unknown here.
        found = address and year and time and (text.endswith(">:") or _quote_follows(lines, end))
    elif _quote_follows(lines, end):
        found = address or time or year
    else:
        found = (time or year) and (address or (opens and time and year))
    return end if found else 0


def _headers(lines: list[Line], at: int) -> _Headers | None:
    first = _HEADER.match(lines[at].text)
    if not first or first.lastgroup == "other":
        return None
    values: dict[str | None, Line] = {}
    end, gap, repeats, addressed, kind = at, 0, 0, False, None
    for index, line in enumerate(lines[at : at + _LONGEST_HEADER_BLOCK], at):
        if header := _HEADER.match(line.text):
            kind = header.lastgroup
            repeats += kind in values
            if kind in values and (repeats > 3 or kind not in ("copy", "other")):
                break
            values[kind] = line.after(header.end())
            end, gap = index + 1, 0
        elif ("subject" in values and len(values) > 2) or (
            line.text and (kind in ("date", "sent", "subject") or _MARKER.match(line.text[:100]))
        ):
            break
        # A long list of recipients is wrapped.
        elif not (kind in ("to", "copy") and any(sign in line.text for sign in "@;,/")):
            gap += 1
            if gap > 4:
                break
        if kind in ("sender", "to", "copy"):
            addressed = addressed or bool(_ADDRESS.search(line.text))
    when = values.get("sent") or values.get("date")
    dated = bool(when and (_YEAR.search(when.text) or _TIME.search(when.text)))
    subject = values.get("subject")
    # Forms for a journey, a parcel or a contact request have some of these fields too.
    if subject is None:
        is_mail = dated and addressed and {"sender", "sent", "to"} <= values.keys()
    elif "sender" in values and dated:
        as_outlook = "sent" in values or list(values)[:3] == ["sender", "date", "to"]
        timed = bool(when and as_outlook and _TIME.search(when.text))
        is_mail = timed or bool(_PREFIX.match(subject.text)) or (addressed and "to" in values)
    else:
        is_mail = {"to", "copy"} <= values.keys() and (addressed or not values["copy"].text)
    return _Headers(end, subject, is_mail)


def _without_sender(own: list[Line]) -> list[Line]:
    """Lotus Notes puts the sender and the time above the headers, without labels."""
    filled = [at for at, line in enumerate(own) if line.text]
    for place in range(len(filled) - 1, max(len(filled) - 5, -1), -1):
        stamp = _STAMP.search(own[filled[place]].text[-60:])
        if stamp:
            is_alone = stamp.start() < 2
            named = is_alone and place > 0 and len(own[filled[place - 1]].text.split()) <= 6
            return own[: filled[place - named]]
    return own
