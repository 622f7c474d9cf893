"""What surrounds a message's own words: banners, signatures, footers and disclaimers."""

import re

from coquina.mail import phrases as p
from coquina.mail.history import subject_prefix
from coquina.mail.lines import Line

_I = re.IGNORECASE
GREETING = re.compile(rf"(?:{p.GREETING})\b(?:[^,.!?:]{{0,30}}[,!:]|(?: \S+){{0,2}}$)", _I)
_ADVICE = rf"\s{{1,4}}(?:{p.DO_NOT_CLICK})(?:[^.!?\n]|\n(?=[a-z])){{0,220}}+[.!]?"
_ORIGIN = rf"(?:{p.THIS_MAIL})[^.!?\n]{{0,50}}(?:{p.OUTSIDE})[^.!?\n]{{0,60}}+(?:[.!]|$)"
_BANNER = re.compile(
    rf"(?:[\[*]{{0,3}}(?:{p.WARNING})[\]*:! -]{{1,6}}){{1,2}}"
    rf"(?:{_ORIGIN}|external (?:e-?mail|sender)[.!\]*]{{0,4}}(?=\r?$|{_ADVICE})|(?={_ADVICE}))"
    rf"(?:{_ADVICE})*|{_ORIGIN}(?:{_ADVICE})+|\[external(?: e-?mail| sender)?\]"
    r"|you don['’]t often get email from \S{1,100} learn why this is important(?: ?<\S+>)?",
    _I | re.MULTILINE,
)
_FOOTER = re.compile(
    rf"(?:{p.SENT_FROM}) (?:(?:{p.MY}) )?(?:{p.DEVICE})(?:'?[a-zä]{{0,6}})"
    r"(?: (?:(?-i:[A-Z\d])[\w-]*|for|für|pour|para|per|voor|on|gesendet|smartphone|device|app))"
    r"{0,5}\.?(?: ?<\S+>)?$|(?:iphone|ipad)['’]\w+ gönderildi$|outlook für \w+ herunterladen$"
    r"|(?:please )?(?:consider|think of) the environment before printing[\w -]{0,30}\.?$"
    r"|ref:_\S+:ref$|thread::\S+::$|\[cid:\S+\]$"
    r"|(?:to unsubscribe|for additional commands), e-?mail: \S+$"
    r"|sent from the .{1,60} mailing list archive at \S+$|view this message in context: \S+$",
    _I,
)
_NOTICE = re.compile(
    rf"\W{{0,40}}+(?:{p.NOTICE}|(?:[\w:-]{{1,20}} ){{0,6}}(?:{p.THIS_MAIL})|{p.WRONG_READER})", _I
)
_HEADING = re.compile(rf"\W*+(?:{p.NOTICE})\W*+$", _I)
_SECRET = re.compile(p.SECRET, _I)
_WRONG_READER = re.compile(p.WRONG_READER, _I)
_MYSELF = re.compile(rf"\b(?:{p.MYSELF})\b", _I)
_SIGN_OFF = re.compile(
    rf"(?:(?P<thanks>{p.THANKS})|(?:{p.SIGN_OFF})(?: ?[/|] ?(?:{p.SIGN_OFF}))?)[ ,.!]*+$", _I
)
_SIGNED = re.compile(rf"(?:{p.SIGN_OFF}), ", _I)
_COMPANY = re.compile(p.COMPANY_DETAILS, _I)
_CONTACT = re.compile(r"\w@\w|www\.|https?://|\+\d\d|\d{3}[ ./)-]{1,2}\d{2,4}[ .-]?\d{2}")
_REFERENCE = re.compile(p.REFERENCE, _I)
_RULE = re.compile(r"[-_=*—~\s]*+$")
_AFTERTHOUGHT = re.compile(r"P\.? ?P?\.?S\b|\[\d{1,2}\]", _I)
_LOG = re.compile(r"\d\d:\d\d:\d\d|\b(?:ERROR|FATAL|WARN|Traceback)\b|[a-z](?:Error|Exception)\b")
_LONGEST_NOTICE = 30
_LONGEST_SIGNATURE = 20


def is_sign_off(line: Line) -> bool:
    return bool(_SIGN_OFF.match(line.text))


def is_name(text: str) -> bool:
    words = text.lstrip("-~*/ ").split(maxsplit=5)
    return (
        0 < len(words) < 5
        and words[0][0].isupper()
        and words[-1].lstrip("(")[:1].isupper()
        and not text.endswith(("?", "!", ":"))
        and not any(map(str.isdigit, text))
    )


def before_contact_details(lines: list[Line]) -> list[Line]:
    """Without a closing block that looks like a signature, though no sign-off opens it."""
    end = len(lines)
    while end and not (_is_prose(lines[end - 1]) or _may_be_remark(lines[end - 1].text)):
        end -= 1
    return lines[:end] if any(_CONTACT.search(line.text) for line in lines[end:]) else lines


def own_words(whole: str, lines: list[Line], *, in_thread: bool) -> list[Line]:
    """Outside a thread, a sign-off and a name are too little to show that a text is mail."""
    kept = _without_notices(_without_banner(whole, lines))
    kept = [line for line in kept if len(line.text) > 300 or not _FOOTER.match(line.text)]
    is_mail = in_thread or kept != lines
    kept = _without_signature(kept, is_mail)
    if is_mail or kept != lines:
        while kept and _RULE.match(kept[-1].text):
            kept.pop()
    return kept


def _without_banner(whole: str, lines: list[Line]) -> list[Line]:
    for at in [at for at, line in enumerate(lines[:8]) if line.text][:3]:
        if banner := _BANNER.match(whole, lines[at].start):
            end = banner.end()
            rest = [line.after(max(0, end - line.start)) for line in lines[at:] if line.end > end]
            return lines[:at] + rest
    return lines


def _without_notices(lines: list[Line]) -> list[Line]:
    kept: list[Line] = []
    at = 0
    while at < len(lines):
        end = at
        if _NOTICE.match(lines[at].text):
            end = _notice_end(lines, at)
        notice = " ".join(line.text for line in lines[at:end])
        is_legal = notice and _SECRET.search(notice) and _WRONG_READER.search(notice)
        if is_legal and not _is_in_letter(lines, at, end):
            while kept and (_RULE.match(kept[-1].text) or _HEADING.match(kept[-1].text)):
                kept.pop()
            at = end
        else:
            kept.append(lines[at])
            at += 1
    return kept


def _is_in_letter(lines: list[Line], start: int, end: int) -> bool:
    """What follows the greeting, or comes just before the sign-off, is the writer's own."""
    before = [line for line in lines[max(0, start - 3) : start] if line.text]
    after = [line for line in lines[end : end + 3] if line.text]
    closing = _SIGN_OFF.match(after[0].text) if after else None
    is_signed = closing and not closing["thanks"]  # Disclaimers end in "Thank you" too.
    return bool(is_signed or (before and GREETING.fullmatch(before[-1].text)))


def _notice_end(lines: list[Line], start: int) -> int:
    end = start
    for at, line in enumerate(lines[start : start + _LONGEST_NOTICE], start):
        if not line.text:
            continue
        if _MYSELF.search(line.text):
            break
        is_apart = at > end
        is_short_sentence = at > start and lines[at - 1].text.endswith(".") and len(line.text) < 50
        if (is_apart or is_short_sentence) and not _WRONG_READER.match(line.text):
            break
        end = at + 1
    return end


def _without_signature(lines: list[Line], is_mail: bool) -> list[Line]:
    filled = [at for at, line in enumerate(lines) if line.text]
    for place in range(max(1, len(filled) - _LONGEST_SIGNATURE), len(filled)):
        at = filled[place]
        text = lines[at].text
        sign_off = _SIGN_OFF.match(text)
        dashes = text == "--"
        signed = _SIGNED.match(text)
        named = bool(signed and is_name(text[signed.end() :]))
        # With no sign-off, it takes a name, a title and a number or an address.
        bare = is_mail and not (sign_off or dashes or named) and _opens_block(lines, filled, place)
        if not (sign_off or dashes or named or bare):
            continue
        block = _signature_block([lines[index] for index in filled[place + 1 :]])
        has_contact = any(_CONTACT.search(line.text) for line in block)
        rest = lines[filled[place + len(block)] + 1 :]
        first = next((line.text for line in block if not _RULE.match(line.text)), "")
        first = re.sub(r"^i\. ?[AV]\. ", "", first)
        named = named or _starts_with_name(first)
        signs = named or (dashes and has_contact) or not (block or rest)
        if bare and any(map(str.isdigit, first)):
            continue  # A name above a street is an address that the writer gives.
        if (is_mail and signs and not bare) or (has_contact and named):
            remarks = [line for line in block if _may_be_remark(line.text) or _is_prose(line)]
            # "Thanks" may be a sentence of the message, or all that it says.
            is_said = text.endswith((".", "!")) or all(map(_is_opening, lines[:at]))
            start = at + bool(sign_off and sign_off["thanks"] and is_said)
            return lines[:start] + ([] if dashes and has_contact else remarks) + rest
    return lines


def _starts_with_name(text: str) -> bool:
    words = re.split(r"[,|(]| of | - ", text)[0].split()
    # German nouns have capitals too, so two of them may as well start a sentence.
    goes_on = any(word.isalpha() and word.islower() for word in words[2:4])
    return is_name(" ".join(words)) or (not goes_on and is_name(" ".join(words[:2])))


def _is_opening(line: Line) -> bool:
    return not line.text or bool(GREETING.fullmatch(line.text) or subject_prefix(line.text))


def _opens_block(lines: list[Line], filled: list[int], place: int) -> bool:
    at = filled[place]
    if len(lines[at].text) > 9 and _RULE.match(lines[at].text):
        return True
    return (
        not lines[at - 1].text
        and lines[filled[place - 1]].text.endswith((".", "!", "?"))
        and " " in lines[at].text
        and is_name(lines[at].text)
        and lines[at].text.istitle()
    )


def _signature_block(lines: list[Line]) -> list[Line]:
    """Up to the first sentence, or past a slogan if contact details follow it."""
    end = 0
    for at, line in enumerate(lines):
        if _AFTERTHOUGHT.match(line.text) or _MYSELF.search(line.text) or _LOG.search(line.text):
            break
        if line.text.endswith(":") and " " in line.text and not _CONTACT.search(line.text):
            break  # It announces more, such as a new address.
        if not _is_prose(line) and (
            at == end or (at == end + 1 > 1 and _CONTACT.search(line.text))
        ):
            end = at + 1
    return lines[:end]


def _may_be_remark(text: str) -> bool:
    last = text.rsplit(maxsplit=1)[-1]
    is_plain = last.isalpha() and last.islower() and not _CONTACT.search(text)
    return is_plain or bool(_REFERENCE.search(text[:40]))


def _is_prose(line: Line) -> bool:
    """A signature has names, titles and numbers, but few plain words."""
    words = line.text.split()
    plain = sum(word.strip(".,!?").isalpha() and word.islower() for word in words)
    if _AFTERTHOUGHT.match(line.text) or line.text.endswith("?") or _MYSELF.search(line.text):
        return True
    if _COMPANY.search(line.text):
        return False
    if line.text.endswith((".", "!", ":")) and plain > (2 if _CONTACT.search(line.text) else 0):
        return True
    return plain >= 3 and plain * 2 >= len(words)
